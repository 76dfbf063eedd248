"""Which versions stay: retention, and the pins that exempt from it."""

import itertools
from dataclasses import replace

from savedflow.releases.log import Run, View, look
from savedflow.releases.options import Retention
from savedflow.releases.request import PinRequest
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.records.bases import State, StoredVersion


def apply_retention(run: Run, retention: Retention) -> tuple[int, ...]:
    """Remove the versions that ``retention`` does not keep, and return their numbers."""

    def decide(view: View) -> State | None:
        expired = _expired(view, retention)
        return view.discarding(expired) if expired else None

    record = run.amend("retire", decide)
    return record.change.removed if record and record.change else ()


def _expired(view: View, retention: Retention) -> list[StoredVersion]:
    newest = view.state.kept[::-1]
    metric, sign = retention.metric or "", -1 if retention.mode == "max" else 1
    measured = (kept for kept in newest if metric in kept.metrics)
    ranked = sorted(measured, key=lambda kept: sign * kept.metrics[metric])
    if view.live is None or (retention.best and not ranked):  # perhaps a misspelt metric
        return []
    staying = {view.live, *view.state.holds.values()}
    staying.update(number for label in view.state.labels for number in label.trail[-2:])
    for versions, count in [(newest, retention.last), (ranked, retention.best)]:
        staying.update(
            kept.number for kept in itertools.islice(filter(view.holds, versions), count)
        )
    return [kept for kept in view.state.kept if not kept.pinned and kept.number not in staying]


def set_pin(request: PinRequest) -> None:
    version, pinned, start = request.version, request.pinned, look(request.base)
    start.require_versions()

    def decide(view: View) -> State | None:
        kept = view.state.find(version)
        if version not in view.versions and (pinned or not kept):
            raise no_such_version(view, version)
        if kept is None or kept.pinned == pinned:  # someone else's version always stays
            return None
        changed = (replace(k, pinned=pinned) if k is kept else k for k in view.state.kept)
        return replace(view.state, kept=tuple(changed))

    run = Run(request.base, request.durable, start.state, request.cause)
    run.amend("pin" if pinned else "unpin", decide)


def no_such_version(view: View, version: int) -> InvalidArgumentError:
    withdrawn = any(gone.number == version for gone in view.state.withdrawn)
    cause = " any more: a rollback has withdrawn it" if withdrawn else ""
    present = [*map(str, view.versions)]
    shown = ", ".join(["..."] * (len(present) > 10) + present[-10:])
    return InvalidArgumentError(
        f"{view.base} has no version {version}{cause}. Its versions are: {shown or 'none'}."
    )
