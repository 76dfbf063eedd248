"""From receipts to a visible model, and what happens to a run that fails first."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import (
    ConflictError,
    CorruptModelError,
    InvalidArgumentError,
    NotFoundError,
    SavedflowError,
    ServerError,
    StorageError,
    TransientStorageError,
)
from savedflow.serializer.formats import names
from savedflow.serializer.formats.archive.places import GROUP_PATH
from savedflow.serializer.formats.archive.writer import encode_group
from savedflow.serializer.formats.model_formats import FORMATS
from savedflow.serializer.formats.records.manifest import (
    FileEntry,
    Lineage,
    Manifest,
    encode_manifest,
)
from savedflow.serializer.formats.tensors.reading import (
    check_receipts,
    read_receipts,
    read_tensor,
    tensor_digest,
)
from savedflow.serializer.match_report import MatchReport
from savedflow.serializer.report import Report
from savedflow.serializer.snapshot import AnswersStatus, ArrayTensor, Snapshot, Translated, graph_of
from savedflow.serializer.storage.files import block_hashes
from savedflow.serializer.version import VERSION
from savedflow.serializer.write.neighbours import with_revisions
from savedflow.serializer.write.plans import WritePlan
from savedflow.serializer.write.targets.archive import ArchiveTarget
from savedflow.serializer.write.writing import Receipt


@dataclass(frozen=True)
class SaveReport(Report):
    """``digest`` is equal for equal graphs, tensors and assets, whatever the layout."""

    source: str
    destination: str
    layout: str
    digest: str
    tensors: int
    files: int
    bytes: int
    seconds: float
    match: MatchReport | None = None
    answers: AnswersStatus = "unchecked"
    warnings: tuple[str, ...] = ()
    translation: Translated | None = None


def commit(plan: WritePlan, receipts: Sequence[Receipt]) -> SaveReport:
    """Check that the receipts add up to the model, then make it the destination's."""
    snapshot, target = plan.snapshot, plan.target
    held = _held_in_graph(plan)
    digests = _tensor_digests(plan, receipts, held)
    index = _index(plan, receipts, held)
    files = [replace(file, revision="") for receipt in receipts for file in receipt.files]
    for path, data in index.items():
        name = path if path == snapshot.graph_name else ""
        files.append(FileEntry(path, len(data), block_hashes([data]), name))
    if {file.name for file in files} - {""} != {snapshot.graph_name, *snapshot.files}:
        raise InvalidArgumentError(
            "The receipts do not cover the model's files. "
            "Pass the results of copy_assets and write_metadata."
        )
    writer = f"savedflow {VERSION}"
    lineage = Lineage(target.id, snapshot.origin, round(plan.started * 1000), writer)
    files.sort(key=lambda file: file.path)
    bare = block_hashes(graph_of(snapshot).blocks()) if plan.graph_is_index else b""
    manifest = Manifest(snapshot.graph_name, tuple(files), digests, lineage, bare)
    if not target.committed():
        check_sources(snapshot)
        target.commit(_complete_staging(plan, manifest, index))
    target.tidy()
    return SaveReport(
        source=snapshot.origin,
        destination=str(target.destination),
        layout=target.layout,
        digest=manifest.digest(),
        tensors=len(digests),
        files=len(files),
        bytes=sum(file.size for file in files),
        seconds=round(time.time() - plan.started, 3),
        match=snapshot.match,
        answers=snapshot.answers,
        warnings=snapshot.warnings,
        translation=snapshot.translation,
    )


@contextlib.contextmanager
def abandoning_on_failure(plan: WritePlan) -> Iterator[None]:
    """Wraps a run's steps, all of which must have ended when an error leaves it."""
    try:
        yield
    except BaseException as error:
        outage = isinstance(error, TransientStorageError | ServerError)
        resumable = outage or not isinstance(error, Exception)
        with contextlib.suppress(SavedflowError):  # `clean` or the next save gets what is left
            plan.target.abandon(resumable=resumable)
        if isinstance(error, NotFoundError):
            with contextlib.suppress(StorageError):
                plan.target.committed()  # names the rival, if one has discarded this run
        raise


def check_sources(snapshot: Snapshot) -> None:
    """Files without hashes are known to belong together only if none has changed."""
    for file in snapshot.sources:
        if not file.verified and file is not snapshot.manifest:
            file.check_unchanged(file.location.stat())


def _held_in_graph(plan: WritePlan) -> dict[str, Array]:
    """The values of the tensors that no batch writes."""
    if not plan.graph_is_index:
        return {}
    stays = FORMATS[plan.target.layout].code.stays_in_graph
    return {key: read_tensor(key, t) for key, t in plan.snapshot.tensors.items() if stays(t)}


def _tensor_digests(
    plan: WritePlan, receipts: Sequence[Receipt], held: Mapping[str, Array]
) -> dict[str, bytes]:
    tensors = {**plan.snapshot.tensors}
    found = [each for receipt in receipts for each in receipt.ranges]
    for key, array in held.items():
        tensors[key] = ArrayTensor(array, tensors[key].dtype)
        found += read_receipts(key, tensors[key])
    try:
        read = check_receipts(tensors, found)
    except CorruptModelError:
        check_sources(plan.snapshot)  # a file that is being rewritten is not damaged
        raise
    return {key: tensor_digest(tensor, read[key]) for key, tensor in tensors.items()}


def _index(
    plan: WritePlan, receipts: Sequence[Receipt], held: Mapping[str, Array]
) -> dict[str, bytes]:
    """The file that says where each tensor is, by path."""
    if plan.target.layout == "zarr":
        places = {key: place for receipt in receipts for key, place in receipt.places.items()}
        return {GROUP_PATH: encode_group(places, plan.compression)}
    entries = [entry for receipt in receipts for entry in receipt.entries]
    shards = sorted(shard.path for batch in plan.batches for shard in batch.shards)
    return FORMATS[plan.target.layout].code.index_files(plan.snapshot, entries, shards, held)


def _complete_staging(plan: WritePlan, manifest: Manifest, index: dict[str, bytes]) -> bytes:
    """Write the index and, once every file is seen to be there, the manifest."""
    target = plan.target
    root, durable, archive = target.staging.root, target.staging.durable, target.layout == "zarr"
    place = root / (names.ARCHIVE_MANIFEST if archive else names.SAVED_MODEL_MANIFEST)
    target.staging.check_names(file.path for file in manifest.files)
    present = root.walk()
    for path, data in index.items():
        # An earlier attempt's files stay: its request to commit them may still be on its way.
        if path not in present or (root / path).read() != data:
            (root / path).write(data, durable=durable)
    for file in manifest.files:
        if file.path not in index and getattr(present.get(file.path), "size", None) != file.size:
            target.committed()  # names the rival, if one has discarded this run
            raise ConflictError(
                f"{root / file.path} was removed or cut short after it was written, probably by "
                f"another save to {target.destination}. Run this one again."
            )
    if archive and not root.is_local:
        manifest = with_revisions(manifest, {p: s for p, s in present.items() if p not in index})
    data = encode_manifest(manifest)
    if not place.stat() or place.read() != data:
        if isinstance(target, ArchiveTarget):
            target.mark_uncommitted()
        place.write(data, durable=durable)
    if durable:
        root.sync(tree=True)
    return data
