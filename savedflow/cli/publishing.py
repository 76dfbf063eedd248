"""``savedflow publish``, and the options that it shares with other commands."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from cyclopts import Parameter

from savedflow.cli.history import describe_metrics, describe_numbers
from savedflow.cli.matching import show_match, summarize_match
from savedflow.cli.options import (
    CLUSTERED,
    EXPLAINING,
    TEMPLATING,
    Answering,
    Clustered,
    Common,
    Explaining,
    Templating,
)
from savedflow.cli.terminal import emit, progress_bar, say, size, warn
from savedflow.jobs import publishing
from savedflow.releases.options import Gates, Retention
from savedflow.releases.outcomes import ANSWERS_IN_WORDS, PublishReport
from savedflow.releases.request import PublishRequest
from savedflow.releases.servers.table import ServerName
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.records.bases import GateResult
from savedflow.serializer.snapshot import Translated


@Parameter(name="*", group="Gates")
@dataclass(frozen=True, kw_only=True)
class Checking(Answering):
    """
    Args:
        examples: A .json, .npz or TFRecord file of requests that must run, and warm the server up.
            May be repeated.
        tolerance: How far the examples' outputs may lie from the live version's.
        check: Your own gate, as module:function or file.py:function. May be repeated.
    """

    examples: tuple[str, ...] = ()
    tolerance: float | None = None
    check: tuple[str, ...] = ()

    def gates(self, common: Common) -> Gates:
        files = [*map(common.location, self.examples)] or None
        return Gates(files, self.tolerance, checks=self.check, **self.chosen())


@Parameter(name="*", group="Gates")
@dataclass(frozen=True, kw_only=True)
class Gating(Checking):
    """
    Args:
        metric: NAME=NUMBER, recorded with the version. May be repeated.
    """

    metric: tuple[str, ...] = ()

    def arguments(self, common: Common) -> dict[str, Any]:
        return {"gates": self.gates(common), "metrics": self._metrics()}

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


CHECKING, GATING, KEEPING = Checking(), Gating(), Keeping()


def publish(
    source: str,
    base: str,
    /,
    *,
    server: ServerName | None = None,
    signature: str | None = None,
    label: str | None = None,
    step: int | None = None,
    force: bool = False,
    dry_run: bool = False,
    link: bool = False,
    no_sync: bool = False,
    gating: Gating = GATING,
    keeping: Keeping = KEEPING,
    explaining: Explaining = EXPLAINING,
    templating: Templating = TEMPLATING,
    common: Clustered = CLUSTERED,
) -> None:
    """Check a model or checkpoint, and make it the next version that the server loads.

    Args:
        source: A model, a Keras file, or with --template a checkpoint.
        base: The server's base path, as a path or URL.
        server: With triton, the base is one model of a repository, and a SavedModel is translated
            to ONNX. A base keeps the server of its first publish.
        signature: The one to translate for Triton, if not the only one or serving_default.
        label: Compare with this label's version instead of the highest, and then move the label.
        step: The training step. A lower one is refused after a higher one.
        force: Publish even what is already there, withdrawn, or older. The gates still run.
        dry_run: With --template, print how the checkpoint matches it, and write nothing.
        link: Share unchanged files between versions by hard links, and so any later damage too.
        no_sync: Do not wait for the disk. A power cut may then lose the version.
    """
    if dry_run:
        show_match(common.source(source), templating, common)
        return
    with progress_bar("Publishing") as progress:
        request = PublishRequest(
            common.source(source),
            common.location(base),
            server=server,
            signature=signature,
            label=label,
            step=step,
            force=force,
            link=link,
            durable=not no_sync,
            progress=progress,
            **gating.arguments(common),
            **keeping.arguments(common),
            **vars(explaining),
            **templating.arguments(common),
        )
        report = common.runner().start(publishing.publish_model, request)
    emit(report, common.json, _describe_publication)


def describe_waivers(gates: Iterable[GateResult]) -> None:
    for gate in gates:
        if gate.status == "waived":
            say(f"Gate {gate.name}, {gate.status}: {gate.detail or 'It found nothing.'}")


def describe_translation(made: Translated | None) -> None:
    if made:
        say(f"Translated {made.signature}. onnxruntime agrees with it on the {made.checked_on}.")


def _describe_publication(report: PublishReport) -> None:
    if report.match:
        summarize_match(report.match)
    describe_translation(report.translation)
    describe_waivers(report.gates)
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
    if report.origin:
        say(f"First made from {report.origin}.")
    if report.archive:
        say(f"Archived as {report.archive}.")
    if report.retired:
        say(f"Retired: {describe_numbers(report.retired)}.")
