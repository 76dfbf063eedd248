"""The fuzz targets accept their seeds, and survive everything that fuzzing has found."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

FUZZ = Path(__file__).parents[1] / "fuzz"
TARGETS = runpy.run_path(str(FUZZ / "targets.py"))["TARGETS"]
REPLAY = """
import pathlib, targets
for path in sorted(pathlib.Path("findings").iterdir()):
    print(path.name, flush=True)
    targets.TARGETS[path.name.partition(".")[0]].run(path.read_bytes())
"""


@pytest.mark.parametrize("name", TARGETS)
def test_a_seed_reaches_the_end_of_its_parser(name):
    assert TARGETS[name].seeds
    for seed in TARGETS[name].seeds:
        TARGETS[name].parse(seed)


def test_no_finding_crashes_or_hangs():
    """In another process, since some of them did so in C."""
    command = [sys.executable, "-c", REPLAY]
    result = subprocess.run(command, cwd=FUZZ, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
    assert len(result.stdout.split()) >= 3
