"""What a staged roll-out asks of the log. Each change is decided against the newest record.

A stage moves its label with ``jobs.publishing.advance_label``. All of these are safe to repeat.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from savedflow.releases import labels
from savedflow.releases.causes import Cause
from savedflow.releases.log import Run, View, read_entry, read_state
from savedflow.releases.outcomes import storable
from savedflow.releases.retention import no_such_version
from savedflow.releases.returning import trail_back
from savedflow.serializer.formats.records.bases import Change, State
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.log import Log


def return_label_from(base: Location, label: str, version: int, cause: Cause) -> bool:
    """Roll the label back if it is still on ``version``, and say whether it was.

    A label that was on no version before is on none again. ``advance_label`` never brings it back
    to ``version``.
    """

    def decide(view: View) -> State | None:
        if view.state.label(label).version != version:
            return None
        return labels.moved(view.state, label, trail_back(view, label))

    return _amend(base, cause, "return", decide)


def take_hold(base: Location, name: str, version: int, cause: Cause) -> int:
    """Hold ``version`` under ``name``, unless that holds one already. Gives the one that it holds.

    Retention keeps a held version. A plain rollback that removes it also ends the hold. Like a
    label, a hold moves the base to format 2. Raises if the base has no such version.
    """
    key, held = storable(name), version

    def decide(view: View) -> State | None:
        nonlocal held
        held = view.state.holds.get(key, version)
        if key in view.state.holds:
            return None
        if not view.is_whole(version):
            raise no_such_version(view, version)
        holds = {**view.state.holds, key: version}
        return replace(view.state, holds=holds, change=Change(version))

    _amend(base, cause, "hold", decide)
    return held


def read_hold(base: Location, name: str) -> int | None:
    """The version that ``name`` holds, if any."""
    return read_entry(base, Log(base).newest()).holds.get(storable(name))


def release_hold(base: Location, name: str, version: int, cause: Cause) -> bool:
    """End the hold if it is still on ``version``, and say whether it was."""

    def decide(view: View) -> State | None:
        holds = dict(view.state.holds)
        if holds.pop(storable(name), None) != version:
            return None
        return replace(view.state, holds=holds, change=Change(version))

    return _amend(base, cause, "release", decide)


def note(
    base: Location,
    action: Literal["approve", "reject", "fail"],
    version: int,
    label: str,
    cause: Cause,
) -> None:
    """Add an approval, a rejection or a failed check to the history. It moves no label.

    Nothing is added if the newest record says the same.
    """
    change = cause.of(Change(version, label))

    def decide(view: View) -> State | None:
        last = read_entry(base, view.state.number)
        is_repeated = (last.action, last.change) == (action, change)
        return None if is_repeated else replace(view.state, change=Change(version, label))

    _amend(base, cause, action, decide)


def _amend(
    base: Location, cause: Cause, action: str, decide: Callable[[View], State | None]
) -> bool:
    return Run(base, True, read_state(base), cause).amend(action, decide) is not None
