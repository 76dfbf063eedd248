"""Varints and masked checksums, as in bundles, TFRecords and protobuf messages."""

import google_crc32c

_MASK_DELTA = 0xA282EAD8
_32_BITS = 0xFFFFFFFF
_LONGEST_VARINT = 10


def masked(crc: int) -> int:
    """A CRC32C in the form that is stored."""
    return ((crc >> 15 | crc << 17) + _MASK_DELTA) & _32_BITS


def unmasked(stored: int) -> int:
    rotated = (stored - _MASK_DELTA) & _32_BITS
    return (rotated >> 17 | rotated << 15) & _32_BITS


def stored_checksum(data: bytes) -> bytes:
    return masked(google_crc32c.value(data)).to_bytes(4, "little")


def varint(value: int) -> bytes:
    if value < 0x80:
        return value.to_bytes()
    return (value & 0x7F | 0x80).to_bytes() + varint(value >> 7)


def read_varint(data: bytes, position: int) -> tuple[int, int]:
    """The value at ``position``, and the position after it."""
    if position < len(data) and data[position] < 0x80:
        return data[position], position + 1
    value = 0
    for count, byte in enumerate(data[position : position + _LONGEST_VARINT]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, position + count + 1
    raise ValueError("a length is cut short")


def read_varints(data: bytes, position: int, count: int) -> tuple[list[int], int]:
    numbers = []
    for _ in range(count):
        number, position = read_varint(data, position)
        numbers.append(number)
    return numbers, position
