"""Markdown in which names and messages stay text, whatever they hold."""

import re
from collections.abc import Iterable, Sequence

# Marks, underscores that could begin or end emphasis, and what turns an address into a link.
_MARKUP = re.compile(
    r"[\\`*\[\]<>|&#~@$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE
)
_MOST_BULLETS = 200
_LONGEST = 2000


def text(value: object) -> str:
    """One line, to follow other text or to fill a cell."""
    shown = "" if value is None else " ".join(str(value)[:_LONGEST].split())
    printable = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shown)
    return _MARKUP.sub(r"\\\g<0>", printable)


def bullets(lines: Iterable[str]) -> str:
    items = [line.strip().removeprefix("- ") for line in lines if line.strip()]
    if len(items) > _MOST_BULLETS:
        items[_MOST_BULLETS:] = [f"And {len(items) - _MOST_BULLETS} more lines."]
    return "\n".join(f"- {text(item)}" for item in items)


def table(header: Sequence[str], rows: Sequence[Sequence[object]], most: int = 50) -> str:
    """Nothing if there are no rows."""
    cells = [header, ["---"] * len(header), *([*map(text, row)] for row in rows[:most])]
    more = f"\n\nAnd {len(rows) - most} more." if len(rows) > most else ""
    return "\n".join(f"| {' | '.join(row)} |" for row in cells) + more if rows else ""


def page(title: str, sections: dict[str, str]) -> str:
    """Empty sections are left out, and so is an empty heading."""
    parts = [f"### {head}\n\n{body}" if head else body for head, body in sections.items() if body]
    return "\n\n".join([f"## {text(title)}", *parts])
