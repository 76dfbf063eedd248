"""The commands that look after a base path's versions: promote, rollback, pin and unpin."""

import contextlib
import sys

from savedflow.cli.history import describe_history, describe_metrics
from savedflow.cli.options import COMMON, EXPLAINING, WRITING, Common, Explaining, Writing
from savedflow.cli.publishing import CHECKING, Checking, describe_waivers
from savedflow.cli.terminal import emit, say, warn
from savedflow.jobs import publishing
from savedflow.releases.outcomes import PromotionReport
from savedflow.releases.request import PromoteRequest, RollbackRequest


def promote(
    base: str,
    version: str,
    label: str,
    /,
    *,
    checking: Checking = CHECKING,
    explaining: Explaining = EXPLAINING,
    common: Writing = WRITING,
) -> None:
    """Move a label to a version, after comparing that with the one that the label leaves.

    Args:
        base: The base path.
        version: A version's number, or a label that is on it.
        label: The label to move there, such as prod. It is made if it is new.
    """
    gates = checking.gates(common)
    request = PromoteRequest(common.location(base), version, label, gates=gates, **vars(explaining))
    with contextlib.redirect_stdout(sys.stderr):  # what a check prints is not the result
        report = common.runner().start(publishing.promote_model, request)
    emit(report, common.json, _describe_promotion)


def rollback(
    base: str,
    /,
    *,
    to: int | None = None,
    label: str | None = None,
    explaining: Explaining = EXPLAINING,
    common: Writing = WRITING,
) -> None:
    """Return a label to where it was, or make an earlier version live by removing the later ones.

    Args:
        base: The server's base path.
        to: The version. By default the one before the live one, or where the label was before.
        label: Only move this label back, and delete nothing.
    """
    request = RollbackRequest(common.location(base), to=to, label=label, **vars(explaining))
    emit(common.runner().start(publishing.rollback_model, request), common.json, say)


def pin(
    base: str, version: int, /, *, explaining: Explaining = EXPLAINING, common: Common = COMMON
) -> None:
    """Keep a version, whatever the retention says.

    Args:
        base: The server's base path.
        version: Its number.
    """
    history = publishing.pin(common.location(base), version, **vars(explaining))
    emit(history, common.json, describe_history)


def unpin(
    base: str, version: int, /, *, explaining: Explaining = EXPLAINING, common: Common = COMMON
) -> None:
    """Let retention or a rollback remove a version again.

    Args:
        base: The server's base path.
        version: Its number.
    """
    history = publishing.pin(common.location(base), version, pinned=False, **vars(explaining))
    emit(history, common.json, describe_history)


def _describe_promotion(report: PromotionReport) -> None:
    describe_waivers(report.gates)
    warn(report.warnings)
    say(report.reason)
    if passed := [gate.name for gate in report.gates if gate.status == "passed"]:
        say(f"Gates passed: {', '.join(passed)}.")
    if report.metrics:
        say(f"Metrics: {describe_metrics(report.metrics)}.")
