"""Rolling a label back. Nothing is deleted, and no version is read."""

from dataclasses import dataclass

from savedflow.releases import labels
from savedflow.releases.log import Run, View, look
from savedflow.releases.outcomes import RollbackReport
from savedflow.releases.request import RollbackRequest
from savedflow.releases.retention import no_such_version
from savedflow.releases.withdrawing import check_fallback
from savedflow.serializer.errors import ConflictError, InvalidArgumentError
from savedflow.serializer.formats.records.bases import State


@dataclass(frozen=True, repr=False)
class Return:
    """It names both ends, so that two people who roll back at once go back only one version."""

    run: Run
    label: str
    leaving: int
    to: int

    def __repr__(self) -> str:
        return f"{self.label} to version {self.to}"


def trail_back(view: View, label: str) -> tuple[int, ...]:
    """The label's trail without its version, and without any that were deleted by hand."""
    trail = view.state.label(label).trail[:-1]
    while trail and not view.is_whole(trail[-1]):
        trail = trail[:-1]
    return trail


def plan_return(request: RollbackRequest, label: str) -> Return:
    """Choose the version that the label goes back to."""
    view = look(request.base)
    view.require_versions()
    leaving, to = labels.version_of(view, label), request.to
    if to is None:
        if not (trail := trail_back(view, label)):
            raise InvalidArgumentError(
                f"The label {label!r} of {view.base} is on version {leaving}, and has no earlier "
                "one to return to. Name a version with `to` (--to)."
            )
        check_fallback(view, to := trail[-1])
    elif to > view.state.label(label).highest and view.is_whole(to):
        raise InvalidArgumentError(
            f"Version {to} of {view.base} is newer than any that has had the label {label!r}, so "
            "this is no rollback. Use `savedflow promote`, which runs the gates."
        )
    return Return(Run(view.base, request.durable, view.state, request.cause), label, leaving, to)


def return_label(plan: Return) -> RollbackReport:
    """Move the label back with one record."""

    def decide(view: View) -> State | None:
        label = view.state.label(plan.label)
        if label.version == plan.to:
            return None
        if label.version != plan.leaving:
            raise ConflictError(
                f"The label {label.name!r} of {view.base} was moved off version {plan.leaving} "
                "during the rollback. See where it is with `savedflow show`, and decide again."
            )
        if not view.is_whole(plan.to):
            raise no_such_version(view, plan.to)
        earlier = label.trail[: label.trail.index(plan.to) if plan.to in label.trail else -1]
        return labels.moved(view.state, label.name, (*earlier, plan.to))

    left = plan.leaving if plan.run.amend("return", decide) else None
    return RollbackReport(str(plan.run.base), plan.to, (), plan.label, left)
