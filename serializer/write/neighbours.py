"""What earlier generations or versions hold. All of it is a hint, which is checked before use."""

import contextlib
import functools
import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from savedflow.serializer.errors import SavedflowError, TransientStorageError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.records.manifest import (
    FileEntry,
    Manifest,
    encode_manifest,
    read_manifest,
)
from savedflow.serializer.sources.models import saved_model_manifest
from savedflow.serializer.storage.backend import Stat
from savedflow.serializer.storage.files import BLOCK_SIZE, HASH_SIZE, MemoryFile, StoredFile
from savedflow.serializer.storage.location import Location


class Neighbours:
    """``files`` has, by its hashes, each file of their manifests with the folder that holds it."""

    def __init__(self, folders: Sequence[Location]) -> None:
        self.files: dict[bytes, list[tuple[Location, FileEntry]]] = {}
        self.unfinished: list[Location] = []
        for folder in folders:
            manifest = _manifest_of(folder)
            if manifest is None and names.GENERATION.fullmatch(folder.name):
                self.unfinished.append(folder)
            for hashes, entry in {e.hashes: e for e in manifest.files}.items() if manifest else ():
                self.files.setdefault(hashes, []).append((folder, entry))

    def candidates(self, entry: FileEntry) -> Iterator[tuple[Location, str]]:
        """Files that may equal ``entry``, each with the revision that it had when it did."""
        for folder, found in self.files.get(entry.hashes, ()):
            yield folder / found.path, found.revision
        for folder in self.unfinished:  # planned as this run is
            yield folder / entry.path, ""

    def blocks_of(self, file: StoredFile) -> Iterator[bytes]:
        """Its bytes, of which only those that no neighbour has whole are read from it."""
        if not file.hashes:
            yield from file.blocks()
            return
        blocks = _by_offset(file.hashes)
        for is_held, group in itertools.groupby(blocks, lambda block: block[1] in self._blocks):
            run = list(group)
            if is_held:
                for start, wanted in run:
                    size = min(BLOCK_SIZE, file.size - start)
                    yield self._read_block(wanted, size) or file.read(start, size)
            else:
                start = run[0][0]
                yield from file.blocks(start, min(len(run) * BLOCK_SIZE, file.size - start))

    @functools.cached_property
    def _blocks(self) -> dict[bytes, tuple[StoredFile, int]]:
        files = (
            StoredFile(folder / entry.path, Stat(False, entry.size), entry.hashes)
            for (folder, entry), *_ in self.files.values()
        )
        return {found: (f, start) for f in files for start, found in _by_offset(f.hashes or b"")}

    def _read_block(self, wanted: bytes, size: int) -> bytes | None:
        """Reading checks it against that hash."""
        file, start = self._blocks[wanted]
        with passing_over(file.location):
            return file.read(start, size)
        return None


def _by_offset(hashes: bytes) -> Iterator[tuple[int, bytes]]:
    for at in range(0, len(hashes), HASH_SIZE):
        yield at // HASH_SIZE * BLOCK_SIZE, hashes[at : at + HASH_SIZE]


@contextlib.contextmanager
def passing_over(neighbour: Location) -> Iterator[None]:
    """One that is damaged or gone is not reused. Only a bucket's outage is worth another try."""
    try:
        yield
    except SavedflowError as error:
        if isinstance(error, TransientStorageError) and not neighbour.is_local:
            raise


def _manifest_of(folder: Location) -> Manifest | None:
    is_version = not names.GENERATION.fullmatch(folder.name)
    place = _revisions(folder) if is_version else folder / names.ARCHIVE_MANIFEST
    with passing_over(folder):
        return read_manifest(MemoryFile(str(place), place.read()))
    with passing_over(folder):
        return saved_model_manifest(folder) if is_version else None
    return None


def _revisions(version: Location) -> Location:
    return version.parent / names.REVISIONS / version.name


def with_revisions(manifest: Manifest, listing: dict[str, Stat]) -> Manifest:
    revisions = {path: stat.revision for path, stat in listing.items()}
    files = (replace(file, revision=revisions.get(file.path, "")) for file in manifest.files)
    return replace(manifest, files=tuple(files))


def record_revisions(version: Location, manifest: Manifest, kept: Collection[int]) -> None:
    """For a version that was just installed in a bucket, whose own manifest had to come first.

    If this fails, the next version only has to read the files that it reuses.
    """
    if version.is_local:
        return
    place = _revisions(version)
    with contextlib.suppress(SavedflowError):
        installed = with_revisions(replace(manifest, tensor_digests={}), version.walk())
        place.write(encode_manifest(installed))
        for name in place.parent.list():
            number = names.version_number(name)
            if number is not None and number < int(version.name) and number not in kept:
                (place.parent / name).remove()
