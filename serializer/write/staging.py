"""The folder that one run writes into, and the reuse of files that its neighbours already hold."""

import contextlib
import functools
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from savedflow.serializer.errors import InvalidArgumentError, SavedflowError, TransientStorageError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.records.manifest import FileEntry, read_manifest
from savedflow.serializer.storage.backend import Buffer, Sink
from savedflow.serializer.storage.files import BlockHasher, MemoryFile, StoredFile
from savedflow.serializer.storage.location import Location

Content = Callable[[], Iterable[Buffer]]


@dataclass(frozen=True)
class Staging:
    """``neighbours`` are generations on the same storage, committed or left by stopped runs."""

    root: Location
    durable: bool
    neighbours: tuple[Location, ...] = ()

    def put(self, path: str, content: Content) -> FileEntry:
        """Store the file. ``content`` gives its bytes in pieces, and may be called again.

        A step that runs twice may do so after the commit, so a whole file on a disk is left alone.
        """
        place = self.root / path
        repeated = place.is_local and place.stat()
        if repeated or self.neighbours:
            entry = _pour(path, content, lambda _: None)
            if repeated and _if_equal(entry, place):
                if self.durable:
                    place.sync()
                return entry
            if any(self._adopt(entry, *found) for found in self._candidates(entry)):
                return entry
        fill = functools.partial(_pour, path, content)
        return place.stream(fill, durable=self.durable)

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

    def _candidates(self, entry: FileEntry) -> Iterator[tuple[Location, str]]:
        """Files that may equal ``entry``, each with the revision that it had when it did."""
        for neighbour in self.neighbours:
            known = _known_files(neighbour)
            if known is None:  # unfinished, and planned as this run is
                yield neighbour / entry.path, ""
            elif found := known.get(entry.hashes):
                yield neighbour / found.path, found.revision

    def _adopt(self, entry: FileEntry, candidate: Location, revision: str) -> bool:
        """Link or copy ``candidate``. Saving again must mend damage, so nothing is assumed.

        It is checked before the copy, since a step that runs twice may do so after the commit.
        """
        if file := _if_equal(entry, candidate, revision):
            with _raising_only_if_transient():  # it has just been discarded, or cannot be copied
                (self.root / entry.path).copy_from(candidate, durable=self.durable)
                file.check_unchanged(candidate.stat())
                return True
        return False


def _is_one_entry(root: Location, *paths: str) -> bool:
    return all((root / path).stat() for path in paths) and not root.walk().keys() >= {*paths}


def _if_equal(entry: FileEntry, place: Location, revision: str = "") -> StoredFile | None:
    """The file at ``place`` if it has ``revision``, or else turns out to hold the entry's bytes."""
    stat = place.stat()
    if stat and stat.size == entry.size:
        file = StoredFile(place, stat, entry.hashes)
        with _raising_only_if_transient():
            if not (revision and revision == stat.revision):
                for _ in file.blocks():
                    pass
            return file
    return None


@contextlib.contextmanager
def _raising_only_if_transient() -> Iterator[None]:
    try:
        yield
    except TransientStorageError:
        raise
    except SavedflowError:
        pass


def _pour(path: str, content: Content, sink: Sink) -> FileEntry:
    hasher = BlockHasher()
    for piece in content():
        hasher.update(piece)
        sink(piece)
    return FileEntry(path, hasher.size, hasher.hashes())


@functools.lru_cache(maxsize=8)
def _known_files(generation: Location) -> dict[bytes, FileEntry] | None:
    place = generation / names.ARCHIVE_MANIFEST
    with _raising_only_if_transient():
        manifest = read_manifest(MemoryFile(str(place), place.read()))
        return {entry.hashes: entry for entry in manifest.files}
    return None
