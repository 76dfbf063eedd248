"""The gate that runs a model on the trainer's inputs, and compares with the trainer's outputs.

The inputs may be private, so nothing here quotes one, or an op's message, which might.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from savedflow.engine.runtime.program import NodeError
from savedflow.releases.contents import Contents
from savedflow.releases.gates import closeness, examples
from savedflow.releases.gates.expectations import Expectation, Verdict
from savedflow.releases.gates.graphs import GraphGates
from savedflow.releases.options import Gates
from savedflow.releases.outcomes import gate_result
from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import (
    ConflictError,
    CorruptModelError,
    MismatchError,
    MissingExtraError,
    SavedflowError,
    StorageError,
    UnsupportedError,
    some_quoted,
)
from savedflow.serializer.formats.answers import coarsest
from savedflow.serializer.formats.checkpoints.contents import ROUNDED
from savedflow.serializer.formats.model_formats import is_onnx
from savedflow.serializer.formats.records.bases import GateResult
from savedflow.serializer.match_report import TAKE_VOCABULARIES
from savedflow.serializer.snapshot import Snapshot

_CAUSES = (
    "So this is not the model that was trained. Likely causes: a vocabulary was adapted again, or "
    "the model's code changed, since the template was made (export it again with `savedflow "
    "export`); the checkpoint mixes the files of two saves, or its layers were swapped; or the "
    "answers are not of these weights in inference mode (record them with training=False, and "
    "from the moving averages if those are served; after SwapEMAWeights(swap_on_epoch=True), "
    "leave out --moving-averages)."
)
_ONNX_CAUSES = (
    "So this is not the model that was trained. Likely causes: the template is of other code, has "
    "other values in a buffer that no checkpoint holds, or comes from an exporter that folded its "
    "weights (make one with `savedflow export`); or the answers are not of these weights, or were "
    "recorded without model.eval()."
)


@contextlib.contextmanager
def discreetly(origin: str) -> Iterator[None]:
    """A failure names its node, and leaves out the op's message."""
    try:
        yield
    except (ConflictError, CorruptModelError, MissingExtraError, StorageError, UnsupportedError):
        raise
    except Exception as error:
        where = error.where if isinstance(error, NodeError) else type(error).__name__
        raise MismatchError(
            f"{origin} makes the model fail ({where}). Likely causes: the vocabulary has grown or "
            "the code has changed since the template was made, or the inputs are not in the form "
            "that the server gets."
        ) from None


