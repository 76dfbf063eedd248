"""The Philox 4x32-10 generator, and TensorFlow's ways of turning its bits into numbers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.precision import float_info
from savedflow.serializer.dtypes import Array

_WORD = 0xFFFFFFFF
_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_ROUNDS = 10
_SCRAMBLING_KEY = 0x02461E29_3EC8F720
_SMALLEST_UNIFORM = 1e-7  # keeps the logarithm of Box-Muller finite
_TRUNCATION = 2.0
BLOCKS_RESERVED_PER_VALUE = 256


@dataclass(frozen=True)
class Philox:
    """A position in a stream: a 64-bit key, and a 128-bit counter of blocks of four words."""

    key: int
    counter: int

    @classmethod
    def seeded(cls, seed: int, seed2: int) -> "Philox":
        """The stream of a stateful op."""
        return cls(seed % 2**64, seed2 % 2**64 << 64)

    @classmethod
    def scrambled(cls, seed: int, seed2: int) -> "Philox":
        """The stream of a stateless op."""
        mixer = cls(_SCRAMBLING_KEY, seed % 2**64 | seed2 % 2**64 << 64)
        return cls.seeded(*mixer.bits(2, 8).tolist())

    def skipped(self, blocks: int) -> "Philox":
        return replace(self, counter=(self.counter + blocks) % 2**128)

    def blocks(self, offsets: Array) -> Array:
        """A row of four words for each of these distances from the counter."""
        offsets = offsets.astype(np.uint64)
        low = offsets + np.uint64(self.counter % 2**64)
        high = (low < offsets) + np.uint64(self.counter >> 64)
        a, b, c, d = low & _WORD, low >> 32, high & _WORD, high >> 32
        for number in range(_ROUNDS):
            first_key = (self.key + number * _KEY_STEPS[0]) & _WORD
            second_key = ((self.key >> 32) + number * _KEY_STEPS[1]) & _WORD
            first, second = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
            a, c = second >> 32 ^ b ^ first_key, first >> 32 ^ d ^ second_key
            b, d = second & _WORD, first & _WORD
        return np.stack([a, b, c, d], -1, dtype=np.uint32, casting="unsafe")

    def bits(self, count: int, itemsize: int) -> Array:
        """Unsigned integers: two words make a 64-bit one, and any other takes a word."""
        words = 2 if itemsize == 8 else 1
        drawn = self.blocks(np.arange(-(-count * words // 4))).ravel()
        return drawn.view(f"u{4 * words}")[:count]

    def uniform(self, count: int, dtype: np.dtype[Any]) -> Any:
        return unit_interval(self.bits(count, dtype.itemsize), dtype)

    def normal(self, count: int, dtype: np.dtype[Any]) -> Array:
        bits = self.bits(count + count % 2, dtype.itemsize)
        return box_muller(bits)[:count].astype(dtype, copy=False)

    def truncated_normal(self, count: int, dtype: np.dtype[Any]) -> Array:
        """Each group of values is drawn from its own stretch of the stream, until it is full."""
        size, words = (2, np.uint64) if dtype.itemsize == 8 else (4, np.uint32)
        pending = np.arange(-(-count // size))
        result = np.empty((len(pending), size), dtype)
        depth = 2
        while pending.size:
            starts = pending[:, None] * (size * BLOCKS_RESERVED_PER_VALUE // 4)
            bits = self.blocks((starts + np.arange(depth)).ravel()).view(words).ravel()
            drawn = box_muller(bits).reshape(len(pending), -1)
            accepted = np.abs(drawn) < _TRUNCATION
            full = accepted.sum(1) >= size
            used = accepted & (accepted.cumsum(1) <= size) & full[:, None]
            result[pending[full]] = drawn[used].reshape(-1, size)
            pending, depth = pending[~full], depth * 2
        return result.ravel()[:count]


def unit_interval(bits: Array, dtype: np.dtype[Any]) -> Any:
    """Floats in [0, 1), made by putting the bits into the mantissa of 1."""
    if dtype.itemsize == 8:  # here the earlier word is the more significant
        bits = bits << 32 | bits >> 32
    one, unsigned = np.ones((), dtype), f"u{dtype.itemsize}"
    mantissa = (bits & (2 ** float_info(dtype).nmant - 1)).astype(unsigned)
    return (mantissa | one.view(unsigned)).view(dtype) - one


def box_muller(bits: Array) -> Array:
    uniform = unit_interval(bits, np.dtype(f"f{bits.itemsize}"))
    radius = np.sqrt(-2 * np.log(np.maximum(uniform[::2], _SMALLEST_UNIFORM)))
    angle = (2 * np.pi * uniform[1::2].astype(np.float64)).astype(uniform.dtype)
    return np.stack([radius * np.sin(angle), radius * np.cos(angle)], -1).ravel()
