"""CRC32C over ranges. A tensor bundle has one checksum for each tensor, however large."""

import functools

import google_crc32c
import numpy as np

from savedflow.serializer.snapshot import Tensor
from savedflow.serializer.storage.backend import Buffer
from savedflow.serializer.storage.files import damaged

_POLYNOMIAL = 0x82F63B78  # Castagnoli, with the lowest power in the highest bit
_ONE = 1 << 31


def crc32c(data: Buffer, start: int = 0) -> int:
    """The checksum of ``data``, following bytes whose checksum was ``start``."""
    return int(google_crc32c.extend(start, np.frombuffer(data, np.uint8)))


def _multiply(a: int, b: int) -> int:
    product = 0
    for bit in range(32):
        if a & (_ONE >> bit):
            product ^= b
        b = (b >> 1) ^ (_POLYNOMIAL if b & 1 else 0)
    return product


@functools.lru_cache(maxsize=1024)
def _shift(size: int) -> int:
    """The polynomial that moves a checksum past ``size`` bytes."""
    if size <= 1:
        return _ONE >> 8 * size
    half = _shift(size // 2)
    return _multiply(_multiply(half, half), _shift(size % 2))


def combine(first: int, second: int, second_size: int) -> int:
    """The checksum of two ranges joined, from the checksum of each."""
    return _multiply(first, _shift(second_size)) ^ second if first else second


def check_tensor(key: str, tensor: Tensor, found: int) -> None:
    """Compare the checksum of all that was read from ``tensor`` with the one that it claims."""
    if tensor.crc32c not in (None, found):
        raise damaged(tensor.origin, f"the checksum of {key!r} does not match its data")
