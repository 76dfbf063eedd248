"""Files that are read lazily, by byte range, and checked against their hashes if they have any."""

import abc
import functools
from collections.abc import Iterable, Iterator

import xxhash

from savedflow.serializer.errors import ConflictError, CorruptModelError, NotFoundError
from savedflow.serializer.storage.backend import Buffer, Stat
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.scratch import LocalFolder as LocalFolder

BLOCK_SIZE = 1 << 20  # files are hashed in blocks, so that part of a file can be verified
HASH_SIZE = 16
_STREAM_SIZE = 8 * BLOCK_SIZE
_LFS_START = b"version https://git-lfs.github.com/spec/"
_LFS_SIZES = range(len(_LFS_START), 1024)


def hash_bytes(data: Buffer) -> bytes:
    return xxhash.xxh3_128_digest(data)


class BlockHasher:
    """The hash of each block of a stream, joined. An empty stream has none."""

    def __init__(self) -> None:
        self.size = 0
        self._done = bytearray()
        self._open = xxhash.xxh3_128()

    def update(self, data: Buffer) -> None:
        view = memoryview(data)
        while view:
            part = view[: BLOCK_SIZE - self.size % BLOCK_SIZE]
            self._open.update(part)
            self.size += len(part)
            view = view[len(part) :]
            if self.size % BLOCK_SIZE == 0:
                self._done += self._open.digest()
                self._open.reset()

    def last_block_matches(self, hashes: bytes) -> bool:
        """Whether the file with these hashes has the last whole block too, in the same place."""
        return hashes[len(self._done) - HASH_SIZE : len(self._done)] == self._done[-HASH_SIZE:]

    def hashes(self) -> bytes:
        return bytes(self._done) + (self._open.digest() if self.size % BLOCK_SIZE else b"")


def block_hashes(pieces: Iterable[Buffer]) -> bytes:
    hasher = BlockHasher()
    for piece in pieces:
        hasher.update(piece)
    return hasher.hashes()


class File(abc.ABC):
    """``name`` is what messages call the file. ``verified`` files check every byte they return."""

    name: str
    size: int
    verified: bool = False

    @abc.abstractmethod
    def _fill(self, offset: int, buffer: memoryview) -> None:
        """Fill the non-empty ``buffer``, which is known to lie within the file."""

    def _check_range(self, offset: int, size: int) -> None:
        if not 0 <= offset <= offset + size <= self.size:
            raise self.damaged(f"bytes {offset} to {offset + size} lie outside its {self.size}")

    def read_into(self, offset: int, buffer: memoryview) -> None:
        """Fill ``buffer``, a flat view of bytes, from ``offset``."""
        self._check_range(offset, len(buffer))
        if buffer:
            self._fill(offset, buffer)

    def read(self, offset: int = 0, size: int | None = None) -> bytes:
        size = self.size - offset if size is None else size
        self._check_range(offset, size)
        buffer = bytearray(size)
        self.read_into(offset, memoryview(buffer))
        return bytes(buffer)

    def blocks(self, offset: int = 0, size: int | None = None) -> Iterator[bytes]:
        """The range in pieces of bounded size."""
        stop = self.size if size is None else offset + size
        for start in range(offset, stop, _STREAM_SIZE):
            yield self.read(start, min(_STREAM_SIZE, stop - start))

    def refuse_lfs_pointer(self) -> None:
        if self.size in _LFS_SIZES and self.read(0, len(_LFS_START)) == _LFS_START:
            raise _lfs_pointer(self.name)

    def damaged(self, cause: str) -> CorruptModelError:
        """The error to raise for this file. A Git LFS pointer raises its own instead."""
        self.refuse_lfs_pointer()
        return damaged(self.name, cause)


def damaged(name: object, cause: str) -> CorruptModelError:
    return CorruptModelError(
        f"{name} is damaged: {cause}. Restore it from a copy, or save the model again."
    )


def missing(name: object, needed_by: str) -> CorruptModelError:
    return CorruptModelError(
        f"{name} is missing, but {needed_by}. Restore it from a copy, or save the model again."
    )


def _lfs_pointer(name: str) -> CorruptModelError:
    return CorruptModelError(
        f"{name} is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository."
    )


class MemoryFile(File):
    def __init__(self, name: str, data: bytes) -> None:
        self.name, self.size, self._data = name, len(data), data

    def _fill(self, offset: int, buffer: memoryview) -> None:
        buffer[:] = memoryview(self._data)[offset : offset + len(buffer)]


class StoredFile(File):
    """A file as it was when listed. ``hashes`` are those that a manifest gives for its blocks."""

    def __init__(self, location: Location, stat: Stat, hashes: bytes | None = None) -> None:
        self.location, self.stat, self.hashes = location, stat, hashes
        self.name, self.size, self.verified = str(location), stat.size, hashes is not None

    def check_unchanged(self, now: Stat | None) -> None:
        if now is None or (now.size, now.revision) != (self.stat.size, self.stat.revision):
            raise ConflictError(
                f"{self.name} was {'changed' if now else 'deleted'} while it was being read. "
                "Try again once its writer has finished."
            )

    def damaged(self, cause: str) -> CorruptModelError:
        self.check_unchanged(self.location.stat())
        return super().damaged(cause)

    def _fill(self, offset: int, buffer: memoryview) -> None:
        """Whole blocks go straight into the buffer; the ends come from cached blocks."""
        if not self.verified and (self.location.is_local or len(buffer) >= BLOCK_SIZE):
            self._fetch(offset, buffer)
            return
        while buffer:
            number, skip = divmod(offset, BLOCK_SIZE)
            to_end = offset + len(buffer) == self.size
            count = len(buffer) if to_end else len(buffer) // BLOCK_SIZE * BLOCK_SIZE
            if skip or not count:
                part = memoryview(_block(self, number))[skip : skip + len(buffer)]
                count = len(part)
                buffer[:count] = part
            else:
                self._fetch(offset, buffer[:count])
            offset, buffer = offset + count, buffer[count:]

    def _fetch(self, offset: int, buffer: memoryview) -> None:
        try:
            count = self.location.read_into(offset, buffer)
        except NotFoundError:
            count = 0
        if count < len(buffer):
            self.check_unchanged(self.location.stat())
            raise damaged(self.name, f"it ends at byte {offset + count} of {self.size}")
        self.check_blocks(offset, buffer)

    def check_blocks(self, offset: int, buffer: memoryview) -> None:
        """Compare whole blocks, which were read from ``offset``, with their hashes."""
        if self.hashes is None:
            return
        for start in range(0, len(buffer), BLOCK_SIZE):
            place = (offset + start) // BLOCK_SIZE * HASH_SIZE
            expected = self.hashes[place : place + HASH_SIZE]
            if hash_bytes(buffer[start : start + BLOCK_SIZE]) != expected:
                self.check_unchanged(self.location.stat())
                raise damaged(
                    self.name, f"the bytes from {offset + start} do not match the manifest's hash"
                )


@functools.lru_cache(maxsize=16)
def _block(file: StoredFile, number: int) -> bytearray:
    """Neighbouring small reads share one request and one verification."""
    block = bytearray(min(BLOCK_SIZE, file.size - number * BLOCK_SIZE))
    file._fetch(number * BLOCK_SIZE, memoryview(block))
    return block
