"""The folder that one run writes into, and the reuse of files that its neighbours already hold."""

import functools
import itertools
import unicodedata
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from savedflow.serializer.errors import (
    CorruptModelError,
    InvalidArgumentError,
    SavedflowError,
    TransientStorageError,
)
from savedflow.serializer.formats.records.manifest import FileEntry
from savedflow.serializer.storage.backend import Buffer, Sink
from savedflow.serializer.storage.files import BLOCK_SIZE, BlockHasher, StoredFile
from savedflow.serializer.storage.location import Location
from savedflow.serializer.write.neighbours import Neighbours, passing_over

Content = Callable[[], Iterable[Buffer]]


@dataclass(frozen=True)
class Staging:
    """
    Attributes:
        neighbours: Versions or generations on the same storage, or those left by stopped saves.
        link: On a disk, share their files by hard links. Otherwise only clones are made.
        gated: The gates will rely on what is seen while writing, and read no weights back.
    """

    root: Location
    durable: bool
    neighbours: tuple[Location, ...] = ()
    link: bool = True
    gated: bool = False

    def put(self, path: str, content: Content) -> FileEntry:
        """Store the file. ``content`` gives its bytes in pieces, and may be called again.

        If the staging is gated, the entry has the revision that the file had just afterwards.
        """
        entry = self._put(path, content)
        stat = (self.root / path).stat() if self.gated else None
        return replace(entry, revision=stat.revision) if stat else entry

    def _put(self, path: str, content: Content) -> FileEntry:
        """A repeated step may come after the commit, so a whole file on a disk is left alone."""
        place = self.root / path
        repeated = place.is_local and place.stat()
        if repeated or _shares_files(self):
            known = _known(self)
            likely = None if repeated or known.unfinished else known.files
            entry, content = _hash_ahead(path, content, likely)
            if entry and repeated and _if_equal(entry, place):
                if self.durable:
                    place.sync()
                return entry
            if entry and self._reuse(entry):
                return entry
        return self._write(path, content)

    def copy(self, path: str, file: StoredFile, report: Callable[[int], object]) -> None:
        """Store ``file``, reading only what no neighbour has. ``report`` gets the bytes done."""

        def content() -> Iterator[bytes]:
            done = 0
            for block in _known(self).blocks_of(file):
                yield block
                report(done := done + len(block))

        if file.hashes and self._reuse(FileEntry(path, file.size, file.hashes)):
            report(file.size)
        else:
            self._write(path, content)

    def check_names(self, paths: Iterable[str]) -> None:
        """Raises if the disk has taken two of the files for one, as macOS and Windows do."""
        seen: dict[str, str] = {}
        for path in paths if self.root.is_local else ():
            other = seen.setdefault(unicodedata.normalize("NFC", path).casefold(), path)
            if other != path and _is_one_entry(self.root, other, path):
                raise InvalidArgumentError(
                    f"The model has the files {other!r} and {path!r}, which the disk of "
                    f"{self.root.parent} takes for one. Write it to a disk that tells letter case "
                    "apart, or to a bucket, or rename one of them."
                )

    def _write(self, path: str, content: Content) -> FileEntry:
        place = self.root / path
        entry = place.stream(functools.partial(_pour, path, content), durable=self.durable)
        if self.gated and not place.checks_uploads() and not _if_equal(entry, place):
            raise CorruptModelError(
                f"{place} does not hold the bytes that were sent to it. Check the storage and the "
                "network, and publish again."
            )
        return entry

    def _reuse(self, entry: FileEntry) -> bool:
        """Link, clone or copy a neighbour's file. Damage must not spread, so nothing is assumed.

        It is checked before the copy, since a step that runs twice may do so after the commit.
        """
        for candidate, revision in _known(self).candidates(entry) if _shares_files(self) else ():
            with passing_over(candidate):
                if file := _if_equal(entry, candidate, revision):
                    place = self.root / entry.path
                    place.copy_from(candidate.resolved(), durable=self.durable, link=self.link)
                    file.check_unchanged(candidate.stat())
                    return True
        return False


class NewFileError(Exception):
    """Ends a rehearsal."""


class Rehearsal(Staging):
    """Writes nothing, and goes on only while each file is one that a neighbour's manifest has."""

    def put(self, path: str, content: Content) -> FileEntry:
        files = _known(self).files
        entry, _ = _hash_ahead(path, content, files)
        if entry is None or entry.hashes not in files:
            raise NewFileError
        return entry


@functools.lru_cache(maxsize=4)
def _known(staging: Staging) -> Neighbours:
    """Read once by each process that writes for the run."""
    return Neighbours(staging.neighbours)


@functools.lru_cache(maxsize=4)
def _shares_files(staging: Staging) -> bool:
    """On a disk that can neither link nor clone, writing costs less than checking and copying."""
    root = staging.root
    return bool(staging.neighbours) and (
        staging.link or not root.is_local or root.parent.can_clone()
    )


def _is_one_entry(root: Location, *paths: str) -> bool:
    return all((root / path).stat() for path in paths) and not root.walk().keys() >= {*paths}


def _if_equal(entry: FileEntry, place: Location, revision: str = "") -> StoredFile | None:
    """The file at ``place`` if its ETag is ``revision``, or it turns out to hold those bytes."""
    stat = place.stat()
    if not stat or stat.size != entry.size:
        return None
    file = StoredFile(place, stat, entry.hashes)
    try:
        if not (stat.is_etag and revision == stat.revision):
            for _ in file.blocks():
                pass
    except TransientStorageError:
        raise
    except SavedflowError:
        return None
    return file


def _pour(path: str, content: Content, sink: Sink) -> FileEntry:
    hasher = BlockHasher()
    for piece in content():
        hasher.update(piece)
        sink(piece)
        del piece  # before the next is read
    return FileEntry(path, hasher.size, hasher.hashes())


def _hash_ahead(
    path: str, content: Content, likely: Iterable[bytes] | None
) -> tuple[FileEntry | None, Content]:
    """The file's entry, or ``None`` as soon as it differs from all the ``likely`` hashes.

    Most new files differ in their first block. The content that comes back then goes on from what
    was read, so that nothing is read twice.
    """
    pieces, hasher, held = iter(content()), BlockHasher(), deque[Buffer]()

    def differs(piece: memoryview) -> bool:
        nonlocal likely
        for start in range(0, len(piece), BLOCK_SIZE):
            hasher.update(piece[start : start + BLOCK_SIZE])
            if likely is not None and hasher.size >= BLOCK_SIZE:
                likely = list(filter(hasher.last_block_matches, likely))
                if not likely:
                    return True
        return False

    entry, resumed = None, [itertools.chain(_drained(held), pieces)]
    for piece in pieces:
        if hasher.size < BLOCK_SIZE:
            held.append(piece)
        else:
            held.clear()
            resumed.clear()
        if differs(memoryview(piece)):
            break
    else:
        entry = FileEntry(path, hasher.size, hasher.hashes())
    return entry, lambda: resumed.pop() if resumed else content()


def _drained(pieces: deque[Buffer]) -> Iterator[Buffer]:
    while pieces:
        yield pieces.popleft()
