"""FarmHash's ``Fingerprint64``, which no package offers as a wheel for every system.

The arithmetic is written once, and runs on Python's integers for one string or on ``uint64``
arrays for many of a similar length. Sums and products may exceed 64 bits until they are shifted.
"""

import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from savedflow.serializer.dtypes import Array

_Words: TypeAlias = Any  # an integer, or an array of them
_Read: TypeAlias = Callable[[_Words], _Words]  # the eight bytes at an offset, little-endian

_MASK = 2**64 - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_SEED = 81
_BLOCK = 64
_SHORT_ENDS = (0, 3, 7, 16, 32, _BLOCK)  # the longest string that each formula takes
_PADDING = bytes(8)
_FEWEST_TOGETHER = 40  # fewer strings are quicker one by one
_REMEMBERED = 2**14  # short strings, since a feature's categories recur in request after request
_word_at = struct.Struct("<Q").unpack_from


def fingerprint(data: bytes) -> int:
    padded = data + _PADDING
    return int(_hash(lambda offset: _word_at(padded, offset)[0], len(data), len(data)))


_remembered = functools.lru_cache(_REMEMBERED)(fingerprint)


def fingerprints(items: Sequence[bytes]) -> Array:
    if len(items) < _FEWEST_TOGETHER:
        each = [_remembered(item) if len(item) <= _BLOCK else fingerprint(item) for item in items]
        return np.array(each, np.uint64)
    lengths = np.fromiter(map(len, items), np.int64, len(items))
    starts = (np.cumsum(lengths) - lengths).astype(np.uint64)
    joined = b"".join(items) + _PADDING
    words: Array = np.ndarray(len(joined) - 7, "<u8", joined, strides=(1,))
    formulas = np.searchsorted(_SHORT_ENDS, lengths) + np.maximum(lengths - 1, 0) // _BLOCK

    def together(group: Array) -> _Words:
        first, own = starts[group], lengths[group].astype(np.uint64)
        return _hash(lambda offset: words[(first + offset).view(np.int64)], own, int(own[0]))

    found = np.empty(len(items), np.uint64)
    for formula in np.flatnonzero(np.bincount(formulas)):
        group = np.flatnonzero(formulas == formula)
        few = len(group) < _FEWEST_TOGETHER
        found[group] = fingerprints([items[i] for i in group.tolist()]) if few else together(group)
    return found


def _hash(read: _Read, length: _Words, typical: int) -> _Words:
    """``typical`` is any one of the lengths, all of which take the same formula."""
    factor = _K2 + 2 * length
    if typical > _BLOCK:
        return _long(read, length, (typical - 1) // _BLOCK)
    if typical > 16:
        first = read(0) * (_K2 if typical > 32 else _K1)
        low, high = _fold(first, read(8), read(length - 8) * factor, read(length - 16) * _K2, _K2)
        if typical > 32:
            third = (low + read(length - 32)) * factor
            fourth = (_pair(low, high, factor) + read(length - 24)) * factor
            low, high = _fold(read(16) * factor, read(24), third, fourth, first)
        return _pair(low, high, factor)
    if typical > 7:
        head, tail = read(0) + _K2, read(length - 8)
        return _pair(_turn(tail, 37) * factor + head, (_turn(head, 25) + tail) * factor, factor)
    if typical > 3:
        return _pair(length + (read(0) & 0xFFFFFFFF) * 8, read(length - 4) & 0xFFFFFFFF, factor)
    if typical:
        head = (read(0) & 0xFF) + (read(length >> 1) & 0xFF) * 256
        tail = length + (read(length - 1) & 0xFF) * 4
        return _spread(head * _K2 ^ tail * _K0) * _K2 & _MASK
    return factor


def _long(read: _Read, length: _Words, blocks: int) -> _Words:
    zero = length * 0
    x = (zero + _SEED) * _K2 + read(0)
    y = (zero + _SEED) * _K1 + 113
    z = _spread(y * _K2 + 113) * _K2
    v = w = (zero, zero)

    def absorb(start: _Words, factor: _Words, weight: int) -> None:
        nonlocal x, y, z, v, w
        block = [read(start + offset) for offset in range(0, _BLOCK, 8)]
        mixed = _turn(x + y + v[0] + block[1], 37) * factor ^ w[1] * weight
        y = _turn(y + v[1] + block[6], 42) * factor + v[0] * weight + block[5]
        x, z = _turn(z + w[0], 33) * factor, mixed
        v, w = _stir(block[:4], v[1] * factor, z + w[0]), _stir(block[4:], x + w[1], y + block[2])

    for start in range(0, blocks * _BLOCK, _BLOCK):
        absorb(start, _K1, 1)
    factor, rest = _K1 + (z & 0xFF) * 2, w[0] + (length - 1) % _BLOCK
    v, w = (v[0] + rest, v[1]), (v[0] + 2 * rest, w[1])
    absorb(length - _BLOCK, factor, 9)
    low = _pair(v[0], w[0], factor) + _spread(y) * _K0 + z
    return _pair(low, _pair(v[1], w[1], factor) + x, factor)


def _turn(word: _Words, bits: int) -> _Words:
    word = word & _MASK
    return word >> bits | word << 64 - bits


def _spread(word: _Words) -> _Words:
    word = word & _MASK
    return word ^ word >> 47


def _pair(low: _Words, high: _Words, factor: _Words) -> _Words:
    return _spread((high ^ _spread((low ^ high) * factor)) * factor) * factor & _MASK


def _fold(a: _Words, b: _Words, c: _Words, d: _Words, salt: _Words) -> tuple[_Words, _Words]:
    return _turn(a + b, 43) + _turn(c, 30) + d, a + _turn(b + salt, 18) + c


def _stir(words: list[_Words], low: _Words, high: _Words) -> tuple[_Words, _Words]:
    first = low + words[0]
    total = first + words[1] + words[2]
    stirred = _turn(high + first + words[3], 21) + _turn(total, 44) + first
    return total + words[3] & _MASK, stirred & _MASK
