"""Checks on HDF5's heaps, since the HDF5 library loops for ever on some damaged ones."""

import struct
from typing import BinaryIO

from savedflow.serializer.storage.files import File
from savedflow.serializer.storage.streams import open_stream

_STRING_HEAP = b"GCOL\1"
_STRING_HEADER = struct.Struct("<H6xQ")  # an index and a size; the heap's own header is alike
_NAME_HEAP = b"HEAP\0"
_NAME_HEADER = struct.Struct("<8xQQQ")  # the data's size, its first free block, and its address
_NO_BLOCK = 1


def open_checked(file: File) -> BinaryIO:
    """An unbuffered stream, which sees each structure as the library asks for it."""

    def fill(offset: int, buffer: memoryview) -> None:
        file.read_into(offset, buffer)
        signature = bytes(buffer[: len(_STRING_HEAP)])
        if signature == _STRING_HEAP:
            _check_strings(file, offset)
        elif signature == _NAME_HEAP:
            _check_names(file, offset)

    return open_stream(file.size, fill, buffer_size=1)


def check_length(file: File, address: int, length: int) -> None:
    """A string must fit in the heap at ``address``, and that in the file."""
    offset, step = _base(file) + address, _STRING_HEADER.size
    header = file.read(offset, step) if offset + max(length, step) <= file.size else b""
    if not header.startswith(_STRING_HEAP) or length > _STRING_HEADER.unpack(header)[1]:
        raise file.damaged(f"a string claims {length:,} bytes, which are not there")


def _check_strings(file: File, offset: int) -> None:
    step = _STRING_HEADER.size
    heap = file.read(offset, _STRING_HEADER.unpack(file.read(offset, step))[1])
    position = step
    while position + step <= len(heap):
        index, size = _STRING_HEADER.unpack_from(heap, position)
        taken = step + size + -size % 8 if index else size  # index 0 is the free space
        if not step <= taken <= len(heap) - position:
            raise file.damaged(f"the strings at byte {offset} do not add up")
        position += taken


def _check_names(file: File, offset: int) -> None:
    size, block, address = _NAME_HEADER.unpack(file.read(offset, _NAME_HEADER.size))
    if size > file.size:
        raise file.damaged(f"the names at byte {offset} claim {size} bytes")
    start, seen = _base(file) + address, set()
    while block != _NO_BLOCK and block < size:
        if block in seen:
            raise file.damaged(f"the free space among the names at byte {offset} is a loop")
        seen.add(block)
        block = int.from_bytes(file.read(start + block, 8), "little")


def _base(file: File) -> int:
    """Addresses count from the superblock, which may follow 512 * 2**n bytes of the user's."""
    base = 0
    while file.read(base, 4) != b"\x89HDF":
        base = max(512, 2 * base)
    return base
