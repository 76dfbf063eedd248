"""Moving a label to a version, once that has passed the gates against the one that it leaves."""

from dataclasses import replace

from savedflow.releases import labels
from savedflow.releases.contents import Contents
from savedflow.releases.gates.examples import read_examples
from savedflow.releases.gates.expectations import Expectation, expectation
from savedflow.releases.gates.running import GateRunner, Live
from savedflow.releases.log import Run, View, look, read_entry
from savedflow.releases.outcomes import (
    PromotionReport,
    PublishReport,
    RefusedError,
    describe_failure,
    gate_result,
)
from savedflow.releases.publication.preparing import Publication
from savedflow.releases.request import PromoteRequest
from savedflow.releases.retention import no_such_version
from savedflow.reports.verification import verify
from savedflow.serializer.errors import ConflictError, InvalidArgumentError
from savedflow.serializer.formats.records.bases import GateResult, State
from savedflow.serializer.sources import open_source


class Promotion:
    """One move of a label. Whenever a rival moves it first, the version is compared again.

    Args:
        forwards_only: Skip the move unless the version is above all that the label has been on.
        published: The report of a publication whose gates have just passed this version.
    """

    def __init__(
        self,
        request: PromoteRequest,
        run: Run,
        version: int,
        forwards_only: bool = False,
        published: PublishReport | None = None,
    ) -> None:
        self.request, self.run, self.version = request, run, version
        self._forwards_only, self._published = forwards_only, published
        self._gates: GateRunner | None = None
        self.report = self._draft = PromotionReport(
            "promoted", str(request.base), request.label, version
        )

    def __repr__(self) -> str:
        return f"version {self.version} to {self.request.label}"

    def decide(self, view: View) -> State | None:
        label, version = view.state.label(self.request.label), self.version
        labels.check_spelling(view, label.name)
        subject = f"The label {label.name} of {view.base}"
        self.report = report = replace(self._draft, previous=label.version)
        if self._forwards_only and label.version != version and version <= label.highest:
            why = "was taken off" if label.version != label.highest else "is on"
            reason = (
                f"{subject} was not moved to version {version}, since it {why} version "
                f"{label.highest}. To move it all the same, use `savedflow promote`."
            )
            self.report = replace(report, outcome="skipped", reason=reason)
            return None
        if not view.is_whole(version):
            raise no_such_version(view, version)
        if label.version == version:
            reason = f"{subject} is already on version {version}."
            self.report = replace(report, outcome="unchanged", reason=reason)
            return None
        if not (self._published and label.version in (None, self._published.previous)):
            report = self._judged(view, report)
        left = "It was on none." if label.version is None else f"It has left {label.version}."
        self.report = replace(report, reason=f"{subject} is on version {version}. {left}")
        trail = (*(number for number in label.trail if number != version), version)
        return labels.moved(view.state, label.name, trail)

    def _judged(self, view: View, report: PromotionReport) -> PromotionReport:
        """Raises if the version is damaged, or fails a gate."""
        draft, chosen = self._as_published(view, report), self.request.gates
        self._gates = runner = self._gates or self._runner(view, draft)
        left = report.previous
        live = Live.of(view, left, chosen) if left is not None and left in view.versions else None
        gates = (*self._late_answers(view), *runner.against(live))
        judged = runner.reported(replace(draft, gates=gates))
        if failed := [gate for gate in gates if gate.status == "failed"]:
            lines = [
                f"Version {self.version} of {view.base} was refused the label {report.label}, "
                f"which stays on {'no version' if left is None else f'version {left}'}.",
                *map(describe_failure, failed),
                f"Promote another version, or waive the gate (--waive {failed[0].name}).",
            ]
            raise RefusedError(replace(judged, outcome="refused", reason="\n".join(lines)))
        return replace(report, gates=gates, metrics=judged.metrics, warnings=judged.warnings)

    def _as_published(self, view: View, report: PromotionReport) -> PublishReport:
        kept = view.state.find(self.version)
        made = kept and read_entry(view.base, kept.record).provenance
        return PublishReport(
            "unchanged",
            report.base,
            str(view.versions[self.version]),
            step=made.step if made else None,
            version=self.version,
            previous=report.previous,
            metrics=kept.metrics if kept else {},
            label=report.label,
        )

    def _runner(self, view: View, draft: PublishReport) -> GateRunner:
        folder, gates = view.versions[self.version], self.request.gates
        verify(folder)
        snapshot = open_source(folder)
        examples = read_examples(gates.examples, self.request.storage_options)
        needs_inputs = gates.tolerance is not None and not examples
        is_asked = gates.answers or gates.answers_tolerance is not None or needs_inputs
        answers = expectation(Contents(snapshot), gates) if is_asked else None
        if needs_inputs and not isinstance(answers, Expectation):
            raise InvalidArgumentError("`tolerance` compares outputs, so give `examples` too.")
        return GateRunner(folder, snapshot, gates, examples, answers, draft)

    def _late_answers(self, view: View) -> tuple[GateResult, ...]:
        if not view.has_failed_answers(self.version):
            return ()
        gates = self.request.gates
        found = "It does not give the answers that the trainer recorded after it was published."
        return (gate_result(gates.answers_gate, [found], gates.waive),)


def plan_promotion(request: PromoteRequest) -> Promotion:
    """Choose the version. One that is named by a label is the one that has it now."""
    view, wanted = look(request.base), request.version
    view.require_versions()
    version = labels.version_of(view, wanted) if isinstance(wanted, str) else int(wanted)
    run = Run(request.base, request.durable, view.state, request.cause)
    return Promotion(request, run, version)


def move_label(promotion: Promotion) -> PromotionReport:
    """Verify the version, run the gates, and move the label with one record."""
    promotion.run.amend("promote", promotion.decide)
    return promotion.report


def label_version(publication: Publication, report: PublishReport) -> PublishReport:
    """Move the publication's label, only now that its version is whole and in place."""
    asked, version = publication.request, report.version
    if asked.label is None or version is None:
        return report
    request = PromoteRequest(asked.base, version, asked.label, **asked.passed_to(PromoteRequest))
    run = publication.run.successor(asked.cause.reason)
    published = report if report.outcome == "published" else None
    try:
        moved = move_label(Promotion(request, run, version, True, published))
    except InvalidArgumentError as error:
        if version in look(asked.base, run.since).versions:
            raise
        raise ConflictError(
            f"Version {version} of {asked.base} was removed by another run before it got the "
            f"label {asked.label}. Publish again, and keep more versions."
        ) from error
    reason = report.reason
    if moved.outcome == "promoted" and not published:
        reason = f"{report.source} is already version {version}."
    labelled = moved.outcome != "skipped"
    return replace(report, labelled=labelled, reason=f"{reason} {moved.reason}")
