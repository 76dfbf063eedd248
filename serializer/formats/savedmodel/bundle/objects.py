"""How a shard stores strings and variants, whose elements vary in length.

Strings are all the lengths, a checksum of those, and all the bytes. A variant is its length, its
bytes and the checksum so far. Checksums cover lengths as fixed-width integers, not as stored.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Literal

import google_crc32c

from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.formats.coding import (
    masked,
    read_varint,
    read_varints,
    varint,
)

_CHECKSUM_BYTES = 4


def encode_objects(dtype: DType, array: Array) -> tuple[bytes, int]:
    """The stored bytes of a string or variant tensor, and their unmasked CRC32C."""
    items: list[bytes] = array.ravel().tolist()
    if dtype is DType.string:
        lengths = [len(item) for item in items]
        crc = _lengths_crc(lengths, "little")
        body = b"".join([masked(crc).to_bytes(_CHECKSUM_BYTES, "little"), *items])
        return b"".join([*map(varint, lengths), body]), google_crc32c.extend(crc, body)
    if dtype is not DType.variant:
        raise UnsupportedError(f"A checkpoint cannot hold a {dtype} tensor.")
    parts, crc = [], 0
    for item in items:
        checksum, crc = _variant_checksum(crc, item)
        parts += [varint(len(item)), item, checksum]
    return b"".join(parts), crc


def decode_strings(data: bytes, count: int, big_endian: bool) -> tuple[list[bytes], int]:
    """The elements and their unmasked CRC32C. Malformed data raises ``ValueError``."""
    if not data and not count:
        return [], 0
    lengths, position = read_varints(data, 0, count)
    if position + _CHECKSUM_BYTES + sum(lengths) != len(data):
        raise ValueError("the lengths of its strings do not add up to its size")
    crc = _lengths_crc(lengths, "big" if big_endian else "little")
    crc = google_crc32c.extend(crc, data[position:])
    bounds = accumulate(lengths, initial=position + _CHECKSUM_BYTES)
    return [data[start:stop] for start, stop in pairwise(bounds)], crc


def decode_variants(data: bytes, count: int) -> tuple[list[bytes], int]:
    """Each element as a serialized ``VariantTensorDataProto``, and their unmasked CRC32C."""
    items, position, crc = [], 0, 0
    for _ in range(count):
        length, start = read_varint(data, position)
        items.append(data[start : start + length])
        checksum, crc = _variant_checksum(crc, items[-1])
        position = start + length + _CHECKSUM_BYTES
        if data[start + length : position] != checksum:
            raise ValueError("one of its variants fails its checksum")
    if position != len(data):
        raise ValueError("the lengths of its variants do not add up to its size")
    return items, crc


def _lengths_crc(lengths: Sequence[int], order: Literal["little", "big"]) -> int:
    """A length takes four bytes, as in the oldest checkpoints, unless it needs eight."""
    widths = (length.to_bytes(8 if length >> 32 else 4, order) for length in lengths)
    return int(google_crc32c.value(b"".join(widths)))


def _variant_checksum(crc: int, item: bytes) -> tuple[bytes, int]:
    """What is stored after ``item``, and the running CRC32C after that."""
    crc = google_crc32c.extend(google_crc32c.extend(crc, len(item).to_bytes(8, "little")), item)
    checksum = masked(crc).to_bytes(_CHECKSUM_BYTES, "little")
    return checksum, google_crc32c.extend(crc, checksum)
