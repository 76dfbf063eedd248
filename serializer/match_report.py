"""How a checkpoint's values went into a template, or why they cannot."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from savedflow.serializer.errors import MismatchError
from savedflow.serializer.report import Report

Status: TypeAlias = Literal["matched", "kept", "missing", "different", "ambiguous", "stale"]
Purpose: TypeAlias = Literal["weight", "optimizer", "counter", "seed", "metric", "state", "ignored"]

_SHOWN = 12
TAKE_VOCABULARIES = (
    "If a vocabulary has changed, serve the checkpoint's: --vocabularies checkpoint."
)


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
class VocabularyChange:
    """How a layer's tokens, or its bin boundaries, differ from the template's.

    Attributes:
        tokens: How many it has now, without the mask and those that stand for unknown ones.
        renumbered: Those that both have, under different ids.
    """

    layer: str
    tokens: int
    added: int
    removed: int
    renumbered: int

    @property
    def is_change(self) -> bool:
        return any((self.added, self.removed, self.renumbered))

    def __str__(self) -> str:
        counts = f"{self.added:,} added, {self.removed:,} removed, {self.renumbered:,} renumbered"
        return f"{self.layer} has {self.tokens:,} tokens: {counts}"


@dataclass(frozen=True)
class Resized:
    """A variable whose shape is not the template's."""

    variable: str
    before: tuple[int, ...]
    after: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.variable} goes from {list(self.before)} to {list(self.after)}"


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
        vocabularies: Those that were taken from the checkpoint.
        resized: The variables that changed their size.
        outdated: Layers whose tokens in the template are not the checkpoint's. The ``answers``
            gate refuses these, even if the answers agree.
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
    vocabularies: tuple[VocabularyChange, ...] = ()
    resized: tuple[Resized, ...] = ()
    outdated: tuple[str, ...] = ()

    @property
    def has_new_tokens(self) -> bool:
        return any(change.is_change for change in self.vocabularies)

    def check(self) -> None:
        """Raise ``MismatchError`` if there are problems."""
        if not self.problems:
            return
        lines = [f"- {problem}" for problem in self.problems[:_SHOWN]]
        if len(self.problems) > _SHOWN:
            lines.append(f"- and {len(self.problems) - _SHOWN} more, which --dry-run lists")
        heading = f"{self.source} does not fit the template {self.template}:"
        raise MismatchError("\n".join([heading, *lines, self.remedy]))
