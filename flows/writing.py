"""The flows that save, export and convert."""

from collections.abc import Mapping
from typing import Any

from prefect.utilities.annotations import quote

from savedflow.flows.defining import discreet_flow
from savedflow.flows.running import write_batches
from savedflow.serializer.options import Compression, Matching
from savedflow.serializer.publishing.options import Gates
from savedflow.serializer.snapshot import Layout, Snapshot
from savedflow.serializer.steps.committing import SaveReport, abandoning_on_failure
from savedflow.serializer.steps.converting import is_keras_file
from savedflow.serializer.steps.factories import Factory
from savedflow.serializer.steps.planning import Plan
from savedflow.serializer.steps.progress import ProgressCallback
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions
from savedflow.tasks import saving


@discreet_flow("destination")
def save_model(
    model: Any,
    destination: LocationLike,
    *,
    signatures: Any = None,
    layout: Layout = "zarr",
    overwrite: bool = False,
    include_optimizer: bool = True,
    save_traces: bool = True,
    durable: bool = True,
    compression: Compression = None,
    options: Any = None,
    storage_options: StorageOptions | None = None,
    progress: ProgressCallback | None = None,
) -> SaveReport:
    """Save a live model, as ``savedflow.save`` does."""
    place = Location.of(destination, storage_options)
    snapshot = saving.trace_functions(
        quote(model),
        signatures=quote(signatures),
        include_optimizer=include_optimizer,
        save_traces=save_traces,
        options=options,
    )
    plan = saving.plan(
        snapshot,
        place,
        layout=layout,
        overwrite=overwrite,
        durable=durable,
        compression=compression,
        progress=progress,
    )
    return write(plan)


@discreet_flow("destination")
def export_model(
    factory: Factory,
    destination: LocationLike,
    *,
    layout: Layout = "zarr",
    overwrite: bool = False,
    include_optimizer: bool = True,
    save_traces: bool = True,
    durable: bool = True,
    compression: Compression = None,
    storage_options: StorageOptions | None = None,
    progress: ProgressCallback | None = None,
) -> SaveReport:
    """Build a model and save it.

    ``factory`` is a function, ``package.module:function`` or ``file.py:function``. It returns the
    model, or the model and its signatures.
    """
    model, signatures = saving.build_model(factory)
    return save_model.fn(
        model,
        destination,
        signatures=signatures,
        layout=layout,
        overwrite=overwrite,
        include_optimizer=include_optimizer,
        save_traces=save_traces,
        durable=durable,
        compression=compression,
        storage_options=storage_options,
        progress=progress,
    )


@discreet_flow("source")
def convert_model(
    source: LocationLike | Snapshot,
    destination: LocationLike,
    *,
    layout: Layout = "zarr",
    template: LocationLike | None = None,
    matching: Matching | None = None,
    gates: Gates | None = None,
    drop_optimizer: bool = False,
    clear_devices: bool = False,
    overwrite: bool = False,
    durable: bool = True,
    compression: Compression = None,
    custom_objects: Mapping[str, Any] | None = None,
    storage_options: StorageOptions | None = None,
    progress: ProgressCallback | None = None,
    dask: str | None = None,
) -> SaveReport:
    """Convert a stored model or checkpoint, as ``savedflow.convert`` does.

    ``dask`` is the address of a Dask scheduler, whose workers then copy the variables.
    """
    place = Location.of(destination, storage_options)
    snapshot = saving.open_snapshot(
        source if isinstance(source, Snapshot) else Location.of(source, storage_options),
        template=template and Location.of(template, storage_options),
        matching=matching,
        gates=gates,
        drop_optimizer=drop_optimizer,
        clear_devices=clear_devices,
        custom_objects=custom_objects,
    )
    if is_keras_file(place):
        return saving.write_keras_file(
            snapshot, place, overwrite=overwrite, durable=durable, custom_objects=custom_objects
        )
    plan = saving.plan(
        snapshot,
        place,
        layout=layout,
        overwrite=overwrite,
        durable=durable,
        compression=compression,
        progress=progress,
    )
    return write(plan, dask)


def write(plan: Plan, dask: str | None = None) -> SaveReport:
    with abandoning_on_failure(plan):
        return saving.commit(plan, write_batches(plan, dask))
