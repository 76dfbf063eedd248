"""Loading models and reading variables."""

import types
from collections.abc import Mapping
from typing import Any

from savedflow.serializer.direct.running import fan_out, run
from savedflow.serializer.formats.lazy_variables import StoredArray
from savedflow.serializer.formats.sources import open_source
from savedflow.serializer.options import Runtime, Tags
from savedflow.serializer.steps import loading
from savedflow.serializer.steps.progress import ProgressCallback
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions


def load(
    source: LocationLike,
    *,
    tags: Tags = None,
    runtime: Runtime = "numpy",
    restore_variables: bool = True,
    custom_objects: Mapping[str, Any] | None = None,
    options: Any = None,
    storage_options: StorageOptions | None = None,
    progress: ProgressCallback | None = None,
) -> Any:
    """Load a model in either layout. Once this returns, the stored model may be overwritten.

    Args:
        tags: Picks the meta graph, where there are several.
        runtime: ``"numpy"`` needs no TensorFlow; ``"tensorflow"`` gives what
            ``tf.saved_model.load`` gives, and ``"keras"`` a Keras 3 model.
        restore_variables: With ``False``, no weights are read, and using one raises.
        custom_objects: Classes and functions by name, for ``runtime="keras"``.
        options: TensorFlow's ``LoadOptions``.
        progress: Called with the bytes done and the total.
    """
    reading = run(
        loading.read_metadata,
        Location.of(source, storage_options),
        tags=tags,
        runtime=runtime,
        restore_variables=restore_variables,
        custom_objects=custom_objects,
        options=options,
        progress=progress,
    )
    variables = [(loading.read_variables, batch) for batch in reading.batches]
    assets, *receipts = fan_out([(loading.fetch_assets, reading), *variables], reading.progress)
    return run(loading.restore_objects, reading, receipts, assets)


def read_variables(
    source: LocationLike, *, storage_options: StorageOptions | None = None
) -> Mapping[str, StoredArray]:
    """Every tensor of a model or checkpoint by key, each read only when it is indexed."""
    tensors = run(open_source, Location.of(source, storage_options)).tensors
    return types.MappingProxyType({key: StoredArray(key, tensors[key]) for key in sorted(tensors)})
