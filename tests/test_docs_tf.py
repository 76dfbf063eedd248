import re
import subprocess
import sys

import pytest

from support.pages import PAGES, code_of


@pytest.mark.parametrize("page", [p for p in PAGES if code_of(p).strip()], ids=lambda p: p.name)
def test_examples_run(page, tmp_path, request):
    code = code_of(page)
    if re.search(r"\bflows\b|\bprefect\b|\bdeployments\b", code):
        request.getfixturevalue("prefect_server")
    script = tmp_path / "page.py"
    script.write_text(code, encoding="utf-8")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
