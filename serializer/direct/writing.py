"""Saving and converting."""

from collections.abc import Mapping
from typing import Any

from savedflow.serializer.direct.running import fan_out, run
from savedflow.serializer.options import Compression, Matching
from savedflow.serializer.publishing.gates.answers import open_checked
from savedflow.serializer.publishing.options import Gates
from savedflow.serializer.snapshot import Layout, Snapshot
from savedflow.serializer.steps import committing, converting, planning, sources, writing
from savedflow.serializer.steps.committing import SaveReport
from savedflow.serializer.steps.planning import Plan
from savedflow.serializer.steps.progress import ProgressCallback
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions


def save(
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
    """Save a ``savedflow.Module``, a ``tf.Module``, or a Keras 3 or tf-keras model.

    Args:
        signatures: A traced function, or a dict of them by name.
        layout: ``"zarr"`` is the archive; ``"savedmodel"`` is what TensorFlow and TF Serving load.
        overwrite: Replace a model at the destination. No other folder is ever replaced.
        include_optimizer: Keep a Keras model's optimizer state and compile settings.
        save_traces: Keep each Keras layer's traced call beside its config.
        durable: On a disk, sync all data before the commit.
        compression: ``"zstd"`` compresses an archive's chunks.
        options: TensorFlow's ``SaveOptions``.
        progress: Called with the bytes done and the total.
    """
    place = Location.of(destination, storage_options)
    snapshot = run(
        sources.trace_functions,
        model,
        signatures=signatures,
        include_optimizer=include_optimizer,
        save_traces=save_traces,
        options=options,
    )
    plan = run(
        planning.plan,
        snapshot,
        place,
        layout=layout,
        overwrite=overwrite,
        durable=durable,
        compression=compression,
        progress=progress,
    )
    return write(plan)


def convert(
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
) -> SaveReport:
    """Copy a stored model into either layout, or into a ``.keras`` file.

    With ``template``, an earlier export, the source is a checkpoint whose values go into it;
    ``matching`` adjusts how. ``drop_optimizer`` leaves out optimizer state, and ``clear_devices``
    the devices that ops are pinned to.
    Recorded answers are checked first, and ``gates`` can require or waive them.
    ``custom_objects`` gives the classes for a Keras file. Other arguments are as for ``save``.
    """
    place = Location.of(destination, storage_options)
    snapshot = run(
        open_checked,
        source if isinstance(source, Snapshot) else Location.of(source, storage_options),
        template=template and Location.of(template, storage_options),
        matching=matching,
        gates=gates,
        drop_optimizer=drop_optimizer,
        clear_devices=clear_devices,
        custom_objects=custom_objects,
    )
    if converting.is_keras_file(place):
        return run(
            converting.write_keras_file,
            snapshot,
            place,
            overwrite=overwrite,
            durable=durable,
            custom_objects=custom_objects,
        )
    plan = run(
        planning.plan,
        snapshot,
        place,
        layout=layout,
        overwrite=overwrite,
        durable=durable,
        compression=compression,
        progress=progress,
    )
    return write(plan)


def write(plan: Plan) -> SaveReport:
    with committing.abandoning_on_failure(plan):
        files = [(writing.copy_assets, plan), (writing.write_metadata, plan)]
        variables = [(writing.write_variables, batch) for batch in plan.batches]
        receipts = fan_out([*files, *variables], plan.progress)
        return run(committing.commit, plan, receipts)
