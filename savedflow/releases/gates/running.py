"""Running every gate once, and those that compare with the live version once for each."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from savedflow.releases.contents import Contents
from savedflow.releases.gates import compatibility, examples
from savedflow.releases.gates.answers import AnswersGate, discreetly
from savedflow.releases.gates.custom import Candidate, Version, run_check
from savedflow.releases.gates.expectations import Expectation, Verdict
from savedflow.releases.gates.graphs import GraphGates, graph_gates
from savedflow.releases.gates.static import STATIC_GATES
from savedflow.releases.log import View
from savedflow.releases.options import Check, Gates
from savedflow.releases.outcomes import PublishReport, gate_result
from savedflow.serializer.errors import SavedflowError, TransientStorageError
from savedflow.serializer.formats.records.bases import GateResult
from savedflow.serializer.formats.serving.examples import Example
from savedflow.serializer.garbage import collect_if_worthwhile
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.sources import open_source
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.secrets import redact
from savedflow.transforms.matching.resizing import losses, resized

_Gates: TypeAlias = dict[str, Callable[[], Iterable[str]]]


class Live:
    """The live version. It is opened inside a gate, so that its damage fails only that gate."""

    def __init__(self, folder: Location, metrics: Mapping[str, float], gates: Gates) -> None:
        self.folder, self._metrics, self._runtime = folder, metrics, gates.runtime

    @classmethod
    def of(cls, view: View, number: int, gates: Gates) -> "Live":
        kept = view.state.find(number)
        return cls(view.versions[number], kept.metrics if kept else {}, gates)

    @functools.cached_property
    def contents(self) -> Contents:
        return Contents(open_source(self.folder))

    @functools.cached_property
    def version(self) -> Version:
        return Version(self.folder, self.contents, self._runtime, self._metrics)


class GateRunner:
    """Runs on ``folder``, which holds ``source``. ``verdict`` is that of the answers, if any."""

    def __init__(
        self,
        folder: Location,
        source: Snapshot,
        gates: Gates,
        requests: Sequence[Example],
        answers: Expectation | Verdict | None,
        draft: PublishReport,
        not_finite: Mapping[str, int] | None = None,
    ) -> None:
        collect_if_worthwhile()  # the model that tried the warmup requests
        self.contents = Contents(open_source(folder), not_finite=not_finite)
        self._metrics = dict(draft.metrics)
        self._staged = Version(folder, self.contents, gates.runtime, self._metrics)
        self._source, self._gates, self._draft = source, gates, draft
        self.measured: dict[str, float] = {}  # by the checks
        self._given, self._answers = requests, answers
        self._live: Live | None = None
        self._results: dict[str, GateResult] = {}
        self._comparisons = {"compatibility", "tolerance"}
        self._outputs: dict[int, examples.Outputs] = {}

    def results(self, live: Live | None) -> tuple[GateResult, ...]:
        found = self._run(self._static.gates()) + self.against(live)
        has_run = self._outputs or (self.verdict and self.verdict.outputs)
        return found if has_run else found + self._run(self._static.unless_run())

    def against(self, live: Live | None) -> tuple[GateResult, ...]:
        """The comparisons, and the gates that the caller brings."""
        if live is not self._live:
            self._live = live
            self._results = {n: r for n, r in self._results.items() if n not in self._comparisons}
        comparing: _Gates = {}
        if live:
            comparing["compatibility"] = functools.partial(self._compatibility, live)
        found = (*self._run(comparing), *self._running())
        if live and self._gates.tolerance is not None and self._requests:
            drift = functools.partial(self._drift, live, self._gates.tolerance)
            found += self._run({"tolerance": drift})
        return found + self._checks()

    def rerun(self, before: Live | None) -> tuple[GateResult, ...]:
        """For a version that has its number: only the gates that the caller brings."""
        self._live = before
        return self._running() + self._checks()

    def reported(self, report: PublishReport) -> PublishReport:
        """With what its gates have measured and warned of."""
        warned = [gate.detail for gate in report.gates if gate.status == "warned"]
        warnings = (*report.warnings, *warned, *(self.verdict.warnings if self.verdict else ()))
        warnings += tuple(self._lost_rows(report))
        answers = self.verdict.status if self.verdict else "unchecked"
        return replace(report, metrics=dict(self._metrics), answers=answers, warnings=warnings)

    def _lost_rows(self, report: PublishReport) -> Iterator[str]:
        """Since the live version, unless the match has said the same of the template."""
        tensors, match = self.contents.snapshot.tensors, report.match
        names = {key: key.partition("/.ATTRIBUTES/")[0] for key in tensors}
        names |= {row.key: row.variable for row in match.variables} if match else {}
        with contextlib.suppress(SavedflowError):  # its damage has failed a gate
            before = self._live.contents.snapshot.tensors if self._live else {}
            found = resized(before, tensors, names)
            news = tuple(item for item in found if not match or item not in match.resized)
            yield from losses(news, "the live version")

    @functools.cached_property
    def verdict(self) -> Verdict | None:
        if not isinstance(self._answers, Expectation):
            return self._answers
        gate = AnswersGate(self._answers, self._source, self._static, self._gates)
        return gate.judge(lambda: self._staged.model)

    @functools.cached_property
    def _static(self) -> GraphGates:
        return graph_gates(self.contents)

    @functools.cached_property
    def _requests(self) -> Sequence[Example]:
        """The recorded inputs stand in only once they have run, as an op's error may quote them."""
        if self._given or not (isinstance(self._answers, Expectation) and self.verdict):
            return self._given
        if self.verdict.outputs is None:
            return ()
        self._outputs[0] = self.verdict.outputs
        return [self._answers.example]

    def _running(self) -> tuple[GateResult, ...]:
        """The answers come first, while the model's state is as it was stored."""
        answers = (self.verdict.result,) if self.verdict else ()
        return answers + self._run({"examples": self._examples} if self._requests else {})

    def _checks(self) -> tuple[GateResult, ...]:
        checks = self._gates.named_checks.items()
        return self._run({name: functools.partial(self._check, name, c) for name, c in checks})

    def _run(self, gates: _Gates) -> tuple[GateResult, ...]:
        for name, gate in gates.items():
            if name not in self._results:
                findings = _findings(gate)
                warns = name in STATIC_GATES and STATIC_GATES[name].only_warns
                self._results[name] = gate_result(name, findings, self._gates.waive, warns=warns)
        return tuple(self._results[name] for name in gates)

    def _compatibility(self, live: Live) -> Iterator[str]:
        old, new = live.contents.meta.tags, self.contents.meta.tags
        if set(old) != set(new):
            yield f"The graph has the tags {list(new)} instead of {list(old)}."
        yield from compatibility.breaks(self.contents.signatures, live.contents.signatures)

    def _answer(self, number: int) -> examples.Outputs:
        if number not in self._outputs:
            key, inputs = examples.bind(self._requests[number], self.contents.signatures)
            model = self._staged.model
            self._outputs[number] = examples.call(model, self._gates.runtime, key, inputs)
        return self._outputs[number]

    def _examples(self) -> Iterator[str]:
        if not self._given and self.verdict and self.verdict.status != "waived":
            return  # an infinity that the trainer gave too, as for a masked class, is meant
        for number, example in enumerate(self._requests):
            yield from examples.not_finite(example, self._answer(number))

    def _drift(self, live: Live, tolerance: float) -> Iterator[str]:
        signatures = live.contents.signatures
        for number, example in enumerate(self._requests):
            key = examples.bind(example, self.contents.signatures)[0]
            if key in signatures:  # a new signature has nothing to be compared with
                with contextlib.nullcontext() if self._given else discreetly(example.origin):
                    inputs = examples.bind(example, {key: signatures[key]})[1]
                    old = examples.call(live.version.model, self._gates.runtime, key, inputs)
                yield from examples.drift(example, self._answer(number), old, tolerance)

    def _check(self, name: str, check: Check) -> Iterator[str]:
        def live() -> Version | None:
            self._comparisons.add(name)
            return self._live.version if self._live else None

        candidate = Candidate(self._staged, self._draft.step, live, self._draft.version)
        metrics = run_check(name, check, candidate)
        if metrics is None:
            yield "It returned False."
        self.measured.update(metrics or {})
        self._metrics.update(self.measured)


def _findings(gate: Callable[[], Iterable[str]]) -> list[str]:
    """A gate that cannot run fails. Only a storage's passing trouble is worth another attempt."""
    findings: list[str] = []
    try:
        findings.extend(gate())
    except TransientStorageError:
        raise
    except SavedflowError as error:
        findings.append(str(error))
    except Exception as error:  # from the user's function, or from TensorFlow
        findings.append(redact(f"{type(error).__name__}: {error}".removesuffix(": ")))
    return findings
