"""``savedflow publish``, and the commands that look after a base path's versions."""

import json
import sys
from dataclasses import dataclass
from typing import Any, Literal

from cyclopts import Parameter

from savedflow.cli.history import describe_history, describe_metrics
from savedflow.cli.matching import show_match, summarize_match
from savedflow.cli.options import (
    CLUSTERED,
    COMMON,
    TEMPLATING,
    WRITING,
    Answering,
    Clustered,
    Common,
    Templating,
    Writing,
)
from savedflow.cli.terminal import emit, plain, progress_bar, say, size, warn
from savedflow.jobs import publishing
from savedflow.releases.mirrors import SyncReport, follow
from savedflow.releases.options import Gates, Retention
from savedflow.releases.outcomes import ANSWERS_IN_WORDS, PublishReport, RollbackReport
from savedflow.releases.request import PublishRequest
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.storage.location import Location


@Parameter(name="*", group="Gates")
@dataclass(frozen=True, kw_only=True)
class Gating(Answering):
    """
    Args:
        examples: A .json, .npz or TFRecord file of requests that must run, and warm the server up.
            May be repeated.
        tolerance: How far the examples' outputs may lie from the live version's.
        check: Your own gate, as module:function or file.py:function. May be repeated.
        metric: NAME=NUMBER, recorded with the version. May be repeated.
    """

    examples: tuple[str, ...] = ()
    tolerance: float | None = None
    check: tuple[str, ...] = ()
    metric: tuple[str, ...] = ()

    def arguments(self, common: Common) -> dict[str, Any]:
        files = [*map(common.location, self.examples)] or None
        gates = Gates(files, self.tolerance, checks=self.check, **self.chosen())
        return {"gates": gates, "metrics": self._metrics()}

    def _metrics(self) -> dict[str, float]:
        try:
            return {name: float(value) for name, value in (m.rsplit("=", 1) for m in self.metric)}
        except ValueError:
            raise InvalidArgumentError("--metric takes NAME=NUMBER, as in loss=0.25.") from None


@Parameter(name="*", group="Retention")
@dataclass(frozen=True, kw_only=True)
class Keeping:
    """
    Args:
        keep: Keep only this many of the latest versions. By default all stay.
        keep_best: Also keep this many of the best versions.
        best_by: The metric that ranks them.
        best_mode: Whether the best has the highest value, as by default, or the lowest.
        archive: A folder outside the base path that gets each version in the Zarr layout.
    """

    keep: int | None = None
    keep_best: int = 0
    best_by: str | None = None
    best_mode: Literal["max", "min"] = "max"
    archive: str | None = None

    def arguments(self, common: Common) -> dict[str, Any]:
        archive = None if self.archive is None else common.location(self.archive)
        return {"keep": self._retention(), "archive": archive}

    def _retention(self) -> Retention | None:
        if self.keep is None and not self.keep_best and not self.best_by:
            return None
        last = 1 if self.keep is None else self.keep
        return Retention(last, self.keep_best, self.best_by, self.best_mode)


GATING, KEEPING = Gating(), Keeping()


def publish(
    source: str,
    base: str,
    /,
    *,
    step: int | None = None,
    force: bool = False,
    dry_run: bool = False,
    no_sync: bool = False,
    gating: Gating = GATING,
    keeping: Keeping = KEEPING,
    templating: Templating = TEMPLATING,
    common: Clustered = CLUSTERED,
) -> None:
    """Check a model or checkpoint, and make it the next version that TF Serving loads.

    Args:
        source: A model, a Keras file, or with --template a checkpoint.
        base: The server's base path, as a path or URL.
        step: The training step. A lower one is refused after a higher one.
        force: Publish even what is already there, withdrawn, or older. The gates still run.
        dry_run: With --template, print how the checkpoint matches it, and write nothing.
        no_sync: Do not wait for the disk. A power cut may then lose the version.
    """
    if dry_run:
        show_match(common.source(source), templating, common)
        return
    with progress_bar("Publishing") as progress:
        request = PublishRequest(
            common.source(source),
            common.location(base),
            step=step,
            force=force,
            durable=not no_sync,
            progress=progress,
            **gating.arguments(common),
            **keeping.arguments(common),
            **templating.arguments(common),
        )
        report = common.runner().start(publishing.publish_model, request)
    emit(report, common.json, _describe_publication)


