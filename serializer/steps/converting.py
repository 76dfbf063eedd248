"""The steps of a conversion that a save does not have."""

import dataclasses
import secrets
import time
from collections.abc import Mapping
from typing import Any

from savedflow.serializer.errors import DestinationExistsError, NotFoundError
from savedflow.serializer.formats.sources import open_source, require_model
from savedflow.serializer.formats.sources.checkpoints import open_weight_file
from savedflow.serializer.options import Matching, RestoreOptions
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.steps.committing import SaveReport, check_sources
from savedflow.serializer.steps.loading import fetch
from savedflow.serializer.steps.sources import trace_functions
from savedflow.serializer.storage.files import File, hash_bytes
from savedflow.serializer.storage.location import Location, LocationLike


def open_snapshot(
    source: LocationLike,
    *,
    template: LocationLike | None = None,
    matching: Matching | None = None,
    drop_optimizer: bool = False,
    clear_devices: bool = False,
    custom_objects: Mapping[str, Any] | None = None,
) -> Snapshot:
    """The stored model, a checkpoint's values in ``template``, or a Keras file's model traced."""
    snapshot = open_source(Location.of(source))
    if snapshot.kind == "weights" and open_weight_file(snapshot.sources[0].location)[1].config:
        return _trace_keras_file(snapshot, custom_objects)
    require_model(snapshot)
    return snapshot


def _trace_keras_file(stored: Snapshot, custom_objects: Mapping[str, Any] | None) -> Snapshot:
    from savedflow.serializer.frameworks.revival import open_keras_file

    def sibling(name: str) -> File:
        for file in stored.sources:
            if file.location.name == name:
                return file
        raise NotFoundError(f"{stored.origin} has no {name!r} beside it.")

    model = open_keras_file(stored.sources[0], sibling, custom_objects)
    check_sources(stored)
    return dataclasses.replace(trace_functions(model), origin=stored.origin)


def is_keras_file(destination: Location) -> bool:
    return destination.name.endswith(".keras")


def write_keras_file(
    snapshot: Snapshot,
    destination: Location,
    *,
    overwrite: bool = False,
    durable: bool = True,
    custom_objects: Mapping[str, Any] | None = None,
) -> SaveReport:
    """Revive the model in Keras 3 and write its one file, which appears whole or not at all."""
    from savedflow.serializer.frameworks.revival import keras_file

    started = time.time()
    refusal = DestinationExistsError(
        f"{destination} already exists. Choose another destination, or, if it is a file, "
        "replace it with overwrite=True (--overwrite)."
    )
    if (stat := destination.stat()) and (stat.is_dir or not overwrite):
        raise refusal
    options = RestoreOptions("keras", custom_objects=custom_objects)
    data = keras_file(fetch(snapshot, options), options)
    if not stat:
        if not destination.create(data, durable=durable) and destination.read() != data:
            raise refusal
    elif destination.is_local:
        draft = destination.parent / f".savedflow-{secrets.token_hex(12)}.keras"
        try:
            draft.write(data, durable=durable)
            if not draft.rename_to(destination):
                destination.write(data, durable=durable)
        finally:
            draft.remove()
    else:
        destination.write(data)
    digest, seconds = hash_bytes(data).hex(), round(time.time() - started, 3)
    tensors = len(snapshot.tensors)
    return SaveReport(
        snapshot.origin, str(destination), "keras", digest, tensors, 1, len(data), seconds
    )
