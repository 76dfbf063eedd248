"""Taking a roll-out's steps. Each adds one record, and only if the log still calls for that step.

So a step may be repeated, raced or answered late, and a run may stop between any two.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from savedflow.releases import labels
from savedflow.releases.causes import Cause
from savedflow.releases.gates.running import GateRunner, Live
from savedflow.releases.log import Run, View, look, read_entry, read_state
from savedflow.releases.options import Gates
from savedflow.releases.outcomes import PublishReport, RefusedError, storable
from savedflow.releases.request import PromoteRequest
from savedflow.releases.rollouts.promoting import Promotion
from savedflow.releases.rollouts.returning import trail_back
from savedflow.releases.rollouts.stages import Rollout, StageStep, next_step
from savedflow.serializer.errors import CorruptModelError
from savedflow.serializer.formats.records.bases import GateResult, LoggedChange, State
from savedflow.serializer.sources import open_source


@dataclass(frozen=True)
class Answer:
    """A person's, to an ``ask`` step."""

    approved: bool
    cause: Cause


def take_step(rollout: Rollout, step: StageStep, actor: str, answer: Answer | None = None) -> bool:
    """Take the roll-out's next step, unless the log has moved on."""
    taking = _Taking(rollout, step, actor)
    if answer:
        return taking.note("approve" if answer.approved else "reject", answer.cause)
    actions = {
        "hold": taking.hold,
        "promote": taking.promote,
        "check": taking.check,
        "return": taking.return_label,
        "release": taking.release,
    }
    try:
        return actions[step.action]()
    except RefusedError as error:
        return taking.fail(error.report.gates)
    except CorruptModelError as error:
        return taking.note("fail", Cause(actor, str(error)))


@dataclass(frozen=True, repr=False)
class _Taking:
    rollout: Rollout
    step: StageStep
    actor: str

    def hold(self) -> bool:
        def decide(view: View) -> State:
            holds = {**view.state.holds, self.rollout.name: self.step.version}
            return replace(view.state, holds=holds, change=LoggedChange(self.step.version))

        return self._record("hold", decide, self._run(self.step.reason))

    def release(self) -> bool:
        def decide(view: View) -> State:
            holds = {name: n for name, n in view.state.holds.items() if name != self.rollout.name}
            return replace(view.state, holds=holds, change=LoggedChange(self.step.version))

        return self._record("release", decide, self._run(self.step.reason))

    def promote(self) -> bool:
        rollout, step = self.rollout, self.step
        request = PromoteRequest(rollout.base, step.version, step.label, gates=rollout.gates)
        run = self._run(f"A stage of the pipeline {rollout.name}.")
        return self._record("promote", Promotion(request, run, step.version).decide, run)

    def return_label(self) -> bool:
        def decide(view: View) -> State:
            return labels.moved(view.state, self.step.label, trail_back(view, self.step.label))

        return self._record("return", decide, self._run(self.step.reason))

    def check(self) -> bool:
        """The version keeps what the checks measure, as ``LABEL.NAME``, for whoever approves it."""
        view, version, label = look(self.rollout.base), self.step.version, self.step.label
        if next_step(self.rollout, view) != self.step or not (kept := view.state.find(version)):
            return False
        (stage,) = (stage for stage in self.rollout.stages if stage.label == label)
        gates = Gates(runtime=self.rollout.gates.runtime, checks=stage.checks)
        folder, made = view.versions[version], read_entry(view.base, kept.record).provenance
        draft = PublishReport("unchanged", str(view.base), str(folder), version=version)
        draft = replace(draft, step=made.step if made else None, metrics=kept.metrics)
        runner = GateRunner(folder, open_source(folder), gates, (), None, draft)
        earlier = trail_back(view, label)
        results = runner.rerun(Live.of(view, earlier[-1], gates) if earlier else None)
        if any(result.status == "failed" for result in results):
            return self.fail(results)
        measured = {storable(f"{label}.{name}"): value for name, value in runner.measured.items()}
        passed = f"Passed: {', '.join(result.name for result in results)}."
        return self.note("pass", Cause(self.actor, passed), measured)

    def fail(self, results: tuple[GateResult, ...]) -> bool:
        failed = (f"{gate.name}: {gate.detail}" for gate in results if gate.status == "failed")
        return self.note("fail", Cause(self.actor, " ".join(failed)))

    def note(self, action: str, cause: Cause, metrics: Mapping[str, float] | None = None) -> bool:
        version = self.step.version

        def decide(view: View) -> State:
            kept = tuple(
                replace(k, metrics={**k.metrics, **(metrics or {})}) if k.number == version else k
                for k in view.state.kept
            )
            return replace(view.state, kept=kept, change=LoggedChange(version, self.step.label))

        return self._record(action, decide, replace(self._run(), cause=cause))

    def _run(self, reason: str = "") -> Run:
        base = self.rollout.base
        return Run(base, self.rollout.durable, read_state(base), Cause(self.actor, reason))

    def _record(self, action: str, decide: Callable[[View], State | None], run: Run) -> bool:
        def if_still_next(view: View) -> State | None:
            return decide(view) if next_step(self.rollout, view) == self.step else None

        return run.amend(action, if_still_next) is not None
