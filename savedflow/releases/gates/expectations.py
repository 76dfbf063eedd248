"""Recorded answers, fitted to the signature that they call, and what comes of running them."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from savedflow.releases.contents import Contents
from savedflow.releases.gates import examples
from savedflow.releases.options import Gates
from savedflow.releases.outcomes import gate_result
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import (
    InvalidArgumentError,
    SavedflowError,
    StorageError,
)
from savedflow.serializer.formats import names
from savedflow.serializer.formats.answers import Answers, read_answers
from savedflow.serializer.formats.records.bases import GateResult
from savedflow.serializer.formats.serving.examples import Example
from savedflow.serializer.graph.signatures import Signature
from savedflow.serializer.snapshot import AnswersStatus


@dataclass(frozen=True, repr=False)
class Verdict:
    """``outputs`` are the model's, if it ran. ``differs`` says that they are not the trainer's."""

    result: GateResult
    warnings: tuple[str, ...] = ()
    differs: bool = False
    outputs: examples.Outputs | None = None

    @property
    def status(self) -> AnswersStatus:
        return "inconclusive" if self.result.status == "warned" else self.result.status


@dataclass(frozen=True, repr=False)
class Expectation:
    """Answers under the names, and in the types, of the signature ``key``."""

    origin: str
    key: str
    inputs: Mapping[str, Array]
    outputs: Mapping[str, Array]
    unrecorded: tuple[str, ...]
    averaged: Mapping[str, Array]
    precision: str | None

    @property
    def example(self) -> Example:
        return Example(f"The input in {self.origin}", dict(self.inputs), self.key)


def expectation(contents: Contents, gates: Gates) -> Expectation | Verdict | None:
    """The model's answers; a verdict if they are unusable, or absent and required."""
    snapshot = contents.snapshot
    try:
        if file := snapshot.files.get(names.ANSWERS):
            return fitted(file.name, read_answers(file), contents.signatures)
    except StorageError:
        raise
    except SavedflowError as error:
        return Verdict(gate_result(gates.answers_gate, [str(error)], gates.waive))
    if gates.answers != "required" and not (snapshot.match and snapshot.match.vocabularies):
        return None
    lack = (
        f"{snapshot.origin} has no answers, and they are required. Have the trainer write them "
        "with savedflow.record_answers, or give the Keras callback `examples`."
    )
    return Verdict(gate_result(gates.answers_gate, [lack], gates.waive))


def fitted(origin: str, answers: Answers, signatures: Mapping[str, Signature]) -> Expectation:
    key = examples.signature_key(Example(origin, None, answers.signature), signatures)
    signature = signatures[key]
    feeds = signature.feeds
    returned = [part for name, value in signature.outputs.items() for part in value.keywords(name)]
    required = feeds.keys() - signature.defaults
    inputs = {**signature.defaults, **_named(answers, "inputs", answers.inputs, required)}
    outputs = _named(answers, "outputs", answers.outputs, returned)
    averaged = _named(answers, "outputs", answers.averaged, returned)
    if inputs.keys() != feeds.keys() or not outputs.keys() <= {*returned}:
        raise InvalidArgumentError(
            f"{origin} has the inputs {sorted(answers.inputs)} and the outputs "
            f"{sorted(answers.outputs)}, but the signature {key!r} takes {sorted(feeds)} and "
            f"returns {returned}. Record the answers under those names."
        )
    for name, feed in feeds.items():
        given = inputs[name]
        try:
            inputs[name] = feed.spec.convert(given)
        except InvalidArgumentError:
            raise InvalidArgumentError(
                f"{origin} has the input {name!r} as {DType.of(given.dtype)} {list(given.shape)}, "
                f"which does not fit the {feed.spec} that the signature {key!r} takes. Record the "
                "inputs as the server gets them."
            ) from None
    unrecorded = tuple(name for name in returned if name not in outputs)
    return Expectation(origin, key, inputs, outputs, unrecorded, averaged, answers.precision)


def _named(
    answers: Answers, side: str, values: Mapping[str, Array], wanted: Collection[str]
) -> dict[str, Array]:
    """Under the wanted names, if there is only one or the aliases lead to them."""
    if len(values) == len(wanted) == 1:
        return dict(zip(wanted, values.values(), strict=True))
    aliases = zip(*(answers.aliases.get(f"{side}/{name}", ()) for name in values), strict=False)
    namings = [[name.decode(errors="replace") for name in naming] for naming in aliases]
    by_rank = dict(zip(_ranked(wanted), wanted, strict=True))
    renumbered = [[by_rank.get(key, "") for key in _ranked(naming)] for naming in namings]
    fitting = (n for n in (*namings, *renumbered) if sorted(n) == sorted(wanted))
    return dict(zip(next(fitting, values), values.values(), strict=True))


def _ranked(given: Collection[str]) -> list[tuple[str, int]]:
    """Keras numbers ``dense_7`` per process, so only the order of such numbers carries over."""
    split = [(re.sub(r"_[0-9]+$", "", name), len(name), name) for name in given]
    return [(own[0], sum(other[0] == own[0] and other < own for other in split)) for own in split]
