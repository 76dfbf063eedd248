"""Rolling back. A server loads the highest number, so every later version has to go."""

import itertools
from dataclasses import dataclass, replace

from savedflow.releases import folders
from savedflow.releases.log import Run, View, look, read_at, reconcile
from savedflow.releases.outcomes import RollbackReport
from savedflow.releases.request import RollbackRequest
from savedflow.releases.retention import no_such_version
from savedflow.reports.verification import verify
from savedflow.serializer.errors import (
    ConflictError,
    InvalidArgumentError,
    SavedflowError,
    StorageError,
)
from savedflow.serializer.formats.records.bases import LoggedChange, State, StoredVersion
from savedflow.serializer.write.targets.removal import remove_graphs


@dataclass(frozen=True, repr=False)
class Rollback:
    """``unfinished`` is the record of a stopped rollback, which this one only has to finish."""

    run: Run
    to: int
    unfinished: State | None = None

    def __repr__(self) -> str:
        return f"{self.run.base} to version {self.to}"


def plan_rollback(request: RollbackRequest) -> Rollback:
    """Choose the version, and read all of it, since the good ones above it are about to go."""
    base, to, durable = request.base, request.to, request.durable
    view = look(base)
    view.require_versions()
    if _ends_in_rollback(view) and view.live is not None and to in (None, view.live):
        return Rollback(Run(base, durable, view.state, request.cause), view.live, view.state)
    view = reconcile(base, durable, view.state)
    if to is None:
        whole = (n for n in reversed(view.versions) if folders.has_graph(view.versions[n]))
        to = next(itertools.islice(whole, 1, None), None)
        check_fallback(view, to)
    if to is None:
        raise InvalidArgumentError(
            f"{base} has no earlier version to roll back to. Publish the model that should be "
            "live, and keep more versions from now on."
        )
    if _later(view, to):
        try:
            verify(view.versions[to])
        except SavedflowError:
            _later(look(base, view.state), to)  # retention may have removed it meanwhile
            raise
    return Rollback(Run(base, durable, view.state, request.cause), to)


def check_fallback(view: View, to: int | None) -> None:
    """A version that is known to answer wrongly is served again only if someone names it."""
    if view.has_failed_answers(to):
        raise InvalidArgumentError(
            f"Version {to} of {view.base} does not give its trainer's answers, so nothing was "
            "rolled back. Name the version to serve (--to); `savedflow show` lists them."
        )


def withdraw(rollback: Rollback) -> RollbackReport:
    """Record the rollback, remove the later versions, and see that a server would follow."""
    run = rollback.run

    def decide(view: View) -> State | None:
        later = [] if rollback.unfinished else _later(view, rollback.to)
        gone = (kept.gone for kept in later)
        state = replace(view.discarding(later), withdrawn=(*view.state.withdrawn, *gone))
        change = LoggedChange(rollback.to, removed=tuple(kept.number for kept in later))
        return replace(state, change=change) if later else None

    record = run.amend("rollback", decide) or rollback.unfinished
    view = look(run.base, record or run.since)
    _confirm(view, rollback.to, record)
    if view.leftovers:  # the next rollback would take them for a sign that this one was stopped
        run.successor().amend("clean", lambda now: now.state if _ends_in_rollback(now) else None)
    new = record.withdrawn[len(read_at(run.base, record.number - 1).withdrawn) :] if record else ()
    return RollbackReport(str(run.base), rollback.to, tuple(gone.number for gone in new))


def _ends_in_rollback(view: View) -> bool:
    """Whether the last record is a rollback that has not been seen to its end."""
    return view.state.action == "rollback" and bool(view.leftovers)


def _confirm(view: View, to: int, record: State | None) -> None:
    """Raises unless version ``to`` is live, or a later run has changed that."""
    for gone in view.leftovers:
        folder = view.base / str(gone.number)
        if gone.number <= (view.live or 0) or not folders.has_graph(folder):
            continue
        try:
            remove_graphs(folder)
        except StorageError as error:
            raise type(error)(
                f"Version {to} is not live, since a server still loads {folder}. {error} Then "
                "roll back again."
            ) from error
        if folders.has_graph(folder):
            raise ConflictError(
                f"Version {to} is not live, since {folder} is still there after it was deleted. "
                "Stop whatever puts it back, and roll back again."
            )
    if record and view.state.number == record.number and view.live != to and view.is_current():
        raise ConflictError(
            f"Version {to} of {view.base} is not live, since its folders were changed during the "
            "rollback. See what it holds with `savedflow show`, and roll back again."
        )


def _later(view: View, to: int) -> list[StoredVersion]:
    """The versions to withdraw. Raises if one of them must stay."""
    if not view.is_whole(to):
        raise no_such_version(view, to)
    for label, number in view.state.labelled.items():
        if number > to:
            raise InvalidArgumentError(
                f"Making version {to} live means removing {view.base / str(number)}, which has "
                f"the label {label!r}. Return the label instead, which deletes nothing "
                f"(savedflow rollback BASE --label {label}), or move it first."
            )
    for number, folder in view.versions.items():
        if number <= to:
            continue
        kept = view.state.find(number)
        if not kept or not folders.is_ours(folder, kept.gone):
            raise InvalidArgumentError(
                f"Making version {to} live means removing {folder}, which savedflow did not "
                f"write. Move it out of the base path, or publish {view.versions[to]} with "
                "force=True (--force), which gives it a higher number."
            )
        if kept.pinned:
            raise InvalidArgumentError(
                f"Making version {to} live means removing {folder}, which is pinned. "
                f"Unpin it first (savedflow unpin BASE {number})."
            )
    return [kept for kept in view.state.kept if kept.number > to]
