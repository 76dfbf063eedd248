"""Removing a replaced model. Files that are no part of it stay."""

import contextlib
import logging
import os
from collections.abc import Iterator, Sequence

from savedflow.serializer.errors import StorageError
from savedflow.serializer.formats import names
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.log import LOG_FOLDER, Log
from savedflow.serializer.storage.retries import operation_retries
from savedflow.serializer.write.targets import remains
from savedflow.serializer.write.targets.survey import Survey

_logger = logging.getLogger("savedflow")
_reported: set[Location] = set()  # every later step tries the removal again, and need not say so


@contextlib.contextmanager
def as_leftover(place: Location, effect: str = "") -> Iterator[None]:
    """Wraps the removal of what nothing needs any more, whose failure is only a warning."""
    try:
        with operation_retries(True):
            yield
    except StorageError as error:
        if place not in _reported:
            _reported.add(place)
            _logger.warning(
                "%s is left over, and can be deleted by hand. %s%s", place, effect, error
            )


def remove_leftover(place: Location) -> None:
    with as_leftover(place):
        place.remove_tree()


def remove_graphs(root: Location, graphs: Sequence[str] = names.GRAPH_NAMES) -> None:
    """From here on nothing loads the model, whole or in part."""
    for name in reversed(graphs):
        (root / name).remove()


def remove_saved_model(root: Location) -> None:
    parts = remains.saved_model_files(root)[0]
    note = remains.note_removal(root, parts)
    remove_graphs(root, [name for name in names.GRAPH_NAMES if name in parts])
    parts = [path for path in parts if path not in names.GRAPH_NAMES]
    if root.is_local:  # a linked folder belongs to something else, so only the link goes
        folders = {path[:end] for path in parts for end, c in enumerate(path) if c == "/"}
        for folder in sorted(folders):
            if os.path.islink((root / folder).url):
                (root / folder).remove()
    last_in_folder = {*{path.rpartition("/")[0]: path for path in parts}.values()}
    for path in parts:
        (root / path).remove()
        if path in last_in_folder:
            remove_empty(root, path)
    remove_leftover(note)


def remove_archive(found: Survey) -> None:
    if LOG_FOLDER in found.listing:
        Log(found.root).remove()
    for generation in found.generations:
        (found.root / generation).remove_tree()


def remove_staging(folder: Location) -> None:
    """Its manifest goes first, as that is what says that it is whole."""
    place = folder / names.SAVED_MODEL_MANIFEST
    with as_leftover(folder):
        if place.stat() and folder.contains(place.parent):  # an old model may link to another's
            place.remove()
        folder.remove_tree()


def remove_empty(root: Location, path: str) -> None:
    """The folders between ``root`` and ``path`` that hold nothing now."""
    with contextlib.suppress(StorageError):
        while path := path.rpartition("/")[0]:
            (root / path).remove_if_empty()


def remove_if_empty(folder: Location) -> None:
    remove_empty(folder.parent, f"{folder.name}/")
