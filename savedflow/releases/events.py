"""A base's timeline: what its records and its refusals say happened."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from savedflow.releases.causes import change_between
from savedflow.serializer.formats.records.bases import State


@dataclass(frozen=True)
class Event:
    """
    Attributes:
        action: ``publish``, ``promote``, ``rollback``, ``pin``, ``unpin``, ``retire``, ``refuse``,
            ``check`` (of late answers) or ``clean``. A pipeline's stages add ``hold``, ``release``,
            ``approve``, ``reject``, ``pass`` and ``fail``.
        time: ISO 8601, in UTC.
        actor: Empty if the savedflow that made the change recorded none.
        reason: The actor's own words or, for a refusal, what was wrong.
        version: The one that it is about. For a rollback, the one that it went back to.
        previous: The version that ``label`` left.
        removed: The versions that a rollback or retention deleted.
        source: What was published or refused.
    """

    action: str
    time: str
    actor: str = ""
    reason: str = ""
    version: int | None = None
    label: str | None = None
    previous: int | None = None
    removed: tuple[int, ...] = ()
    source: str | None = None


def iso(seconds: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=precision)


def event_time(unix_ms: int) -> str:
    return iso(unix_ms / 1000, "milliseconds")


def timeline(records: Mapping[int, State], refusals: Sequence[Event]) -> tuple[Event, ...]:
    """Newest first. Records stay in the log's order, whatever their writers' clocks said."""
    return tuple(heapq.merge(_events(records), refusals, key=lambda e: e.time, reverse=True))


def _events(records: Mapping[int, State]) -> Iterator[Event]:
    for number in sorted(records, reverse=True):
        record, before = records[number], State() if number == 1 else records.get(number - 1)
        change = record.change or (before and change_between(before, record))
        if not change or (record.action == "clean" and not record.abandoned):
            continue
        only_removed = change.removed[0] if len(change.removed) == 1 else None
        yield Event(
            "rollback" if record.action == "return" else record.action,
            event_time(record.unix_ms),
            change.actor,
            change.reason,
            only_removed if record.action == "retire" else change.version,
            change.label or None,
            change.previous,
            change.removed,
            record.provenance.source if record.provenance else None,
        )
