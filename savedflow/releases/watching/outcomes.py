"""What a watch reports."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from savedflow.serializer.report import Report
from savedflow.serializer.snapshot import AnswersStatus

Outcome: TypeAlias = Literal["published", "converted", "unchanged", "refused", "skipped"]


@dataclass(frozen=True)
class Handled(Report):
    """What became of one checkpoint.

    Attributes:
        version: The one that holds it, if any does. A refused checkpoint has one if its answers
            came only after it was published.
        answers: What came of comparing the model with the trainer's answers, if one was made.
    """

    checkpoint: str
    outcome: Outcome
    step: int | None = None
    version: int | None = None
    reason: str = ""
    answers: AnswersStatus | None = None
    warnings: tuple[str, ...] = ()

    @property
    def is_checked(self) -> bool:
        return self.answers in ("passed", "inconclusive")


@dataclass(frozen=True)
class WatchReport(Report):
    """Each list has the last thousand of its kind, oldest first.

    Attributes:
        found: How many checkpoints the last listing showed, new or not.
        refused: Damaged, unlike the template, or stopped by a gate.
        skipped: Passed over for a later one, or gone before they could be read.
        waiting: The names of those that are still being written, or have no answers yet.
        warnings: About the watch as a whole, as it ended. Each checkpoint has its own.
    """

    source: str
    destination: str
    found: int = 0
    published: tuple[Handled, ...] = ()
    converted: tuple[Handled, ...] = ()
    unchanged: tuple[Handled, ...] = ()
    refused: tuple[Handled, ...] = ()
    skipped: tuple[Handled, ...] = ()
    waiting: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def handled(self) -> tuple[Handled, ...]:
        return (*self.published, *self.converted, *self.unchanged, *self.refused, *self.skipped)

    def __str__(self) -> str:
        if counts := count_outcomes(self):
            return f"{self.source}: {counts}."
        return f"{'Nothing new' if self.found else 'No checkpoints'} in {self.source}."


def count_outcomes(report: WatchReport) -> str:
    kinds = ("published", "converted", "unchanged", "refused", "skipped", "waiting")
    return ", ".join(f"{n} {kind}" for kind in kinds if (n := len(getattr(report, kind))))
