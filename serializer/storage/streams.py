"""A seekable stream over anything that can be read by range, for libraries that want a file."""

import io
from collections.abc import Callable
from typing import Any, BinaryIO

Fill = Callable[[int, memoryview], object]


class SeekError(OSError):
    """A damaged file points before its own start."""


def open_stream(size: int, fill: Fill, buffer_size: int = io.DEFAULT_BUFFER_SIZE) -> BinaryIO:
    return io.BufferedReader(_RangeStream(size, fill), buffer_size)


class _RangeStream(io.RawIOBase):
    def __init__(self, size: int, fill: Fill) -> None:
        self._size, self._fill, self._position = size, fill, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise SeekError(f"cannot seek to byte {position}")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")[: max(0, self._size - self._position)]
        if view:
            self._fill(self._position, view)
        self._position += len(view)
        return len(view)