def rollback(base: str, /, *, to: int | None = None, common: Writing = WRITING) -> None:
    """Make an earlier version live, by removing the later ones.

    Args:
        base: The server's base path.
        to: The version. By default the one before the live one.
    """
    request = publishing.RollbackRequest(common.location(base), to=to)
    report = common.runner().start(publishing.rollback_model, request)
    emit(report, common.json, _describe_rollback)


def pin(base: str, version: int, /, *, common: Common = COMMON) -> None:
    """Keep a version, whatever the retention says.

    Args:
        base: The server's base path.
        version: Its number.
    """
    emit(publishing.pin(common.location(base), version), common.json, describe_history)


def unpin(base: str, version: int, /, *, common: Common = COMMON) -> None:
    """Let retention or a rollback remove a version again.

    Args:
        base: The server's base path.
        version: Its number.
    """
    history = publishing.pin(common.location(base), version, pinned=False)
    emit(history, common.json, describe_history)


def sync(
    base: str,
    folder: str,
    /,
    *,
    watch: bool = False,
    interval: float = 10.0,
    common: Common = COMMON,
) -> None:
    """Mirror a base path to a server's disk, each version verified and renamed into place.

    Args:
        base: The base path, usually in a bucket. It is only read.
        folder: The local folder that the server polls.
        watch: Keep mirroring, through outages too. With --json, each change is one line.
        interval: Seconds between polls under --watch; 10 by default.
    """
    if not watch:
        with progress_bar("Mirroring") as progress:
            report = publishing.sync(common.location(base), folder, progress=progress)
        emit(report, common.json, _describe_sync)
        return
    last = None
    for report in follow(common.location(base), Location(folder), interval):
        if report.added or report.removed or (report.live, report.problems) != last:
            if common.json:
                print(json.dumps(report.to_dict()))
            else:
                _describe_sync(report)
            sys.stdout.flush()
        last = report.live, report.problems


def _describe_publication(report: PublishReport) -> None:
    if report.match:
        summarize_match(report.match)
    for gate in report.gates:
        if gate.status == "waived":
            say(f"Gate {gate.name}, {gate.status}: {gate.detail or 'It found nothing.'}")
    warn(report.warnings)
    say(report.reason)
    if report.outcome == "published" or report.gates:
        say(ANSWERS_IN_WORDS[report.answers])
    if report.outcome == "unchanged" and report.gates:
        say(f"Run again on it: {', '.join(f'{g.name} {g.status}' for g in report.gates)}.")
    if report.outcome == "published":
        passed = sum(gate.status == "passed" for gate in report.gates)
        amount = f"{report.tensors} tensors, {size(report.bytes)}"
        say(f"{amount}, {passed} gates passed, in {report.seconds:.1f} s.")
        if report.changes:
            say(f"Since version {report.previous}: {report.changes}.")
    if report.metrics and report.gates:
        say(f"Metrics: {describe_metrics(report.metrics)}.")
    if report.archive:
        say(f"Archived as {report.archive}.")
    if report.retired:
        say(f"Retired: {_numbers(report.retired)}.")


def _describe_rollback(report: RollbackReport) -> None:
    gone = f"Withdrawn: {_numbers(report.withdrawn)}." if report.withdrawn else "It already was."
    say(f"Version {report.live} of {report.base} is live. {gone}")


def _describe_sync(report: SyncReport) -> None:
    changes = {"Added": report.added, "Removed": report.removed}
    done = "".join(f" {verb}: {_numbers(found)}." for verb, found in changes.items() if found)
    live = "no version" if report.live is None else f"version {report.live}"
    say(f"{report.folder} serves {live}.{done}")
    for problem in report.problems:
        print(f"savedflow: {plain(problem)}", file=sys.stderr)


def _numbers(versions: tuple[int, ...]) -> str:
    return ", ".join(map(str, versions))
