"""What the log alone says of a publication: whether it is known, withdrawn, or out of order."""

import re
from dataclasses import replace

from savedflow.serializer.formats.base_records import Gone, Kept
from savedflow.serializer.publishing.ledger import View
from savedflow.serializer.publishing.options import Request
from savedflow.serializer.publishing.outcomes import PublishReport, gate_result, raise_if_failed
from savedflow.serializer.snapshot import Snapshot

_NUMBERED_PREFIX = re.compile(r"-([0-9]{1,18})(?:\.index)?$")
_NAMED_STEP = re.compile(r"(?:ckpt|checkpoint|step|epoch)[-_=.]?([0-9]{1,18})(?![0-9])", re.I)


def step_in_name(snapshot: Snapshot) -> int | None:
    """The 10 of ``ckpt-10`` or ``epoch_10.weights.h5``, but never the 50 of ``resnet50.h5``."""
    name = snapshot.origin.rpartition("/")[2]
    prefix = _NUMBERED_PREFIX.search(name) if snapshot.match else None
    match = prefix or _NAMED_STEP.search(name)
    return int(match[1]) if match else None


def admit(view: View, request: Request, draft: PublishReport, traced: str = "") -> PublishReport:
    """``draft``, perhaps as unchanged. Digests are used if they are known yet. A refusal raises."""

    def is_same(version: Kept | Gone) -> bool:
        return version.digest == draft.digest or bool(traced and version.traced_digest == traced)

    report = replace(draft, previous=view.live)
    findings: dict[str, str] = {}
    newest = _newest_checkpoint(view, request)
    if newest and (why := _is_stale(request, newest)) and not request.force:
        same = (request.step, request.written) == (newest.step, newest.written)
        return unchanged(report, newest.number if same else None, why)
    known = filter(is_same, reversed(view.state.kept))
    if not request.force and (kept := next(filter(view.holds, known), None)):
        return same_as(report, kept.number)
    stepped = [k for k in view.state.kept if k.step is not None and k.number in view.versions]
    if stepped and _is_lower(request, last := stepped[-1]):
        findings["order"] = (
            f"It is step {request.step}, and version {last.number} is step {last.step}. "
            "If training has restarted, publish this one with force=True (--force)."
        )
    for gone in filter(is_same, view.state.withdrawn):
        findings["withdrawn"] = f"It is version {gone.number}, which a rollback withdrew."
    waived = [*findings] if request.force else request.gates.waive
    gates = tuple(gate_result(name, [found], waived) for name, found in findings.items())
    report = replace(report, gates=gates)
    raise_if_failed(report)
    return report


def same_as(report: PublishReport, version: int) -> PublishReport:
    why = f"It is the same as version {version}, which is live."
    if version != report.previous:
        why = (
            f"It is the same as version {version}, but version {report.previous} is live. "
            f"To serve it again, roll back to {version} or publish with force=True (--force)."
        )
    return unchanged(report, version, why)


def unchanged(report: PublishReport, version: int | None, why: str) -> PublishReport:
    reason = f"Nothing changed in {report.base}: {report.source} is not published. {why}"
    return replace(report, outcome="unchanged", version=version, reason=reason)


def _newest_checkpoint(view: View, request: Request) -> Kept | None:
    """The last version whose checkpoint can be compared with the request's."""
    for kept in reversed(view.state.kept):
        by_step = request.step is not None and kept.step is not None
        by_time = request.written is not None and kept.written is not None
        if (by_step or by_time) and kept.number in view.versions:
            return kept
    return None


def _is_lower(request: Request, newest: Kept) -> bool:
    return request.step is not None and newest.step is not None and request.step < newest.step


def _is_stale(request: Request, newest: Kept) -> str | None:
    """Why a slower watcher's checkpoint is of no more use, if so."""
    if request.written is None or newest.written is None or request.written > newest.written:
        return None
    by_step = request.step is not None and newest.step is not None
    if by_step and (request.step, request.written) == (newest.step, newest.written):
        return f"That checkpoint is already version {newest.number}."
    tied = not by_step or request.step == newest.step
    if _is_lower(request, newest) or (tied and request.written < newest.written):
        return f"Version {newest.number} comes from a newer checkpoint."
    return None
