"""A sample of ``benchmarks/tolerances.py``, and the outputs that need a rule of their own."""

import runpy

import numpy as np
import pytest

from savedflow.releases.gates.closeness import TOLERANCES, difference
from support.pages import ROOT


def test_the_defaults_tell_a_trained_model_from_wrong_ones():
    measuring = runpy.run_path(str(ROOT / "benchmarks/tolerances.py"))
    pairs = list(measuring["trained_pairs"]("classes", ["float16", "bfloat16"]))
    assert len(pairs) == 6 + 4 * 3
    for pair in pairs:
        allowed = TOLERANCES["float16" if pair.trainer == "tf32" else pair.trainer]
        [share] = pair.shares(32)
        assert (share <= allowed) == pair.right, pair[:3]
        if pair.right and pair.trainer != "tf32":
            assert max(pair.shares(1) + pair.shares(2)) <= allowed, pair[:3]


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize(
    ("recorded", "wrong"),
    [
        ([[-1e9, 1.0, 2.0]], [[-1e9, 1.5, 2.0]]),
        ([[-1e4, -1e4, -1e4, 0.5]] * 8, [[-1e4, -1e4, -1e4, 0.7]] * 8),
        ([[-1e9, 1.0, 2.0]], [[0.0, 1.0, 2.0]]),
        ([[0.999, 0.001]], [[0.9985, 0.0015]]),
        ([[0.001], [0.002]], [[0.0015], [0.002]]),
    ],
)
def test_masks_and_rare_classes_hide_nothing(precision, recorded, wrong):
    recorded = np.float32(recorded)
    assert difference(np.nextafter(recorded, 0), recorded, precision)[1] == 0
    assert difference(np.float32(wrong), recorded, precision)[1] > TOLERANCES[precision]
