"""How a match that fails is put into words, whatever the template's format."""

from collections.abc import Sequence

from savedflow.serializer.collecting import grouped
from savedflow.serializer.errors import some
from savedflow.serializer.match_report import Pairing, Unused

NO_VALUE = "the checkpoint has no value for it"
NO_AVERAGES = "It holds no moving averages that can be told from its other values."
NOTHING_FITS = "None of its values would go into the template."
REMEDIES = {
    "different": "Use a template that was exported from the model that wrote this checkpoint.",
    "missing": "Name a value with --map, or keep the template's with --keep-variable.",
    "ambiguous": "Name each value with --map.",
    "unused": "Name the model's root with --root, or let values go unused with --ignore.",
}


def faults(rows: Sequence[Pairing], unused: Sequence[Unused]) -> tuple[list[str], set[str]]:
    """The problems and their kinds. Variables that fail for one reason share a sentence."""
    groups: dict[tuple[str, str], list[str]] = grouped(
        ((r.status, r.note), r.variable) for r in rows if r.status not in ("matched", "kept")
    )
    if unused:
        reason = "the template has no place for it"
        groups["unused", reason] = [f"{item.name} {item.spec}" for item in unused]
    problems = [f"{status}: {some(names, 8)}: {note}." for (status, note), names in groups.items()]
    return problems, {status for status, _ in groups}
