"""Files seen as memory, whose pages the system reads when they are used and may drop again.

Every map is read-only. A writable one would be charged to the process in full, written or not.
"""

import contextlib
import mmap
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

import numpy as np

from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import StorageError
from savedflow.serializer.storage import system
from savedflow.serializer.storage.files import BLOCK_SIZE, StoredFile

_KEPT_IN_MEMORY = 64 << 20
_ALIGNMENT = 64
_open_maps: "weakref.WeakSet[mmap.mmap]" = weakref.WeakSet()


class MappedFile:
    """It stays readable when its folder is renamed or deleted. ``data`` is not yet verified."""

    def __init__(self, file: StoredFile) -> None:
        with open(file.location.url, "rb") as stream:
            self._map = mmap.mmap(stream.fileno(), file.size, access=mmap.ACCESS_READ)
        _open_maps.add(self._map)
        self.data, self._file = np.frombuffer(self._map, np.uint8), file

    @classmethod
    def of(cls, file: StoredFile) -> "MappedFile | None":
        """``None`` if it cannot be mapped as it was listed. Reading it then gives the reason."""
        if not file.location.is_local or len(_open_maps) >= system.most_maps():
            return None
        with contextlib.suppress(OSError, ValueError):
            mapped = cls(file)
            return mapped if file.location.stat() == file.stat else None
        return None

    def blocks(self, start: int, stop: int) -> Iterator[memoryview]:
        """These bytes, checked if the file has hashes. Passing them leaves none in memory."""
        for first in range(start - start % BLOCK_SIZE, stop, BLOCK_SIZE):
            block = self.data[first : first + BLOCK_SIZE].data
            self._file.check_blocks(first, block)
            yield block[max(0, start - first) : stop - first]
            system.release_pages(self._map, first, len(block))


class Room(NamedTuple):
    """``data`` shows what ``put`` has been given for each offset. The rest takes no space."""

    data: Array
    put: Callable[[int, memoryview], None]


class Scratch:
    """Room for copies of these sizes: a little memory, and then one nameless temporary file."""

    def __init__(self, sizes: list[int]) -> None:
        self._size = sum(sizes) + _ALIGNMENT * len(sizes)
        self._memory, self._used = _KEPT_IN_MEMORY, 0
        self._opened: tuple[IO[bytes], Array] | None = None
        self._lock = threading.Lock()

    def room(self, size: int, *, whole: bool) -> Room:
        """What is to be filled ``whole`` goes to memory too if the temporary disk is too small."""
        with self._lock:
            if size <= self._memory or (whole and size > _free_space()):
                self._memory -= size
                data = np.empty(size, np.uint8)
                return Room(data, lambda at, part: data.data.__setitem__(_span(at, part), part))
            file, data = self._opened = self._opened or self._open()
            first, self._used = self._used, self._used + size + -size % _ALIGNMENT

        def put(at: int, part: memoryview) -> None:
            """Through the file, since a full disk would kill a process that wrote to a map."""
            with self._lock, _explaining():
                file.seek(first + at)
                file.write(part)
                file.flush()

        return Room(data[first : first + size], put)

    def _open(self) -> tuple[IO[bytes], Array]:
        with _explaining():
            file = tempfile.TemporaryFile(prefix="savedflow-")  # noqa: SIM115
            weakref.finalize(self, _close, file)
            file.truncate(self._size)
            return file, np.frombuffer(
                mmap.mmap(file.fileno(), self._size, access=mmap.ACCESS_READ), np.uint8
            )


def _span(offset: int, part: memoryview) -> slice:
    return slice(offset, offset + len(part))


def _free_space() -> int:
    return shutil.disk_usage(tempfile.gettempdir()).free


def _close(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # what a full disk refused is still in its buffer
        file.close()


@contextlib.contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"The weights in use cannot be kept in {tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a larger disk."
        ) from error
