"""Opening the source of a conversion, which has the answers as its one gate."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from savedflow.releases.contents import Contents
from savedflow.releases.gates.answers import AnswersGate
from savedflow.releases.gates.expectations import Expectation, expectation
from savedflow.releases.gates.graphs import graph_gates
from savedflow.releases.options import Gates
from savedflow.serializer.arguments import checking_options
from savedflow.serializer.errors import (
    InvalidArgumentError,
    MismatchError,
)
from savedflow.serializer.options import Matching
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.storage.location import LocationLike
from savedflow.steps.converting import open_snapshot, recognize


@checking_options
def open_checked(
    source: LocationLike | Snapshot,
    *,
    template: LocationLike | None = None,
    matching: Matching | None = None,
    drop_optimizer: bool = False,
    clear_devices: bool = False,
    custom_objects: Mapping[str, Any] | None = None,
    gates: Gates | None = None,
    made_from: LocationLike | None = None,
) -> Snapshot:
    """The stored model, a checkpoint's values in ``template``, or a Keras file's model traced.

    A model that is made here must give the answers that were recorded for its source.
    """
    gates = gates or Gates()
    if gates.needs_a_version:
        raise InvalidArgumentError(
            "A conversion runs only the answers gate. For examples and checks, use `publish`."
        )
    if made_from is not None:
        source, matching = recognize(source, made_from, template, matching).snapshot(), None
    snapshot = open_snapshot(
        source,
        template=template,
        matching=matching,
        drop_optimizer=drop_optimizer,
        clear_devices=clear_devices,
        custom_objects=custom_objects,
        may_guess=not gates.waives_answers,
    )
    if not (snapshot.match or snapshot.kind == "live" or gates.answers):
        return snapshot  # a copy, whose answers run when it is published
    contents = Contents(snapshot)
    verdict = expectation(contents, gates)
    if isinstance(verdict, Expectation):
        load = functools.partial(contents.load, gates.runtime)
        verdict = AnswersGate(verdict, snapshot, graph_gates(contents), gates).judge(load)
    if verdict is None:
        return snapshot
    if verdict.status == "failed":
        refusal = f"{snapshot.origin} was refused, and nothing was written. {verdict.result.detail}"
        if not (snapshot.match and snapshot.match.guessed):  # no waiver lets a guess pass
            refusal += "\nTo convert it all the same, waive the gate (--waive answers)."
        raise MismatchError(refusal)
    doubt = [verdict.result.detail] if verdict.result.detail else []
    return replace(snapshot, answers=verdict.status).warned(*doubt, *verdict.warnings)
