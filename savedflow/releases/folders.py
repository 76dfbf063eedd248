"""Putting a version's folder in place and taking it away, so that no server loads a part of one.

Anyone may finish what another run began, so all of this is safe to repeat and to race.
"""

import contextlib
import functools
import os

from savedflow.serializer.errors import ConflictError, NotFoundError, StorageError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.records.bases import RemovedVersion, read_base_entry
from savedflow.serializer.sources.models import graph_is_arriving
from savedflow.serializer.storage.backend import Stat
from savedflow.serializer.storage.files import StoredFile, block_hashes, hash_bytes
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.log import Log
from savedflow.serializer.write.targets.folder import copy_files
from savedflow.serializer.write.targets.removal import as_leftover, remove_graphs, remove_leftover
from savedflow.serializer.write.targets.survey import saved_model_manifest

_MANIFEST_FOLDER = names.SAVED_MODEL_MANIFEST.partition("/")[0]


def has_graph(folder: Location) -> bool:
    """On a mounted bucket, a stopped copy can leave a part of it, which does not count."""
    found = any((folder / name).stat() for name in names.GRAPH_NAMES)
    return found and not (folder.is_local and graph_is_arriving(folder))


def file_mark(path: str, hashes: bytes) -> bytes:
    """What the log remembers of each file of a version."""
    return hash_bytes(os.fsencode(path) + hashes)


def is_ours(folder: Location, version: RemovedVersion) -> bool:
    """Whether the folder is that version, or what is left of it."""
    if manifest := saved_model_manifest(folder):
        return manifest.lineage.id == version.id
    files = folder.walk()
    if not files or names.SAVED_MODEL_MANIFEST in files:
        return True
    # A slow copier can put back the graph alone, or other files. Both are someone else's copy.
    if files.keys() & {*names.GRAPH_NAMES} and files.keys() - {*names.GRAPH_NAMES}:
        return False
    record = read_base_entry(Log(folder.parent), version.record)
    marks = {None, *(record.provenance.files if record and record.provenance else ())}
    by_size = sorted(files, key=lambda path: files[path].size)
    return all(_stored_mark(folder, path, files[path]) in marks for path in by_size)


@functools.lru_cache(maxsize=256)
def _stored_mark(folder: Location, path: str, stat: Stat) -> bytes | None:
    """``None`` if a rival has just removed the file."""
    try:
        hashes = block_hashes(StoredFile(folder / path, stat).blocks())
    except ConflictError:
        return b"" if (folder / path).stat() else None
    return file_mark(path, hashes)


def install(staged: Location, folder: Location, run: str, durable: bool) -> None:
    """Make the staged version ``folder``, unless someone else's files have taken that name."""
    if not staged.stat():
        return
    free = _is_free_for(folder, run)
    with contextlib.suppress(NotFoundError):  # a rival has installed it, and removed the staging
        if free and (paths := saved_model_manifest(staged)):
            try:
                renamed = _renamed(staged, folder, durable)
            except StorageError:
                # On Windows a rival may be copying it, having been refused the rename.
                if not (staged.stat() and folder.stat() and _is_free_for(folder, run)):
                    raise
                renamed = False
            if not renamed:
                sizes = {entry.path: entry.size for entry in paths.files}
                copy_files(staged, folder, sizes, durable, resume=True)
    with as_leftover(staged):
        (staged / names.SAVED_MODEL_MANIFEST).remove()  # stops slower copiers
        staged.remove_tree()


def _is_free_for(folder: Location, run: str) -> bool:
    present = folder.walk().keys() - {names.SAVED_MODEL_MANIFEST}
    manifest = saved_model_manifest(folder) if present else None
    return manifest.lineage.id == run if manifest else not present


def move(staged: Location, folder: Location, durable: bool) -> None:
    """Make a whole model ``folder``, where nobody else is doing the same."""
    if not _renamed(staged, folder, durable):
        sizes = {path: stat.size for path, stat in staged.walk().items()}
        copy_files(staged, folder, sizes, durable, resume=True)
        remove_leftover(staged)


def _renamed(staged: Location, folder: Location, durable: bool) -> bool:
    if not staged.is_local or folder.stat() or not staged.rename_to(folder):
        return False
    if durable:
        folder.parent.sync()
    return True


def remove(folder: Location, aside: Location, durable: bool) -> None:
    """Rename the version ``aside`` or, where that is impossible, delete its graph first.

    What cannot be deleted is a warning, so a caller that needs the version gone must look.
    """
    warning = as_leftover(folder, "A server tries to load it while its number is the highest. ")
    with warning, contextlib.suppress(NotFoundError):  # a rival has removed it
        if not aside.stat() and folder.rename_to(aside):
            if durable:
                folder.parent.sync()
        else:
            remove_graphs(folder)
            for name in folder.list().keys() - {_MANIFEST_FOLDER}:  # the manifest says whose it is
                (folder / name).remove_tree()
            folder.remove_tree()
    if aside.is_local:
        remove_leftover(aside)
