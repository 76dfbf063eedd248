"""The flow that loads."""

from collections.abc import Mapping
from typing import Any

from savedflow.flows.defining import discreet_flow
from savedflow.flows.running import fan_out
from savedflow.serializer.options import Runtime, Tags
from savedflow.serializer.steps.progress import ProgressCallback
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions
from savedflow.tasks import loading


@discreet_flow("source")
def load_model(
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
    """Load a model, as ``savedflow.load`` does."""
    reading = loading.read_metadata(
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
    return loading.restore_objects(reading, receipts, assets)
