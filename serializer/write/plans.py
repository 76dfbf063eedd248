"""Deciding what a save writes, where, and in which batches."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from savedflow.serializer.arguments import checking_options
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.archive.writer import Chunk, plan_chunks
from savedflow.serializer.formats.model_formats import FORMATS, format_of
from savedflow.serializer.options import Compression, ProgressCallback
from savedflow.serializer.snapshot import Layout, Snapshot
from savedflow.serializer.sources import graph_of
from savedflow.serializer.storage import containers
from savedflow.serializer.storage.backend import is_safe_path
from savedflow.serializer.storage.location import Location, LocationLike
from savedflow.serializer.write.batches import balance
from savedflow.serializer.write.progress import Progress
from savedflow.serializer.write.shards import Shard, plan_shards
from savedflow.serializer.write.staging import Staging
from savedflow.serializer.write.targets.archive import ArchiveTarget
from savedflow.serializer.write.targets.folder import FolderTarget
from savedflow.serializer.write.targets.survey import survey
from savedflow.serializer.write.targets.target import Target

_UNSTORABLE = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")  # object stores list them wrongly
_ONE_FILE = (".keras", *containers.SUFFIXES["zip"], *containers.SUFFIXES["tar"])


@dataclass(frozen=True, repr=False)
class Batch:
    """One ``write_variables`` step: Zarr ``chunks``, or ``shards`` of whole tensors.

    It holds no values when the source is in storage, so it can go to another machine.
    """

    number: int
    count: int
    staging: Staging
    progress: Progress
    chunks: tuple[Chunk, ...] = ()
    compression: Compression = None
    shards: tuple[Shard, ...] = ()

    def __repr__(self) -> str:
        return f"batch {self.number + 1} of {self.count}"

    @property
    def nbytes(self) -> int:
        return sum(c.nbytes for c in self.chunks) + sum(s.nbytes for s in self.shards)


@dataclass(frozen=True, repr=False)
class WritePlan:
    snapshot: Snapshot
    target: Target
    batches: tuple[Batch, ...]
    compression: Compression
    progress: Progress
    started: float = field(default_factory=time.time)

    @property
    def graph_is_index(self) -> bool:
        """Whether the commit writes the graph, with the places of the tensors in it."""
        return self.target.layout != "zarr" and FORMATS[self.target.layout].graph_is_index

    def __repr__(self) -> str:
        return f"{self.snapshot.origin} to {self.target.destination}"


@checking_options
def plan(
    snapshot: Snapshot,
    destination: LocationLike,
    *,
    layout: Layout = "zarr",
    overwrite: bool = False,
    durable: bool = True,
    compression: Compression = None,
    progress: ProgressCallback | None = None,
    reuse: Sequence[Location] = (),
) -> WritePlan:
    """Check the destination and share out the work. Nothing is written yet.

    ``reuse`` names archives on the same storage whose chunks may be linked or copied.
    """
    check_compression(layout, compression)
    root = Location.of(destination).resolved()
    _check_destination(snapshot, root)
    found = survey(root)
    found.check_writable(overwrite)
    target: Target
    if layout == "zarr":
        others = [other / name for other in reuse for name in survey(other).generations]
        target = ArchiveTarget.claim(found, overwrite, durable, others)
    else:
        target = FolderTarget.claim(found, layout, overwrite, durable)
    return plan_into(snapshot, target, compression, progress)


def plan_into(
    snapshot: Snapshot,
    target: Target,
    compression: Compression = None,
    callback: ProgressCallback | None = None,
) -> WritePlan:
    graph_of(snapshot)
    model_format = format_of(snapshot.graph_name)
    if target.layout not in ("zarr", model_format.layout):
        raise InvalidArgumentError(
            f"{snapshot.origin} is {model_format.title}, which the layout {target.layout!r} "
            f"cannot hold. Choose the layout {model_format.layout!r} or 'zarr'."
        )
    for name in snapshot.files:
        if not is_safe_path(name) or _UNSTORABLE.search(name):
            raise InvalidArgumentError(
                f"{snapshot.origin} has the file {name!r}, whose name leads out of the model, "
                "holds a control character or is not UTF-8. Rename it."
            )
    staging, progress = target.staging, Progress(callback)
    if target.layout == "zarr":
        chunks = balance(plan_chunks(snapshot.tensors))
        batches = [
            Batch(number, len(chunks), staging, progress, group, compression)
            for number, group in enumerate(chunks)
        ]
    else:
        shards = balance(plan_shards(snapshot.tensors, model_format))
        batches = [
            Batch(number, len(shards), staging, progress, shards=group)
            for number, group in enumerate(shards)
        ]
    progress.total = sum(batch.nbytes for batch in batches)
    return WritePlan(snapshot, target, tuple(batches), compression, progress)


def _check_destination(snapshot: Snapshot, root: Location) -> None:
    if root.name.endswith(_ONE_FILE) and not root.stat():
        raise InvalidArgumentError(
            f"{root} is named as a file, but the model would be a folder. Choose another name. "
            "For a .keras file, save the model and then `convert` it."
        )
    for source in _model_folders(snapshot):
        same_store = root.is_local or source.storage_options == root.storage_options
        if same_store and source != root and source.contains(root):
            raise InvalidArgumentError(
                f"{root} lies inside its source, {source}. Choose a destination outside it."
            )


def _model_folders(snapshot: Snapshot) -> Iterator[Location]:
    """Where the snapshot's model is stored. Whatever is put there would become part of it."""
    for file in snapshot.sources:
        if file.location.name in names.SAVED_MODEL_GRAPHS:
            yield file.location.parent.resolved()
        elif file is snapshot.manifest and snapshot.kind == "zarr":
            yield file.location.parent.parent.resolved()


def check_compression(layout: Layout, compression: Compression) -> None:
    if compression and layout != "zarr":
        raise InvalidArgumentError(
            'A server cannot read compressed variables. Use layout="zarr", or no `compression`.'
        )
