"""The steps that read a model into memory. Nothing is handed on before it is verified."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from savedflow.serializer.arguments import checking_options
from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.checkpoints.contents import weight_file
from savedflow.serializer.formats.model_formats import is_onnx
from savedflow.serializer.formats.savedmodel import graph_file
from savedflow.serializer.formats.savedmodel.checkpoint_graph import GRAPH_KEY
from savedflow.serializer.formats.tensors.deferred import defer
from savedflow.serializer.formats.tensors.reading import (
    Range,
    RangeReceipt,
    check_receipts,
    fill_range,
    ranges,
)
from savedflow.serializer.garbage import collecting_afterwards
from savedflow.serializer.options import ProgressCallback, RestoreOptions, Runtime, Tags, tag_set
from savedflow.serializer.snapshot import ArrayTensor, FetchedModel, Snapshot, graph_of, room_for
from savedflow.serializer.sources import open_source, require_model
from savedflow.serializer.sources.answers import made_from
from savedflow.serializer.sources.checkpoints import is_keras_model_file
from savedflow.serializer.storage.files import LocalFolder
from savedflow.serializer.storage.location import Location, LocationLike
from savedflow.serializer.write.batches import balance
from savedflow.serializer.write.commits import check_sources
from savedflow.serializer.write.progress import Progress
from savedflow.serializer.write.staging import Staging
from savedflow.steps.tracing import trace_functions


@dataclass(frozen=True, repr=False)
class ReadBatch:
    """One ``read_variables`` step: ranges, and the arrays that they go into."""

    number: int
    count: int
    parts: tuple[Range, ...]
    arrays: Mapping[str, Array]
    progress: Progress

    def __repr__(self) -> str:
        return f"batch {self.number + 1} of {self.count}"


@dataclass(frozen=True, repr=False)
class Reading:
    """A load in progress. ``arrays`` hold nothing until every batch has been read."""

    snapshot: Snapshot
    options: RestoreOptions
    arrays: Mapping[str, Array]
    batches: tuple[ReadBatch, ...]
    progress: Progress
    callback: ProgressCallback | None = None  # for a runtime that reads the weights itself

    def __repr__(self) -> str:
        return self.snapshot.origin


@checking_options
@collecting_afterwards()
def read_metadata(
    source: LocationLike,
    *,
    tags: Tags = None,
    runtime: Runtime = "numpy",
    restore_variables: bool = True,
    custom_objects: Mapping[str, Any] | None = None,
    options: Any = None,
    progress: ProgressCallback | None = None,
) -> Reading:
    """Open the model, and allocate the arrays that ``read_variables`` fills."""
    if options is not None and runtime == "numpy":
        raise InvalidArgumentError(
            '`options` are TensorFlow\'s. Leave them out, or load with runtime="tensorflow".'
        )
    if runtime == "keras" and not restore_variables:
        raise InvalidArgumentError(
            'A Keras model is checked with its weights, so runtime="keras" cannot leave them out. '
            "Leave restore_variables as it is."
        )
    chosen = RestoreOptions(runtime, tag_set(tags), restore_variables, custom_objects, options)
    snapshot = open_source(Location.of(source))
    if not is_keras_model_file(snapshot):
        require_model(snapshot)
    elif runtime == "keras":  # Keras reads the file itself, in restore_objects
        return Reading(snapshot, chosen, {}, (), Progress(progress))
    else:
        snapshot = trace_keras_file(snapshot, custom_objects)
    if is_onnx(snapshot):  # onnxruntime reads files, which restore_objects copies
        return Reading(snapshot, chosen, {}, (), Progress(), progress)
    return prepare_reading(snapshot, chosen, progress)


def trace_keras_file(stored: Snapshot, custom_objects: Mapping[str, Any] | None) -> Snapshot:
    """A ``.keras`` or whole-model ``.h5`` file has no graph until Keras has built its model."""
    return made_from(stored, trace_functions(_keras_model(stored, custom_objects)))


def _keras_model(stored: Snapshot, custom_objects: Mapping[str, Any] | None) -> Any:
    from savedflow.frameworks.keras_loading import open_keras_file

    model = open_keras_file(stored.sources[0], weight_file(stored), custom_objects)
    check_sources(stored)
    return model


def prepare_reading(
    snapshot: Snapshot, options: RestoreOptions, callback: ProgressCallback | None = None
) -> Reading:
    tensors = {
        k: t for k, t in snapshot.tensors.items() if options.restore_variables or k == GRAPH_KEY
    }
    arrays = {key: room_for(tensor.shape, tensor.dtype) for key, tensor in tensors.items()}
    groups = balance([part for key, tensor in tensors.items() for part in ranges(key, tensor)])
    progress = Progress(callback)
    progress.total = sum(part.nbytes for group in groups for part in group)
    batches = (ReadBatch(n, len(groups), group, arrays, progress) for n, group in enumerate(groups))
    return Reading(snapshot, options, arrays, tuple(batches), progress)


def read_variables(batch: ReadBatch) -> list[RangeReceipt]:
    receipts, done = [], 0
    for part in batch.parts:
        receipts.append(fill_range(part, batch.arrays[part.key]))
        done += part.nbytes
        batch.progress.update(batch.number, done)
    return receipts


def fetch_assets(reading: Reading) -> LocalFolder:
    """Copy the model's files to a private folder, so that the stored model may then change."""
    folder = LocalFolder()
    staging = Staging(Location(folder.path), durable=False)
    for name, file in reading.snapshot.files.items():
        staging.put(name, file.blocks)
    return folder


