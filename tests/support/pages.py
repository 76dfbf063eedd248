"""The Python examples in the README and the docs."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("CONTRIBUTING.md")), *sorted(ROOT.glob("docs/*.md"))]


def code_of(page):
    """The page's Python blocks as one script, whose line numbers are the page's."""
    text = page.read_text(encoding="utf-8")
    lines = [""] * (text.count("\n") + 1)
    for block in re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        start, own = text.count("\n", 0, block.start(1)), block[1].splitlines()
        lines[start : start + len(own)] = own
    return "\n".join(lines)
