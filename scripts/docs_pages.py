"""A MkDocs hook that adds each command's help, and CONTRIBUTING.md, to the site."""

import io
import textwrap
from pathlib import Path

from mkdocs.exceptions import PluginError
from rich.console import Console

import savedflow
from savedflow.cli import build_app

ROOT = Path(__file__).parents[1]


def commands():
    app, sections = build_app(), []
    for name in app:
        if not name.startswith("-"):
            text = io.StringIO()
            app.help_print([name], console=Console(file=text, width=88, color_system=None))
            sections.append(f"### {name}\n\n```text\n{text.getvalue().strip()}\n```\n")
    return "\n".join(sections)


def contributing():
    text = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8").replace("](docs/", "](../")
    # Python-Markdown keeps a block in a list item only if it is indented by four spaces.
    return "".join(
        textwrap.indent(line, " ") if line.startswith("   ") else line
        for line in text.replace("\n2. ", "\n\n2. ").replace("\n3. ", "\n\n3. ").splitlines(True)
    )


def on_page_markdown(markdown, **_):
    if "<!-- contributing -->" in markdown:
        return contributing()
    if "<!-- commands -->" in markdown:
        return markdown.replace("<!-- commands -->", commands())
    return markdown


def on_page_content(html, page, **_):
    """mkdocstrings leaves out a name that it cannot see, without a warning."""
    absent = [name for name in savedflow.__all__ if f'id="savedflow.{name}"' not in html]
    if absent and page.file.src_uri == "reference/python.md":
        raise PluginError(f"The Python reference lacks {', '.join(absent)}.")
    return html
