"""A SavedModel on its way to a base that holds ONNX."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from savedflow.releases.contents import Contents
from savedflow.releases.gates.answers import AnswersGate
from savedflow.releases.gates.expectations import Expectation, Verdict
from savedflow.releases.gates.static import STATIC_GATES, StaticGates
from savedflow.releases.options import Gates
from savedflow.releases.outcomes import PublishReport, gate_result, raise_if_failed
from savedflow.releases.translating import translate_model
from savedflow.serializer.formats.serving.examples import Example
from savedflow.serializer.snapshot import Snapshot


def translate_version(
    contents: Contents,
    signature: str | None,
    examples: Sequence[Example],
    answers: Expectation | Verdict | None,
    gates: Gates,
    draft: PublishReport,
) -> tuple[Snapshot, list[Example]]:
    """The ONNX model, which has yet to pass the gates, and the examples as they call it."""
    _judge_source(contents, answers, gates, draft)
    made = translate_model(
        contents.snapshot, signature=signature, examples=examples, tolerance=gates.answers_tolerance
    )
    own = made.translation.signature if made.translation else None
    return made, [replace(x, signature=None) if x.signature == own else x for x in examples]


def _judge_source(
    contents: Contents, answers: Expectation | Verdict | None, gates: Gates, draft: PublishReport
) -> None:
    """A translation would hide an empty table or an unconfirmed guess, and blame itself for NaN."""
    static = StaticGates(contents)
    results = tuple(
        gate_result(name, [*find()], gates.waive)
        for name, find in static.gates().items()
        if not STATIC_GATES[name].only_warns
    )
    raise_if_failed(replace(draft, gates=results))
    if isinstance(answers, Expectation):
        load = functools.partial(contents.load, gates.runtime)
        verdict = AnswersGate(answers, contents.snapshot, static, gates).judge(load)
        raise_if_failed(replace(draft, gates=(*results, verdict.result), answers=verdict.status))
