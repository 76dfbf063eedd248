"""The steps of a conversion that a save does not have."""

import dataclasses
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from savedflow.serializer.errors import DestinationExistsError, InvalidArgumentError, MismatchError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.model_formats import is_onnx
from savedflow.serializer.match_report import MatchReport
from savedflow.serializer.options import Matching, RestoreOptions
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.sources import open_source, require_model, require_saved_model
from savedflow.serializer.sources.answers import made_from, with_answers
from savedflow.serializer.sources.checkpoints import is_adapter, is_keras_model_file
from savedflow.serializer.storage.files import hash_bytes
from savedflow.serializer.storage.location import Location, LocationLike
from savedflow.serializer.storage.replacing import replace_file
from savedflow.serializer.write.commits import SaveReport
from savedflow.steps.loading import fetch, trace_keras_file

if TYPE_CHECKING:
    from savedflow.transforms.matching.filling import Match
    from savedflow.transforms.onnx_filling.filling import OnnxMatch
    from savedflow.transforms.onnx_filling.recognizing import Recognition


def open_snapshot(
    source: LocationLike | Snapshot,
    *,
    template: LocationLike | None = None,
    matching: Matching | None = None,
    drop_optimizer: bool = False,
    clear_devices: bool = False,
    custom_objects: Mapping[str, Any] | None = None,
    may_guess: bool = True,
) -> Snapshot:
    """The stored model, a checkpoint's values in ``template``, or a Keras file's model traced.

    ``source`` may be a snapshot that is already open. Repairs come last. If the source has
    answers and ``may_guess``, the caller must run them, since a pairing may be a guess.
    """
    if template is not None:
        stored, form, match = _match(source, template, matching, may_guess)
        snapshot = dataclasses.replace(made_from(stored, match.snapshot()), template=form)
    elif matching not in (None, Matching()):
        raise InvalidArgumentError("Options for matching need a `template` (--template) to fill.")
    else:
        snapshot = _opened(source)
        if is_keras_model_file(snapshot):
            snapshot = trace_keras_file(snapshot, custom_objects)
        else:
            require_model(snapshot)
    if drop_optimizer or clear_devices:
        from savedflow.transforms import repairs

        snapshot = repairs.without_optimizer(snapshot) if drop_optimizer else snapshot
        snapshot = repairs.without_devices(snapshot) if clear_devices else snapshot
    return snapshot


def match_checkpoint(
    source: LocationLike | Snapshot, template: LocationLike, *, matching: Matching | None = None
) -> MatchReport:
    """How the checkpoint would go into the template. A mismatch is reported, not raised."""
    return _match(source, template, matching, True)[2].report


def _opened(source: LocationLike | Snapshot) -> Snapshot:
    if isinstance(source, Snapshot):
        return with_answers(source)
    return with_answers(open_source(place := Location.of(source)), place)


def _match(
    source: LocationLike | Snapshot,
    template: LocationLike,
    matching: Matching | None,
    may_guess: bool,
) -> "tuple[Snapshot, Snapshot, Match | OnnxMatch]":
    """The source with its answers, the template, and how the one goes into the other."""
    from savedflow.transforms.matching import sides  # slow to import, and often unused
    from savedflow.transforms.vocabularies.checkpoints import match_checkpoint

    stored, ours = _opened(source), sides.open_template(Location.of(template))
    matching = matching or Matching()

    def match(given: Snapshot, how: Matching) -> "Match | OnnxMatch":
        guess = may_guess and names.ANSWERS in given.files
        if isinstance(ours, sides.Side):
            return match_checkpoint(sides.Side(given), ours, how, guess=guess)
        from savedflow.transforms.onnx_filling.filling import OnnxMatch

        return OnnxMatch(sides.Values(given), ours, how, guess=guess)

    if matching.adapter is not None and isinstance(ours, sides.Side):
        raise InvalidArgumentError("A LoRA adapter (--adapter) needs an ONNX template.")
    if matching.vocabularies == "checkpoint" and not isinstance(ours, sides.Side):
        raise InvalidArgumentError("--vocabularies checkpoint needs a SavedModel as the template.")
    if is_adapter(stored):
        raise MismatchError(
            f"{stored.origin} is a LoRA adapter, which holds only changes. Give the checkpoint "
            "that it was trained on as the source, and the adapter, or its folder, as --adapter."
        )
    if matching.adapter is not None:
        from savedflow.transforms.lora.merging import with_adapter

        adapter = _opened(matching.adapter)
        stored, matching = with_adapter(
            stored, adapter, ours.snapshot, matching, lambda *given: match(*given).report
        )
    return stored, ours.snapshot, match(stored, matching)


def recognize(
    source: LocationLike | Snapshot,
    checkpoint: LocationLike,
    template: LocationLike | None,
    matching: Matching | None,
) -> "Recognition":
    """How the ONNX model ``source`` was made from the checkpoint."""
    model = _opened(source)
    if template is not None or not is_onnx(model):
        raise InvalidArgumentError(
            "`made_from` (--made-from) makes a template of an ONNX model. Give that model as the "
            "source, and no `template`."
        )
    from savedflow.transforms.matching.sides import Values
    from savedflow.transforms.onnx_filling.recognizing import Recognition

    stored = open_source(Location.of(checkpoint))
    return Recognition(Values(stored), Values(model), matching or Matching())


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
    require_saved_model(snapshot, "A .keras file")
    from savedflow.frameworks.keras_loading import keras_file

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
    else:
        replace_file(destination, lambda place: place.write(data, durable=durable))
    digest, seconds = hash_bytes(data).hex(), round(time.time() - started, 3)
    tensors = len(snapshot.tensors)
    return SaveReport(
        snapshot.origin,
        str(destination),
        "keras",
        digest,
        tensors,
        1,
        len(data),
        seconds,
        snapshot.match,
        snapshot.answers,
        snapshot.warnings,
    )
