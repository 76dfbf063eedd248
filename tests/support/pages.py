"""The examples in the README and the manual."""

import doctest
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
MANUAL = [
    ROOT / "docs" / name
    for name in re.findall(r"- (\S+\.md)$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.MULTILINE)
]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *MANUAL]
PYTORCH_TUTORIAL = ROOT / "docs/tutorial/pytorch.md"


def code_of(page):
    """The page's Python blocks as one script, whose line numbers are the page's."""
    text = page.read_text(encoding="utf-8")
    lines = [""] * (text.count("\n") + 1)
    for block in re.finditer(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        start, own = text.count("\n", 0, block.start(1)), block[1].splitlines()
        lines[start : start + len(own)] = own
    return "\n".join(lines)


def files_of(page):
    """The name and text of each block that the reader is told to save."""
    return re.findall(r'^```\w+ title="(.+?)"\n(.*?)^```', page.read_text("utf-8"), re.M | re.S)


def commands_of(page):
    """Each command in the page's console blocks, with the output that the page shows."""
    blocks = re.findall(r"^```console\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks), re.MULTILINE)


def is_shown(shown, printed, folder):
    """Sizes depend on the folder's name, and times on the machine."""
    texts = shown, printed.replace(str(folder), "/demo")
    return doctest.OutputChecker().check_output(
        *(re.sub(r"[\d.]+ (kB|s)\b", r"N \1", text) for text in texts),
        doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE,
    )
