"""Ranges of a file's bytes, seen as checked files and as tensors."""

import math
import threading
from collections.abc import Callable, Iterable
from typing import Any

from savedflow.serializer import limits
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.snapshot import Tensor, byte_view
from savedflow.serializer.storage.backend import Buffer
from savedflow.serializer.storage.files import File


def check_name(name: str, file: File) -> None:
    """Refuse a name that could not be stored or shown."""
    try:
        size = len(name.encode())
    except UnicodeEncodeError:
        raise file.damaged(f"the name {name[:100]!r} is not valid text") from None
    limits.check_limit(size, limits.MAX_NAME_BYTES, file.name, "bytes in a name")


def checked_shape(sizes: Iterable[object], file: File, key: str) -> tuple[int, ...]:
    """The shape that ``file`` claims for ``key``, if an array can have it."""
    shape: tuple[Any, ...] = tuple(sizes)
    limits.check_limit(len(shape), limits.MAX_RANK, file.name, f"dimensions in {key!r}")
    if not all(type(size) is int and size >= 0 for size in shape):
        raise file.damaged(f"{key!r} claims the shape {list(shape)}")
    elements = math.prod(size for size in shape if size)
    if elements > limits.MAX_ELEMENTS:
        raise file.damaged(f"{key!r} claims more than {limits.MAX_ELEMENTS:,} elements")
    return shape


class Guard:
    """A lock that can be pickled; the copy is a new lock."""

    def __init__(self) -> None:
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[type["Guard"], tuple[()]]:
        return Guard, ()


class FileRange(File):
    """Part of a file, under its own name."""

    def __init__(self, file: File, name: str, offset: int, size: int) -> None:
        self.name, self.size, self._file, self._offset = name, size, file, offset

    def _fill(self, offset: int, buffer: memoryview) -> None:
        self._file.read_into(self._offset + offset, buffer)


class CheckedRange(FileRange):
    """Bytes with one checksum for all of them, which is verified before any is handed out.

    A first read of only a part streams the whole range once. ``extend`` takes more bytes and the
    checksum so far, and must be picklable.
    """

    verified = True

    def __init__(
        self,
        file: File,
        what: str,
        offset: int,
        size: int,
        checksum: int,
        extend: Callable[[Buffer, int], int],
    ) -> None:
        super().__init__(file, f"{what} in {file.name}", offset, size)
        self._what, self._checksum, self._extend = what, checksum, extend
        self._checked = False
        self._guard = Guard()

    def _fill(self, offset: int, buffer: memoryview) -> None:
        super()._fill(offset, buffer)
        with self._guard.lock:
            if self._checked:
                return
            whole = len(buffer) == self.size
            checksum = 0
            for block in [buffer] if whole else self._file.blocks(self._offset, self.size):
                checksum = self._extend(block, checksum)
            if checksum != self._checksum:
                raise self._file.damaged(f"{self._what} fails its checksum")
            self._checked = True


class RawTensor(Tensor):
    """Numbers stored one after another in C order, from ``offset``."""

    def __init__(
        self,
        file: File,
        offset: int,
        dtype: DType,
        shape: tuple[int, ...],
        *,
        big_endian: bool = False,
        crc32c: int | None = None,
    ) -> None:
        self.dtype, self.shape, self.origin, self.crc32c = dtype, shape, file.name, crc32c
        self._file, self._offset, self._big_endian = file, offset, big_endian

    def read_into(self, start: int, stop: int, out: Array) -> None:
        if not out.size:
            return
        row_bytes = math.prod(self.shape[1:]) * out.itemsize
        self._file.read_into(self._offset + start * row_bytes, byte_view(out))
        if self._big_endian:
            width = out.itemsize // 2 if out.dtype.kind == "c" else out.itemsize
            out.view(f"u{width}").byteswap(inplace=True)

    def plain_bytes(self) -> tuple[File, int] | None:
        """The file and the offset, if the bytes there are those of its array."""
        return None if self._big_endian else (self._file, self._offset)

    def row(self, number: int) -> Tensor:
        offset = self._offset + number * (self.nbytes // self.rows)
        shape = self.shape[1:]
        return RawTensor(self._file, offset, self.dtype, shape, big_endian=self._big_endian)
