"""The steps of a conversion that a save does not have."""

import dataclasses
import secrets
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from savedflow.serializer.arguments import check_flags, check_mappings, wrong_type
from savedflow.serializer.errors import DestinationExistsError, InvalidArgumentError, StorageError
from savedflow.serializer.formats.sources import open_source, require_model
from savedflow.serializer.formats.sources.checkpoints import siblings, weight_file
from savedflow.serializer.match_report import MatchReport
from savedflow.serializer.options import Matching, RestoreOptions
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.steps.committing import SaveReport, check_sources
from savedflow.serializer.steps.loading import fetch
from savedflow.serializer.steps.sources import trace_functions
from savedflow.serializer.storage.files import hash_bytes
from savedflow.serializer.storage.location import Location, LocationLike

if TYPE_CHECKING:
    from savedflow.serializer.matching.filling import Match


def open_snapshot(
    source: LocationLike | Snapshot,
    *,
    template: LocationLike | None = None,
    matching: Matching | None = None,
    drop_optimizer: bool = False,
    clear_devices: bool = False,
    custom_objects: Mapping[str, Any] | None = None,
) -> Snapshot:
    """The stored model, a checkpoint's values in ``template``, or a Keras file's model traced.

    ``source`` may be a snapshot that is already open. Repairs come last.
    """
    check_flags(drop_optimizer=drop_optimizer, clear_devices=clear_devices)
    check_mappings(custom_objects=custom_objects)
    if not isinstance(matching, Matching | None):
        raise wrong_type("matching", matching, "a savedflow.Matching")
    if template is not None:
        snapshot = _match(source, template, matching).snapshot()
    elif matching not in (None, Matching()):
        raise InvalidArgumentError("Options for matching need a `template` (--template) to fill.")
    else:
        snapshot = source if isinstance(source, Snapshot) else open_source(Location.of(source))
        if snapshot.kind == "weights" and weight_file(snapshot).config:
            snapshot = _trace_keras_file(snapshot, custom_objects)
        else:
            require_model(snapshot)
    if drop_optimizer or clear_devices:
        from savedflow.serializer.matching import repairs

        snapshot = repairs.without_optimizer(snapshot) if drop_optimizer else snapshot
        snapshot = repairs.without_devices(snapshot) if clear_devices else snapshot
    return snapshot


def match_checkpoint(
    source: LocationLike | Snapshot, template: LocationLike, *, matching: Matching | None = None
) -> MatchReport:
    """How the checkpoint would go into the template. A mismatch is reported, not raised."""
    return _match(source, template, matching).report


def _match(
    source: LocationLike | Snapshot, template: LocationLike, matching: Matching | None
) -> "Match":
    from savedflow.serializer.matching import filling, sides  # slow to import, and often unused

    stored = sides.open_side(source if isinstance(source, Snapshot) else Location.of(source))
    return filling.Match(stored, sides.open_template(Location.of(template)), matching or Matching())


def _trace_keras_file(stored: Snapshot, custom_objects: Mapping[str, Any] | None) -> Snapshot:
    from savedflow.serializer.frameworks.keras_loading import open_keras_file

    model = open_keras_file(stored.sources[0], siblings(stored), custom_objects)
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
    from savedflow.serializer.frameworks.keras_loading import keras_file

    check_flags(overwrite=overwrite, durable=durable)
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
        _replace_on_disk(destination, data, durable)
    else:
        destination.write(data)
    digest, seconds = hash_bytes(data).hex(), round(time.time() - started, 3)
    tensors = len(snapshot.tensors)
    return SaveReport(
        snapshot.origin, str(destination), "keras", digest, tensors, 1, len(data), seconds
    )


def _replace_on_disk(destination: Location, data: bytes, durable: bool) -> None:
    draft = destination.parent / f".savedflow-{secrets.token_hex(12)}.keras"
    try:
        draft.write(data, durable=durable)
        if draft.rename_to(destination):
            return
    except BaseException:
        draft.remove()
        raise
    try:
        destination.write(data, durable=durable)  # a mounted bucket, which cannot rename
    except StorageError as error:
        raise type(error)(f"{error} The new model is whole in {draft}.") from error
    draft.remove()
