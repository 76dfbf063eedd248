"""Loading models and reading variables."""

import logging
import types
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from savedflow.jobs.calls import call_of
from savedflow.jobs.runner import THREADS, Runner, StepCall, run
from savedflow.releases.labels import locate
from savedflow.serializer.formats.tensors.lazy_variables import StoredArray
from savedflow.serializer.options import Runtime, Tags
from savedflow.serializer.sources import open_source
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions
from savedflow.steps import loading
from savedflow.steps.request import Place, Reporting


@dataclass(frozen=True, repr=False)
class LoadRequest(Reporting):
    """
    Args:
        source: A model in any layout, a serving base path, or a Keras file.
        label: In a base path, load this label's version instead of the highest.
        tags: Picks the meta graph, where there are several.
        runtime: ``"numpy"`` needs no TensorFlow; ``"tensorflow"`` gives what
            ``tf.saved_model.load`` gives, and ``"keras"`` a Keras 3 model.
        restore_variables: With ``False``, no weights are read, and using one raises.
        custom_objects: Classes and functions by name, for ``runtime="keras"``.
        options: TensorFlow's ``LoadOptions``.
    """

    source: Place
    _: KW_ONLY
    label: str | None = None
    tags: Tags = None
    runtime: Runtime = "numpy"
    restore_variables: bool = True
    custom_objects: Mapping[str, Any] | None = None
    options: Any = None


def load_model(runner: Runner, request: LoadRequest) -> Any:
    """Load a model. Once this returns, the stored model may be overwritten."""
    reading = _open(runner, request)
    variables = [(loading.read_variables, batch) for batch in reading.batches]
    calls: list[StepCall] = [(loading.fetch_assets, reading), *variables]
    assets, *receipts = runner.gather(calls, reading.progress)
    return runner.run(loading.restore_objects, reading, receipts, assets)


def _open(runner: Runner, request: LoadRequest) -> loading.Reading:
    source = run(locate, request.source, request.label)
    reading = runner.run(loading.read_metadata, source, **request.passed_to(loading.read_metadata))
    for warning in reading.snapshot.warnings:
        logging.getLogger("savedflow").warning("%s", warning)
    return reading


def load_on_demand(source: Location, label: str | None, tags: Tags) -> Any:
    """A model that reads its weights as it uses them, so they must stay in their storage."""
    reading = _open(THREADS, LoadRequest(source, label=label, tags=tags, restore_variables=False))
    options = replace(reading.options, restore_variables=True)
    return run(loading.load_snapshot, reading.snapshot, options)


load = call_of(LoadRequest, load_model, "load")


def read_variables(
    source: LocationLike, *, storage_options: StorageOptions | None = None
) -> Mapping[str, StoredArray]:
    """Every tensor of a model or checkpoint by key, each read only when it is indexed."""
    tensors = run(open_source, Location.of(source, storage_options)).tensors
    return types.MappingProxyType({key: StoredArray(key, tensors[key]) for key in sorted(tensors)})