def restore_objects(
    reading: Reading, receipts: Sequence[Sequence[RangeReceipt]], assets: LocalFolder
) -> Any:
    """Verify what was read, build the model on its runtime, and run its initializers."""
    if reading.snapshot.graph is None:
        return _keras_model(reading.snapshot, reading.options.custom_objects)
    if is_onnx(reading.snapshot):
        return load_snapshot(reading.snapshot, reading.options, reading.callback)
    return revive(fetched_model(reading, receipts, assets), reading.options)


def load_snapshot(
    snapshot: Snapshot, options: RestoreOptions, progress: ProgressCallback | None = None
) -> Any:
    """The running model, for a step during which it stays in storage."""
    if is_onnx(snapshot):
        from savedflow.frameworks.onnx_running import restore

        return restore(snapshot, options, progress)
    return revive(fetch(snapshot, options), options)


def revive(model: FetchedModel, options: RestoreOptions) -> Any:
    if options.runtime == "numpy":
        from savedflow.engine.objects.loading import restore
    elif options.runtime == "tensorflow":
        from savedflow.frameworks.loading import restore
    else:
        from savedflow.frameworks.keras_loading import restore
    return restore(model, options)


def fetched_model(
    reading: Reading, receipts: Sequence[Sequence[RangeReceipt]], assets: LocalFolder
) -> FetchedModel:
    snapshot = reading.snapshot
    graph = graph_file.binary(graph_of(snapshot), snapshot.graph_name)
    check_sources(snapshot)
    stored = {key: snapshot.tensors[key] for key in reading.arrays}
    check_receipts(stored, (found for batch in receipts for found in batch))
    tensors = {k: ArrayTensor(reading.arrays[k], t.dtype, t.origin) for k, t in stored.items()}
    return FetchedModel(snapshot.origin, graph, tensors, assets, tuple(snapshot.files))


def fetch(snapshot: Snapshot, options: RestoreOptions) -> FetchedModel:
    """All of the reading steps in turn, for a step that runs a model while it stays in storage.

    On the NumPy runtime, large tensors are read only as far as they come to be used.
    """
    deferred = defer(snapshot.tensors) if options.runtime == "numpy" else {}
    rest = {key: tensor for key, tensor in snapshot.tensors.items() if key not in deferred}
    reading = prepare_reading(snapshot.changed(tensors=rest), options)
    receipts = [read_variables(batch) for batch in reading.batches]
    model = fetched_model(reading, receipts, fetch_assets(reading))
    return replace(model, tensors={**model.tensors, **deferred})