class AnswersGate:
    """``source`` is the snapshot as it was opened, which knows its template and its match."""

    def __init__(
        self, expected: Expectation, source: Snapshot, graph: GraphGates, gates: Gates
    ) -> None:
        self._expected, self._source, self._graph, self._gates = expected, source, graph, gates
        self._guessed = source.match.guessed if source.match else ()

    def judge(self, load: Callable[[], Any]) -> Verdict:
        try:
            with ThreadPoolExecutor(1, "savedflow-template") as beside:
                is_blind = beside.submit(self._template_agrees)
                model = load()
                outputs = self._call(model)
                verdict = self._fault(model, self._parts(outputs))
            return replace(verdict or self._agreement(is_blind.result()), outputs=outputs)
        except StorageError:
            raise
        except SavedflowError as error:
            return self._verdict([str(error)])

    def _fault(self, model: Any, found: Mapping[str, Array]) -> Verdict | None:
        findings = self._findings(found)
        doubted = findings or self._graph.keeps_state(self._expected.key)
        again = self._parts(self._call(model)) if doubted else {}
        if any(self._difference(again[name], found[name]) for name in again):
            return self._verdict([self._unsteady()])
        if not findings:
            return None
        guess = f"The likeliest values were guessed for {some_quoted(self._guessed)}; try --map."
        causes = [guess, _CAUSES] if self._guessed else [_CAUSES]
        if self._source.template and is_onnx(self._source.template):
            causes = [_ONNX_CAUSES]
        if self._source.match and self._source.match.outdated:
            causes.append(TAKE_VOCABULARIES)
        warnings = self._source.match.warnings if self._source.match else ()
        causes[:0] = [text for text in warnings if text.endswith(ROUNDED)]
        return replace(self._verdict([*findings[:3], *causes]), differs=True)

    def _agreement(self, is_blind: bool) -> Verdict:
        expected, warnings = self._expected, []
        if expected.unrecorded:
            warnings.append(f"No answers were recorded for {some_quoted(expected.unrecorded)}.")
        if self._source.match and (layers := self._source.match.outdated):
            other = (
                f"The answers agree, but the checkpoint has other tokens for {some_quoted(layers)}."
            )
            return self._verdict([other, TAKE_VOCABULARIES])
        if self._guessed and (unseen := self._unconfirmed()):
            return self._verdict([unseen])
        if is_blind:
            blind = (
                f"The template's own weights give the same answers as {expected.origin}, so those "
                "prove nothing. Record inputs whose outputs training has changed."
            )
            if self._guessed:
                return self._verdict(
                    [blind, f"The values for {some_quoted(self._guessed)} are a guess."]
                )
            return Verdict(self._result([blind], warns=True), tuple(warnings))
        if self._guessed:
            warnings.append(
                f"Names left a doubt about {some_quoted(self._guessed)}. The likeliest values were "
                "taken, and the answers confirm them."
            )
        return Verdict(self._result([]), tuple(warnings))

    def _unconfirmed(self) -> str | None:
        """Answers confirm a guess only in the part of the model that they run through."""
        expected, match = self._expected, self._source.match
        unread = self._graph.read_only_by_others(expected.key)
        elsewhere = {row.variable for row in match.variables if row.key in unread} if match else ()
        if unseen := [name for name in self._guessed if name in elsewhere]:
            return (
                f"The values for {some_quoted(unseen)} are a guess, and the answers cannot "
                f"confirm it: the signature {expected.key!r} does not read them. Name each value "
                "with --map."
            )
        if expected.unrecorded:
            return (
                f"The values for {some_quoted(self._guessed)} are a guess, and {expected.origin} "
                f"has no answers for {some_quoted(expected.unrecorded)}. Record every output, or "
                "name each value with --map."
            )
        return None

    def _template_agrees(self) -> bool:
        """A template with other tokens is another model, and its tables are dear to load."""
        match = self._source.match
        if self._source.template is None or (match and match.has_new_tokens and not match.guessed):
            return False
        try:
            model = Contents(self._source.template).load(self._gates.runtime)
            made = self._source.translation  # the template has its signature under the old key
            return not self._findings(
                self._parts(self._call(model, made.signature if made else None))
            )
        except StorageError:
            raise
        except SavedflowError:  # its tables may be empty, or its variables of another size
            return False

    def _call(self, model: Any, key: str | None = None) -> examples.Outputs:
        expected = self._expected
        with discreetly(expected.example.origin):
            return examples.call(model, self._gates.runtime, key or expected.key, expected.inputs)

    def _parts(self, found: examples.Outputs) -> dict[str, Array]:
        outputs = self._graph.signatures[self._expected.key].outputs
        return {
            keyword: part
            for name, parts in found.items()
            for keyword, part in zip(outputs[name].keywords(name), parts, strict=True)
        }

    def _findings(self, found: Mapping[str, Array]) -> list[str]:
        """None if it is the trainer's model, with either its weights or their moving averages."""
        averaged = self._expected.averaged
        if averaged and not any(self._differences(found, averaged)):
            return []
        return list(self._differences(found, self._expected.outputs))

    def _differences(
        self, found: Mapping[str, Array], outputs: Mapping[str, Array]
    ) -> Iterator[str]:
        for name, recorded in outputs.items():
            if recorded.dtype.kind in "fc" and np.isnan(recorded).any():
                yield f"The trainer's own output {name!r} holds NaN, so training has diverged."
            elif how := self._difference(found[name], recorded):
                yield f"The output {name!r} is not as in {self._expected.origin}: {how}."

    def _difference(self, found: Array, recorded: Array) -> str | None:
        if found.squeeze().shape == recorded.squeeze().shape:
            found = found.reshape(recorded.shape)
        used = (self._expected.precision, recorded.dtype.name, self._graph.narrowest_float)
        return closeness.disagreement(
            found, recorded, coarsest(used), self._gates.answers_tolerance
        )

    def _unsteady(self) -> str:
        return (
            "The model is random or keeps state: two calls with the same inputs gave different "
            "outputs, so it cannot be compared with the trainer's. Export it in inference mode "
            f"or, if that is meant, waive the gate (--waive {self._gates.answers_gate})."
        )

    def _verdict(self, findings: list[str]) -> Verdict:
        return Verdict(self._result(findings))

    def _result(self, findings: list[str], *, warns: bool = False) -> GateResult:
        return gate_result(self._gates.answers_gate, findings, self._gates.waive, warns=warns)
