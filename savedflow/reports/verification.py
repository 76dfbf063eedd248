"""Reading all of a stored model to see that it is whole."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from savedflow.serializer.arguments import checking_options
from savedflow.serializer.errors import CorruptModelError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.checkpoints.contents import weight_file
from savedflow.serializer.formats.records.logs import read_message
from savedflow.serializer.formats.savedmodel.meta_graphs import MetaGraph
from savedflow.serializer.formats.savedmodel.stored_variables import restored_tensors
from savedflow.serializer.formats.tensors.reading import scan_tensor
from savedflow.serializer.options import ProgressCallback
from savedflow.serializer.report import Report
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.sources import open_source, require_model
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions
from savedflow.serializer.storage.log import Log
from savedflow.serializer.write import WORKERS
from savedflow.serializer.write.commits import check_sources
from savedflow.serializer.write.progress import Progress


@dataclass(frozen=True)
class Verification(Report):
    """``unchecked`` names the files that have no checksum, where a flipped bit would not show."""

    source: str
    has_manifest: bool
    digest: str | None
    tensors: int
    files: int
    bytes: int
    unchecked: list[str]


@checking_options
def verify(
    source: LocationLike,
    *,
    storage_options: StorageOptions | None = None,
    progress: ProgressCallback | None = None,
) -> Verification:
    """Read every byte of a model or checkpoint. Damage raises an error that names the file."""
    place = Location.of(source, storage_options)
    snapshot = open_source(place)
    _check_log(Log(place))
    for meta in require_model(snapshot) if snapshot.graph else ():
        if isinstance(meta, MetaGraph):
            _check_restorable(snapshot, meta)
    hashed = [file for file in snapshot.sources if file.verified]
    plain = [f for f in [snapshot.graph, *snapshot.files.values()] if f and not f.verified]
    scans: list[tuple[int, Iterator[Any]]] = [(f.size, f.blocks()) for f in [*hashed, *plain]]
    if not hashed:
        scans += [(t.nbytes, scan_tensor(key, t)) for key, t in snapshot.tensors.items()]
    _exhaust(scans, Progress(progress))
    check_sources(snapshot)
    is_bare_onnx = snapshot.kind == "onnx" and not snapshot.manifest
    if is_bare_onnx or ((weights := weight_file(snapshot)) and not weights.has_checksums):
        plain += snapshot.sources
    return Verification(
        source=snapshot.origin,
        has_manifest=snapshot.manifest is not None,
        digest=snapshot.digest,
        tensors=len(snapshot.tensors),
        files=len(snapshot.sources),
        bytes=sum(file.size for file in snapshot.sources),
        unchecked=list(dict.fromkeys(file.name for file in plain)),
    )


def _check_log(log: Log) -> None:
    for number in range(1, log.newest() + 1):
        try:
            read_message(log, number)
        except CorruptModelError as error:
            raise CorruptModelError(
                f"{log.place(number)} is {'damaged' if log.place(number).stat() else 'missing'}. "
                "Restore it from a copy. Saving again does not replace old records, so otherwise "
                "convert or publish the model to a new place."
            ) from error


def _check_restorable(snapshot: Snapshot, meta: MetaGraph) -> None:
    needed = {found.key for restored in restored_tensors(meta).values() for found in restored}
    if absent := sorted(needed - snapshot.tensors.keys()):
        raise CorruptModelError(
            f"{snapshot.origin}/{names.BUNDLE_INDEX} lacks {len(absent)} tensors that the graph "
            f"restores, such as {absent[0]!r}. The variables may be another model's; "
            "save the model again."
        )


def _exhaust(scans: list[tuple[int, Iterator[Any]]], progress: Progress) -> None:
    progress.total = sum(size for size, _ in scans)

    def exhaust(number: int) -> None:
        size, pieces = scans[number]
        done = 0
        for piece in pieces:
            done += len(piece) if isinstance(piece, bytes) else piece.nbytes
            progress.update(number, min(done, size))
        progress.update(number, size)

    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(exhaust, range(len(scans))))
