"""The cases of ../shared/tools/make_torch_cases.py: each model, in each of PyTorch's formats.

ResNet18 takes a minute and 500 MB, so it runs only by name: TORCH_CASES=resnet18.
"""

import json
import os
import runpy
import subprocess
import sys

import pytest

from support import torch_cases

CASES = os.getenv("TORCH_CASES", "mlp lstm transformer").split()


@pytest.mark.filterwarnings("ignore")
def test_each_checkpoint_gives_pytorchs_answers_or_is_refused(shared, tmp_path):
    write_case = runpy.run_path(str(shared / "tools/make_torch_cases.py"))["write_case"]
    for name in CASES:
        write_case(name, tmp_path / "cases" / name)
    command = [sys.executable, "-P", torch_cases.__file__, tmp_path / "cases", tmp_path / "out"]
    rows = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    allowed = {
        ("template", "answered"): ["right"],
        ("template", "unanswered"): ["refused: MismatchError"],  # nothing has proven it
        ("folded", "answered"): ["right", "refused: MismatchError"],
        ("folded", "unanswered"): ["refused: MismatchError"],
    }
    assert len(rows) >= len(CASES) * 9 * len(allowed)
    assert [row for row in rows if row[4] not in allowed[row[2], row[3]]] == []
