"""The versions that a base has and had. Only the end of the log is read."""

import functools
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, cast

from savedflow.releases.events import Event, iso, timeline
from savedflow.releases.log import View, look, read_entry
from savedflow.releases.refusals import read_refusals
from savedflow.serializer.arguments import check_count
from savedflow.serializer.formats.records.bases import GateResult, State, StoredVersion
from savedflow.serializer.report import Report
from savedflow.serializer.snapshot import AnswersStatus
from savedflow.serializer.storage.location import Location

Status: TypeAlias = Literal["live", "kept", "retired", "withdrawn", "missing"]
_READS_AT_ONCE = 8


@dataclass(frozen=True)
class VersionReport:
    """Of a version that is not ``ours``, little is known. ``time`` is ISO 8601, in UTC.

    A ``missing`` version has lost its folder or graph, or is still being copied into place.
    If its source was a version in a base, ``origin`` is what that was first made from.
    """

    number: int
    status: Status
    ours: bool = False
    pinned: bool = False
    time: str | None = None
    source: str | None = None
    template: str | None = None
    step: int | None = None
    digest: str | None = None
    bytes: int | None = None
    gates: tuple[GateResult, ...] = ()
    metrics: Mapping[str, float] = field(default_factory=dict)
    answers: AnswersStatus = "unchecked"
    warnings: tuple[str, ...] = ()
    origin: str | None = None


@dataclass(frozen=True)
class History(Report):
    """``versions`` and ``events`` are newest first. ``more`` says that older ones were left out."""

    base: str
    live: int | None
    versions: tuple[VersionReport, ...]
    more: bool
    labels: Mapping[str, int] = field(default_factory=dict)
    events: tuple[Event, ...] = ()

    def warnings(self) -> list[str]:
        """Each one once, with the versions that have it."""
        found: dict[str, list[str]] = {}
        for version in self.versions:
            for warning in version.warnings:
                found.setdefault(warning, []).append(str(version.number))
        return [f"{text} (version {', '.join(numbers)})" for text, numbers in found.items()]


def read_history(base: Location, limit: int) -> History:
    """The newest ``limit`` versions, and as many older ones that are still in the base."""
    check_count(limit, "`limit`", 1)
    view = look(base)
    if not (refusals := [*read_refusals(base)]):
        view.require_versions()
    read = functools.partial(read_entry, base)
    recent: dict[int, State] = {}
    records: dict[int, State] = {}
    with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
        unread = view.state.number
        while unread and len(records) <= limit:
            batch = range(unread, max(0, unread - _READS_AT_ONCE), -1)
            for record in pool.map(read, batch):
                recent[record.number] = record
                if record.published:
                    records[record.published.number] = record
            unread -= len(batch)
        known = sorted({*records, *view.versions}, reverse=True)
        shown = known[:limit]
        pinned = {kept.number for kept in view.state.kept if kept.pinned}
        older = [number for number in known[limit:] if number in view.versions]
        shown += sorted(older, key=lambda number: number not in pinned)[:limit]
        wanted = {k.number: k.record for k in map(view.state.find, {*shown} - {*records}) if k}
        records.update(zip(wanted, pool.map(read, wanted.values()), strict=True))
    versions = (_describe(view, n, records.get(n)) for n in sorted(shown, reverse=True))
    more, events = bool(unread) or len(shown) < len(known), timeline(recent, refusals)
    return History(str(base), view.live, tuple(versions), more, view.state.labelled, events)


def _describe(view: View, number: int, record: State | None) -> VersionReport:
    kept = view.state.find(number)
    status: Status = "live" if number == view.live else "kept"
    if number not in view.versions:
        withdrawn = any(gone.number == number for gone in view.state.withdrawn)
        status = "missing" if kept else "withdrawn" if withdrawn else "retired"
    elif not kept:
        record = None  # someone else has written a folder under a number that was ours
    elif number > (view.live or 0):
        status = "missing"
    if not (record and record.published and record.provenance):
        modified = view.listing[view.versions[number].name].modified
        return VersionReport(number, status, time=iso(modified) if modified else None)
    return VersionReport(
        number,
        status,
        ours=True,
        pinned=bool(kept and kept.pinned),
        time=iso(record.unix_ms / 1000),
        source=record.provenance.source,
        template=record.provenance.template or None,
        step=record.provenance.step,
        digest=record.published.digest,
        bytes=record.provenance.size,
        gates=record.provenance.gates,
        metrics=record.published.metrics,
        answers=answers_status(kept, record),
        warnings=record.provenance.warnings,
        origin=record.provenance.origin or None,
    )


def answers_status(kept: StoredVersion | None, record: State) -> AnswersStatus:
    """``record`` is the one that published the version."""
    late, first = kept and kept.late_answers, record.provenance and record.provenance.answers
    return cast(AnswersStatus, late or first or "unchecked")
