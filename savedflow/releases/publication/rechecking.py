"""A source that is already a version still meets the answers, examples and checks given now."""

from dataclasses import replace

from savedflow.releases.gates.running import Live
from savedflow.releases.history import answers_status
from savedflow.releases.log import View, look, read_entry
from savedflow.releases.outcomes import PublishReport, raise_if_failed
from savedflow.releases.publication.preparing import Publication
from savedflow.serializer.formats.records.bases import State


def needs_recheck(publication: Publication, report: PublishReport) -> bool:
    wanted = publication.answers or publication.examples or publication.request.gates.checks
    return bool(wanted) and report.outcome == "unchanged" and report.version is not None


def recheck(publication: Publication, report: PublishReport) -> PublishReport:
    """Run the answers, examples and checks on the version that holds the source."""
    request, number = publication.request, report.version or 0
    view = look(request.base, publication.run.since)
    if number not in view.versions:
        return report
    runner = publication.gate_runner(view.versions[number])
    # A check that asks for a gain over the live version must not compare this one with itself.
    before = max((other for other in view.versions if other < number), default=None)
    if request.label and (labelled := view.baseline(request.label)) != number:
        before = labelled
    gates = runner.rerun(None if before is None else Live.of(view, before, request.gates))
    if number not in look(request.base, view.state).versions:  # retired meanwhile
        return report
    report = runner.reported(replace(report, gates=gates))
    if runner.verdict and (runner.verdict.differs or report.answers != "failed"):
        publication.run.successor().amend("check", lambda now: _noting(now, number, report))
    raise_if_failed(report, view.state.labelled)
    return report


def _noting(view: View, number: int, report: PublishReport) -> State | None:
    """What late answers have shown. A version that came with answers keeps its result."""
    if not (kept := view.state.find(number)):
        return None
    record = read_entry(view.base, kept.record)
    is_known = answers_status(kept, record) == report.answers
    if is_known or answers_status(None, record) == "passed":
        return None
    noted = replace(kept, late_answers=report.answers)
    return replace(view.state, kept=tuple(noted if k is kept else k for k in view.state.kept))
