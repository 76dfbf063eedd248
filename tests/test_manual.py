"""The manual's links and commands, which need only the base install."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import savedflow as sf
from support.pages import MANUAL, PAGES, PYTORCH_TUTORIAL, ROOT, commands_of, files_of, is_shown


def links_of(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    return [page.parent / target for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", prose)]


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    assert [target for target in links_of(page) if not target.exists()] == []


def test_the_index_and_the_site_list_every_page():
    index = ROOT / "docs/index.md"
    assert {index, *links_of(index)} == set(MANUAL) == set(ROOT.glob("docs/**/*.md"))


@pytest.mark.slow
def test_the_commands_print_what_the_pages_show(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for page in (page for page in MANUAL if page != PYTORCH_TUTORIAL):
        for name, text in files_of(page):
            (tmp_path / name).write_text(text, encoding="utf-8")
        for command, shown in commands_of(page):
            printed = subprocess.run(
                command,
                shell=True,
                cwd=tmp_path,
                env=os.environ | {"PATH": path, "COLUMNS": "400"},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            ).stdout
            assert is_shown(shown, printed, tmp_path), f"{page.name}: {command}\n{printed}"
    assert sf.history(tmp_path / "serving").versions[0].status == "withdrawn"
