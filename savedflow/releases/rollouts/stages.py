"""A staged roll-out: what it should do next, which follows from the base's log alone."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Literal

from savedflow.releases.log import View, look, read_entry
from savedflow.releases.options import Check, Gates
from savedflow.serializer.formats.records.bases import State
from savedflow.serializer.storage.location import Location

_READS_AT_ONCE = 8


@dataclass(frozen=True)
class Stage:
    """In order: the approval, the label's move, ``wait`` seconds, and the checks."""

    label: str
    wait: float = 0.0
    checks: Sequence[Check] = ()
    approval: bool = False


@dataclass(frozen=True, repr=False)
class Rollout:
    """The log holds the candidate under ``name``. ``gates`` run at each move of a label."""

    base: Location
    name: str
    stages: Sequence[Stage]
    gates: Gates = field(default_factory=Gates)
    durable: bool = True
    records: dict[int, State] = field(default_factory=dict)  # those read so far; none ever changes

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class StageStep:
    """``wait`` lasts ``until`` a Unix time. ``release`` is the last, and has an ``ending``."""

    action: Literal["hold", "ask", "promote", "wait", "check", "return", "release"]
    version: int
    label: str = ""
    until: float = 0.0
    ending: Literal["done", "returned", "stopped"] | None = None
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.action} version {self.version}" + (f" ({self.label})" if self.label else "")


def find_step(rollout: Rollout) -> StageStep | None:
    """Look at the log for the roll-out's next step."""
    return next_step(rollout, look(rollout.base))


def next_step(rollout: Rollout, view: View) -> StageStep | None:
    """``None`` if no candidate is under way, and the newest version has had its turn."""
    version = view.state.holds.get(rollout.name)
    if version is None:
        return _start(rollout, view)
    story = _story(rollout, view, version)
    notes = {
        (record.action, record.change.label): record.change.reason
        for record in story
        if record.change and record.change.version == version
    }
    if failure := _failure(rollout, view, version, notes):
        label, reason = failure
        for stage in reversed(rollout.stages):
            if view.state.label(stage.label).version == version:
                return StageStep("return", version, stage.label, reason=reason)
        for left in map(view.state.label, (stage.label for stage in rollout.stages)):
            if left.version is None and left.highest == version:
                reason += (
                    f" The label {left.name} had no version to return to, so its servers keep "
                    f"this one until you promote another to {left.name}."
                )
        return StageStep("release", version, label, ending="returned", reason=reason)
    if moved := _moved_past(rollout, view, version):
        reason = f"Version {version} goes no further, as someone else has moved {moved}."
        return StageStep("release", version, moved, ending="stopped", reason=reason)
    for stage in rollout.stages:
        label = stage.label
        if view.state.label(label).version != version:
            must_ask = stage.approval and ("approve", label) not in notes
            return StageStep("ask" if must_ask else "promote", version, label)
        if ("pass", label) not in notes:
            if stage.wait and time.time() < (until := _arrival(story, label) + stage.wait):
                return StageStep("wait", version, label, until)
            if stage.checks:
                return StageStep("check", version, label)
    reason = f"Version {version} has passed every stage."
    return StageStep("release", version, rollout.stages[-1].label, ending="done", reason=reason)


def _start(rollout: Rollout, view: View) -> StageStep | None:
    kept = (version.number for version in reversed(view.state.kept))
    newest = next(filter(view.is_whole, kept), None)
    if newest is None or view.state.label(rollout.stages[-1].label).highest >= newest:
        return None
    if _moved_past(rollout, view, newest) or _story(rollout, view, newest):
        return None
    route = ", then ".join(stage.label for stage in rollout.stages)
    return StageStep("hold", newest, reason=f"The pipeline {rollout.name} takes it to {route}.")


def _story(rollout: Rollout, view: View, version: int) -> list[State]:
    """The records in which the version is the candidate, oldest first."""
    kept, known = view.state.find(version), rollout.records
    numbers = range(kept.record if kept else 1, view.state.number + 1)
    unread = [number for number in numbers if number not in known]
    with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
        known.update(zip(unread, pool.map(lambda n: read_entry(view.base, n), unread), strict=True))
    return [known[n] for n in numbers if known[n].holds.get(rollout.name) == version]


def _failure(
    rollout: Rollout, view: View, version: int, notes: dict[tuple[str, str], str]
) -> tuple[str, str] | None:
    """The stage's label, and what happened there."""
    for stage in rollout.stages:
        for action, words in [("fail", "failed at"), ("reject", "was rejected for")]:
            if (why := notes.get((action, stage.label))) is not None:
                return stage.label, f"Version {version} {words} {stage.label}. {why}".strip()
    if view.has_failed_answers(version) and not rollout.gates.waives_answers:
        return "", f"Version {version} does not give the answers that the trainer recorded."
    return None if view.is_whole(version) else ("", f"Version {version} is missing from the base.")


def _moved_past(rollout: Rollout, view: View, version: int) -> str | None:
    """A label that was rolled back from the version, or has been on a later one."""
    labels = (view.state.label(stage.label) for stage in rollout.stages)
    return next((it.name for it in labels if it.version != version and it.highest >= version), None)


def _arrival(story: list[State], label: str) -> float:
    """Since when the label has been on the candidate without a break."""
    first = story[-1]
    for record in reversed(story):
        if record.label(label).version != first.label(label).version:
            break
        first = record
    return first.unix_ms / 1000
