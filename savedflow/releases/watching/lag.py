"""How far a destination is behind the checkpoints that are watched for it. It writes nothing."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from savedflow.releases.durations import counted, roughly
from savedflow.releases.events import Event, iso
from savedflow.releases.glance import Glance
from savedflow.releases.watching.finding import Checkpoint, Finder
from savedflow.releases.watching.journal import Journal
from savedflow.releases.watching.options import Watching
from savedflow.releases.watching.selection import Selection
from savedflow.serializer.errors import NotFoundError
from savedflow.serializer.storage.location import Location


@dataclass(frozen=True)
class Lag:
    """
    Attributes:
        checkpoints: How many have come after the one that the highest version holds.
        seconds: Since the first of those was written.
        steps: Training steps from that version to the newest checkpoint, if both have one.
        newest: The name of the newest checkpoint, if there is any.
    """

    checkpoints: int
    seconds: float
    steps: int | None
    newest: str | None

    def __str__(self) -> str:
        if not self.checkpoints:
            return "no" if self.newest else "no checkpoints"
        steps = [counted(self.steps, "step")] if self.steps else []
        return ", ".join([counted(self.checkpoints, "checkpoint"), *steps, roughly(self.seconds)])


class WatchProgress(NamedTuple):
    """``converted`` is when a checkpoint was last accepted, in Unix time."""

    lag: Lag
    converted: float | None
    refusal: Event | None


@dataclass(frozen=True)
class Watched:
    """``outside`` are the other places that the watch uses, which may lie in ``source``."""

    source: Location
    options: Watching
    outside: Sequence[Location]
    selection: Selection | None = None

    def progress(self, base: Location, seen: Glance | None, has_versions: bool) -> WatchProgress:
        finder = Finder(self.source, self.options, [base, *self.outside], self.selection)
        if not (found := finder.find()) and finder.is_missing():
            raise NotFoundError(f"{self.source} does not exist yet. If it should, check the path.")
        journal = Journal(base, self.source, self.options.pattern)
        journal.refresh()
        newest, later = seen and seen.newest, found
        if newest:
            made = newest.written or newest.unix_ms / 1000
            later = [checkpoint for checkpoint in found if (checkpoint.written or 0) > made]
        later = _after_the_last_taken(later, journal, seen.live if seen else None, has_versions)
        steps = None
        if newest and newest.step is not None and found and found[-1].step is not None:
            steps = max(0, found[-1].step - newest.step) if later else 0
        first = min(filter(None, (checkpoint.written for checkpoint in later)), default=None)
        seconds = max(0.0, round(time.time() - first, 3)) if first else 0.0
        accepted = (entry.time or 0 for entry in journal.entries.values() if not entry.refused)
        lag = Lag(len(later), seconds, steps, found[-1].name if found else None)
        return WatchProgress(lag, max(accepted, default=None), _last_refusal(journal))


def _after_the_last_taken(
    checkpoints: list[Checkpoint], journal: Journal, live: int | None, has_versions: bool
) -> list[Checkpoint]:
    """A checkpoint with the live version's weights got no version, but counts as served."""
    for place in reversed(range(len(checkpoints))):
        entry = journal.entries.get(checkpoints[place].key)
        if entry and not entry.refused and (result := journal.result(entry)):
            if result.outcome == "skipped":
                continue
            if not has_versions or (live is not None and result.version == live):
                return checkpoints[place + 1 :]
    return checkpoints


def _last_refusal(journal: Journal) -> Event | None:
    refused = (entry for entry in journal.entries.values() if entry.refused)
    entry = max(refused, key=lambda entry: entry.time or 0, default=None)
    if not (entry and (result := journal.result(entry))):
        return None
    when = iso(entry.time or 0, "milliseconds")
    return Event("refuse", when, reason=result.reason, source=result.checkpoint)
