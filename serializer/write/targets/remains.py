"""Which files in a folder are a savedmodel's, also once its removal has begun.

The graph is removed first. After that a name proves nothing, since people keep checkpoints of
their own in ``variables``: a file is the model's only if its manifest or a note says so.
"""

import os
from collections.abc import Collection

from savedflow.serializer.errors import DestinationExistsError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.model_formats import SAVED_MODEL, format_of
from savedflow.serializer.storage.backend import Stat
from savedflow.serializer.storage.files import hash_bytes
from savedflow.serializer.storage.location import Location
from savedflow.serializer.write.targets.survey import Survey, saved_model_manifest

_NOTE_FOLDER = names.staging_prefix("") + "0" * 24  # named as a staging, so it is cleaned as one
_NOTE = f"{_NOTE_FOLDER}/removing"


def saved_model_files(root: Location) -> tuple[list[str], list[str]]:
    """The savedmodel's paths in the order of their removal, and those that are someone else's."""
    files, listed = root.walk(), _listed(root)
    noted = (root / _NOTE).read() if _NOTE in files else b""
    beside_archive = any(names.GENERATION.fullmatch(path.partition("/")[0]) for path in files)
    graph = names.graph_among({path.partition("/")[0] for path in files})
    if (manifest := saved_model_manifest(root)) and graph not in names.SAVED_MODEL_GRAPHS:
        own = format_of(manifest.graph_name)  # a model.onnx beside a SavedModel's remains is not it
    else:
        own = format_of(graph) if graph else SAVED_MODEL
    has_graph = graph in own.graph_names and graph in files
    by_name = has_graph or (not beside_archive and any(map(_lateness, files)))
    parts: list[str] = []
    others: list[str] = []
    for path in sorted(files, key=_lateness):
        if not names.is_working(path.partition("/")[0]):
            ours = path in listed or (by_name and own.own_files.fullmatch(path))
            (parts if ours or _mark(path, files[path]) in noted else others).append(path)
    return parts, others


def note_removal(root: Location, parts: Collection[str]) -> Location:
    """Before the graph goes, note the files that no manifest lists. Returns the note's folder."""
    unlisted = set(parts) - _listed(root)
    if unlisted and any(name in parts for name in names.GRAPH_NAMES):
        marks = (_mark(path, stat) for path, stat in root.walk().items() if path in unlisted)
        (root / _NOTE).write(b"".join(marks))
    return root / _NOTE_FOLDER


def has_remains(found: Survey) -> bool:
    """Whether a stopped removal has left something."""
    manifest = "assets.extra" in found.listing and (found.root / names.SAVED_MODEL_MANIFEST).stat()
    return bool(manifest) or _NOTE_FOLDER in found.listing


def check_room(root: Location, staged: Location) -> None:
    """Refuse a model that would overwrite, or pass for its own, files beside another layout."""
    needed = _listed(staged)
    for path in saved_model_files(root)[1]:
        if path in needed or names.BUNDLE_FILE.fullmatch(path):
            raise DestinationExistsError(
                f"{root / path} is no part of the model there, and the new one needs its name. "
                "Move it away, or choose another destination."
            )


def _listed(root: Location) -> set[str]:
    manifest = saved_model_manifest(root)
    return {names.SAVED_MODEL_MANIFEST, *(e.path for e in (manifest.files if manifest else ()))}


def _mark(path: str, stat: Stat) -> bytes:
    """Another file that is later put under the same name has another mark."""
    return hash_bytes(os.fsencode(f"{path}\0{stat.size}\0{stat.revision}"))


def _lateness(path: str) -> int:
    """The variables and then the manifest are removed last, to show whose the rest was."""
    return 2 if path == names.SAVED_MODEL_MANIFEST else bool(names.BUNDLE_FILE.fullmatch(path))
