"""Running every gate once, and those that compare with the live version once for each."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from savedflow.serializer.errors import SavedflowError, TransientStorageError
from savedflow.serializer.formats.base_records import GateResult
from savedflow.serializer.formats.requests import Request
from savedflow.serializer.formats.sources import open_source
from savedflow.serializer.publishing.contents import Contents
from savedflow.serializer.publishing.gates import compatibility, examples
from savedflow.serializer.publishing.gates.custom import Candidate, Version, run_check
from savedflow.serializer.publishing.gates.static import WARNINGS, StaticGates
from savedflow.serializer.publishing.options import Check, Gates
from savedflow.serializer.publishing.outcomes import gate_result
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.secrets import redact


class Live:
    """The live version. It is opened inside a gate, so that its damage fails only that gate."""

    def __init__(self, folder: Location, metrics: Mapping[str, float], gates: Gates) -> None:
        self.folder, self._metrics, self._runtime = folder, metrics, gates.runtime

    @functools.cached_property
    def contents(self) -> Contents:
        return Contents(open_source(self.folder))

    @functools.cached_property
    def version(self) -> Version:
        return Version(self.folder, self.contents, self._runtime, self._metrics)


class GateRunner:
    """``metrics`` grows by what the user's checks return."""

    def __init__(
        self,
        folder: Location,
        gates: Gates,
        requests: Sequence[Request],
        step: int | None,
        metrics: Mapping[str, float],
    ) -> None:
        self.contents, self.metrics = Contents(open_source(folder)), dict(metrics)
        self._staged = Version(folder, self.contents, gates.runtime, self.metrics)
        self._gates, self._requests, self._step = gates, requests, step
        self._live: Live | None = None
        self._results: dict[str, GateResult] = {}
        self._comparisons = {"compatibility", "tolerance"}
        self._outputs: dict[int, examples.Outputs] = {}

    def results(self, live: Live | None) -> tuple[GateResult, ...]:
        if live is not self._live:
            self._live = live
            self._results = {n: r for n, r in self._results.items() if n not in self._comparisons}
        gates = self._all()
        for name, gate in gates.items():
            if name not in self._results:
                findings = _findings(gate)
                warns = name in WARNINGS
                self._results[name] = gate_result(name, findings, self._gates.waive, warns=warns)
        return tuple(self._results[name] for name in gates)

    def _all(self) -> dict[str, Callable[[], Iterable[str]]]:
        gates = StaticGates(self.contents).all()
        if self._live:
            gates["compatibility"] = functools.partial(self._compatibility, self._live)
        if self._requests:
            gates["examples"] = self._examples
        if self._live and self._gates.tolerance is not None:
            gates["tolerance"] = functools.partial(self._drift, self._live, self._gates.tolerance)
        for name, check in self._gates.named_checks.items():
            gates[name] = functools.partial(self._check, name, check)
        return gates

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
        for number, example in enumerate(self._requests):
            yield from examples.not_finite(example, self._answer(number))

    def _drift(self, live: Live, tolerance: float) -> Iterator[str]:
        signatures = live.contents.signatures
        for number, example in enumerate(self._requests):
            key = examples.bind(example, self.contents.signatures)[0]
            if key in signatures:  # a new signature has nothing to be compared with
                inputs = examples.bind(example, {key: signatures[key]})[1]
                old = examples.call(live.version.model, self._gates.runtime, key, inputs)
                yield from examples.drift(example, self._answer(number), old, tolerance)

    def _check(self, name: str, check: Check) -> Iterator[str]:
        def live() -> Version | None:
            self._comparisons.add(name)
            return self._live.version if self._live else None

        metrics = run_check(name, check, Candidate(self._staged, self._step, live))
        if metrics is None:
            yield "It returned False."
        self.metrics.update(metrics or {})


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
