"""Removing a replaced model. Files that are no part of it stay."""

import contextlib
import os

from savedflow.serializer.formats import names
from savedflow.serializer.steps.targets.survey import Survey, saved_model_manifest
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.log import LOG_FOLDER, Log


def saved_model_files(root: Location) -> tuple[list[str], list[str]]:
    """The paths that are the savedmodel's, and those that are someone else's.

    Where no file shows that a savedmodel is or was here, even ``assets`` is someone else's.
    """
    manifest, paths = saved_model_manifest(root), root.walk()
    listed = {entry.path for entry in manifest.files} if manifest else set()
    parts: list[str] = []
    others: list[str] = []
    was_model = any(path in names.GRAPH_NAMES or _lateness(path) for path in paths)
    for path in sorted(paths, key=_lateness):
        if not names.is_working(path.partition("/")[0]):
            ours = path in listed or (was_model and names.is_saved_model_file(path))
            (parts if ours else others).append(path)
    return parts, others


def _lateness(path: str) -> int:
    """The variables and then the manifest are removed last, to show whose the rest was."""
    return 2 if path == names.SAVED_MODEL_MANIFEST else bool(names.BUNDLE_FILE.fullmatch(path))


def has_remains(found: Survey) -> bool:
    """Whether a stopped removal has left something."""
    manifest = "assets.extra" in found.listing and (found.root / names.SAVED_MODEL_MANIFEST).stat()
    variables = (found.root / "variables").list() if "variables" in found.listing else {}
    return bool(manifest) or any(names.BUNDLE_FILE.fullmatch(f"variables/{n}") for n in variables)


def remove_graphs(root: Location) -> None:
    """From here on nothing loads the savedmodel, whole or in part."""
    for name in reversed(names.GRAPH_NAMES):
        (root / name).remove()


def remove_saved_model(root: Location) -> None:
    parts = saved_model_files(root)[0]
    remove_graphs(root)
    parts = [path for path in parts if path not in names.GRAPH_NAMES]
    if root.is_local:  # a linked folder belongs to something else, so only the link goes
        folders = {path[:end] for path in parts for end, c in enumerate(path) if c == "/"}
        for folder in sorted(folders):
            if os.path.islink((root / folder).url):
                (root / folder).remove()
    for path in parts:
        (root / path).remove()
        remove_empty(root, path)


def remove_archive(found: Survey) -> None:
    if LOG_FOLDER in found.listing:
        Log(found.root).remove()
    for generation in found.generations:
        (found.root / generation).remove_tree()


def remove_staging(folder: Location) -> None:
    """Its manifest goes first, as that is what says that it is whole."""
    place = folder / names.SAVED_MODEL_MANIFEST
    if place.stat() and folder.contains(place.parent):  # an old model may link to another's
        place.remove()
    folder.remove_tree()


def remove_empty(root: Location, path: str) -> None:
    """On a disk, the folders between ``root`` and ``path`` that hold nothing now."""
    with contextlib.suppress(OSError):
        while root.is_local and (path := path.rpartition("/")[0]):
            os.rmdir((root / path).url)


def remove_if_empty(folder: Location) -> None:
    remove_empty(folder.parent, f"{folder.name}/")
