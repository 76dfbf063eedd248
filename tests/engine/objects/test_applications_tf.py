"""Three small members of the sweep over keras.applications."""

import runpy
from pathlib import Path

import pytest

SWEEP = runpy.run_path(str(Path(__file__).parents[3] / "scripts/sweep_applications.py"))


@pytest.mark.parametrize(
    ("name", "options"),
    [("MobileNet", {"alpha": 0.25}), ("MobileNetV3Small", {}), ("ResNet50V2", {})],
)
def test_matches_tensorflow(name, options):
    assert SWEEP["relative_error"](name, 64, **options) < SWEEP["TOLERANCE"]
