"""Putting a version's folder in place and taking it away, so that no server loads a part of one.

Anyone may finish what another run began, so all of this is safe to repeat and to race.
"""

import contextlib

from savedflow.serializer.errors import NotFoundError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.sources.models import graph_is_arriving
from savedflow.serializer.steps.targets.folder import copy_files
from savedflow.serializer.steps.targets.removal import remove_graphs
from savedflow.serializer.steps.targets.survey import saved_model_manifest
from savedflow.serializer.storage.location import Location


def has_graph(folder: Location) -> bool:
    """On a mounted bucket, a stopped copy can leave a part of it, which does not count."""
    found = any((folder / name).stat() for name in names.GRAPH_NAMES)
    return found and not (folder.is_local and graph_is_arriving(folder))


def written_by(folder: Location, run: str) -> bool:
    """Whether the folder is what that run wrote, or what is left of it."""
    if manifest := saved_model_manifest(folder):
        return manifest.lineage.id == run
    paths = folder.walk().keys()
    # A slow copier can put the graph back alone; someone else's model has more than that.
    whole = bool(paths & {*names.GRAPH_NAMES}) and bool(paths - {*names.GRAPH_NAMES})
    return names.SAVED_MODEL_MANIFEST in paths or not whole


def install(staged: Location, folder: Location, run: str, durable: bool) -> None:
    """Make the staged version ``folder``, unless someone else's files have taken that name."""
    if not staged.stat():
        return
    present = folder.walk().keys() - {names.SAVED_MODEL_MANIFEST}
    manifest = saved_model_manifest(folder) if present else None
    with contextlib.suppress(NotFoundError):  # a rival has installed it, and removed the staging
        if manifest.lineage.id == run if manifest else not present:
            paths = saved_model_manifest(staged)
            if paths and not _renamed(staged, folder, durable):
                sizes = {entry.path: entry.size for entry in paths.files}
                copy_files(staged, folder, sizes, durable, resume=True)
    (staged / names.SAVED_MODEL_MANIFEST).remove()  # stops slower copiers
    staged.remove_tree()


def move(staged: Location, folder: Location, durable: bool) -> None:
    """Make a whole model ``folder``, where nobody else is doing the same."""
    if not _renamed(staged, folder, durable):
        sizes = {path: stat.size for path, stat in staged.walk().items()}
        copy_files(staged, folder, sizes, durable, resume=True)
        staged.remove_tree()


def _renamed(staged: Location, folder: Location, durable: bool) -> bool:
    if not staged.is_local or folder.stat() or not staged.rename_to(folder):
        return False
    if durable:
        folder.parent.sync()
    return True


def remove(folder: Location, aside: Location, durable: bool) -> None:
    """Rename the version ``aside`` or, where that is impossible, delete its graph first."""
    with contextlib.suppress(NotFoundError):  # a rival has removed it
        if not aside.stat() and folder.rename_to(aside):
            if durable:
                folder.parent.sync()
        else:
            remove_graphs(folder)
            folder.remove_tree()
    if aside.is_local:
        aside.remove_tree()
