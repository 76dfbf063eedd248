"""``savedflow clean``."""

from savedflow.cli.options import COMMON, EXPLAINING, Common, Explaining
from savedflow.cli.terminal import emit, say
from savedflow.jobs import cleaning


def clean(
    location: str,
    /,
    *,
    idle_hours: float = 24,
    explaining: Explaining = EXPLAINING,
    common: Common = COMMON,
) -> None:
    """Remove the folders that stopped runs have left behind. Models and other files stay.

    Args:
        location: A model, a serving base path, or the destination of a stopped run.
        idle_hours: How long a folder must have been left alone; 24 by default. A run that is
            still writing to a removed folder fails.
    """
    report = cleaning.clean(common.location(location), idle_hours=idle_hours, **vars(explaining))
    emit(report, common.json, _describe)


def _describe(report: cleaning.CleanReport) -> None:
    for folder in report.removed:
        say(f"Removed {folder}")
    if not report.removed:
        say(f"Nothing to remove at {report.location}.")
