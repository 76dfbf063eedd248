"""How a checkpoint's values went into a template, or why they cannot."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from savedflow.serializer.errors import MismatchError
from savedflow.serializer.report import Report

Status: TypeAlias = Literal["matched", "kept", "missing", "different", "ambiguous", "stale"]
Purpose: TypeAlias = Literal["weight", "optimizer", "counter", "seed", "metric", "state", "ignored"]

_SHOWN = 12


@dataclass(frozen=True)
class Pairing:
    """One variable, table or baked value of the template.

    Attributes:
        variable: Its name, as ``Matching`` takes it.
        key: Its key among the template's tensors; empty for a value that is only in the graph.
        spec: Its dtype and shape, as in ``float32[3, 4]``.
        source: The name of its value in the checkpoint.
        note: Why it is kept or refused.
    """

    variable: str
    key: str
    spec: str
    status: Status
    source: str | None = None
    note: str = ""


@dataclass(frozen=True)
class Unused:
    """A value of the checkpoint that the template has no place for."""

    name: str
    spec: str
    purpose: Purpose


@dataclass(frozen=True)
class MatchReport(Report):
    """The whole match. It can be used only if there are no ``problems``.

    Attributes:
        rule: What the names were matched by.
        root: Where the model was found in the checkpoint.
        step: The training step, if the checkpoint holds one.
        unused: Weights of the checkpoint that went nowhere. Each is a problem.
        leftovers: Unused optimizer state, counters, seeds and the like, which are normal.
        problems: One sentence for each reason to refuse.
        remedy: What the user can do about them.
        warnings: What could not be checked.
        guessed: Variables whose names left a doubt, and which took the likeliest value.
    """

    source: str
    template: str
    template_digest: str | None
    rule: str
    root: str | None
    step: int | None
    variables: tuple[Pairing, ...]
    unused: tuple[Unused, ...] = ()
    leftovers: tuple[Unused, ...] = ()
    problems: tuple[str, ...] = ()
    remedy: str = ""
    warnings: tuple[str, ...] = ()
    guessed: tuple[str, ...] = ()

    def check(self) -> None:
        """Raise ``MismatchError`` if there are problems."""
        if not self.problems:
            return
        lines = [f"- {problem}" for problem in self.problems[:_SHOWN]]
        if len(self.problems) > _SHOWN:
            lines.append(f"- and {len(self.problems) - _SHOWN} more, which --dry-run lists")
        heading = f"{self.source} does not fit the template {self.template}:"
        raise MismatchError("\n".join([heading, *lines, self.remedy]))
