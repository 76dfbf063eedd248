"""Committing a model in its format's layout: staged whole, then renamed or copied into place."""

import secrets
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from savedflow.serializer.errors import ConflictError
from savedflow.serializer.formats import names
from savedflow.serializer.snapshot import Layout
from savedflow.serializer.sources.models import has_whole_graphs
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.log import LOG_FOLDER, Log
from savedflow.serializer.write.staging import Staging
from savedflow.serializer.write.targets import remains, removal
from savedflow.serializer.write.targets.survey import (
    Survey,
    saved_model_manifest,
    stages_beside,
    survey,
)

_COPIES_AT_ONCE = 8


@dataclass(frozen=True)
class FolderTarget:
    """``start`` is the destination as the run found it."""

    layout: Layout
    start: Survey
    staging: Staging
    overwrite: bool

    @classmethod
    def claim(cls, start: Survey, layout: Layout, overwrite: bool, durable: bool) -> "FolderTarget":
        root = start.root
        holder = root.parent if stages_beside(root) else root
        folder = holder / (names.staging_prefix(root.name) + secrets.token_hex(12))
        return cls(layout, start, Staging(folder, durable), overwrite)

    @property
    def destination(self) -> Location:
        return self.start.root

    @property
    def id(self) -> str:
        return self.staging.root.name.rpartition("-")[2]

    @property
    def _aside(self) -> Location:
        return self.staging.root.parent / f"{self.staging.root.name}.old"

    def committed(self) -> bool:
        manifest = saved_model_manifest(self.destination)
        ours = manifest and manifest.lineage.id == self.id
        return bool(manifest and ours and has_whole_graphs(self.destination, manifest))

    def commit(self, manifest: bytes) -> None:
        now = survey(self.destination)
        now.check_writable(self.overwrite)
        if not self._swap(now):
            if now.holds_another_layout(self.layout):
                remains.check_room(self.destination, self.staging.root)
            if now.has_graph:  # an archive beneath it must not show when the graph goes
                removal.remove_archive(now)
            copy_model(self.staging.root, self.destination, self.staging.durable)

    def _swap(self, now: Survey) -> bool:
        """Two renames, if the storage has them and the folder holds nothing but the old model."""
        root, staged = self.destination, self.staging.root
        if root.contains(staged) or (now.listing and not _holds_only_a_model(now)):
            return False
        if now.listing and not root.rename_to(self._aside):
            return False
        moved = False
        try:
            moved = staged.rename_to(root)
        finally:
            if now.listing and not moved and not root.stat():
                self._aside.rename_to(root)
        if moved and self.staging.durable:
            root.parent.sync()
        return moved

    def tidy(self) -> None:
        now = survey(self.destination)
        with removal.as_leftover(self.destination / LOG_FOLDER):
            removal.remove_archive(now)
        for folder in (self.staging.root, self._aside, *self.start.stagings):
            removal.remove_staging(folder)

    def abandon(self, *, resumable: bool) -> None:
        now = survey(self.destination)
        if (self.start.holds_model or now.others) and now.needs(self.staging.root):
            return
        removal.remove_staging(self.staging.root)
        if not self.start.listing and self.destination.contains(self.staging.root):
            removal.remove_if_empty(self.destination)


def copy_model(staged: Location, root: Location, durable: bool) -> None:
    """Replace the savedmodel at ``root``, file by file. Its graph goes first, and comes last."""
    manifest = saved_model_manifest(staged)
    if manifest is None:
        raise ConflictError(f"Another save to {root} has removed {staged}. Run this one again.")
    removal.remove_saved_model(root)
    copy_files(staged, root, {entry.path: entry.size for entry in manifest.files}, durable)


def copy_files(
    staged: Location, root: Location, sizes: Mapping[str, int], durable: bool, resume: bool = False
) -> None:
    """The manifest comes first, to show whose files these are, and the graph last.

    With ``resume``, a file that is there in its full size is not copied again.
    """

    def copy(path: str) -> None:
        found = (root / path).stat() if resume else None
        if not found or found.size != sizes[path]:
            (root / path).copy_from(staged / path, durable=durable)

    paths = [path for path in sizes if path not in (*names.GRAPH_NAMES, names.SAVED_MODEL_MANIFEST)]
    if not resume:
        copy(names.SAVED_MODEL_MANIFEST)
    elif manifest := (staged / names.SAVED_MODEL_MANIFEST).stat():  # a mirrored model may have none
        sizes = {**sizes, names.SAVED_MODEL_MANIFEST: manifest.size}
        copy(names.SAVED_MODEL_MANIFEST)
    with ThreadPoolExecutor(_COPIES_AT_ONCE) as pool:
        list(pool.map(copy, paths))
    for path in filter(sizes.__contains__, names.GRAPH_NAMES):
        if durable:
            root.sync(tree=True)
        copy(path)
    if durable:
        root.sync()


def _holds_only_a_model(found: Survey) -> bool:
    parts, others = remains.saved_model_files(found.root)
    ours = {path.partition("/")[0] for path in parts}
    tops = {name for name in found.listing if not names.is_working(name)}
    return not (others or tops - names.MODEL_PARTS - ours or Log(found.root).holds_other_files())
