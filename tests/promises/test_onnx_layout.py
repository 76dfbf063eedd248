"""The first two promises, for the layout whose graph is also its index."""

import pytest

import savedflow as sf
from support import damage, faults, jobs

pytest.importorskip("onnx")

PAIRS = [(None, "onnx"), ("onnx", "onnx"), ("savedmodel", "onnx"), ("onnx", "savedmodel")]
PAIRS += [("zarr", "onnx"), ("onnx", "zarr")]
JOBS = [
    *(jobs.Save(*pair) for pair in PAIRS),
    jobs.Publish(1, 1, jobs.ONNX),
]


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS, ids=str)
def test_stopped_at_any_change_a_destination_is_whole(folder, job):
    faults.sweep(job, folder, "stop", stride=7)


def test_every_damaged_file_is_named(tmp_path):
    caught = damage.damage_every_file(sf.Location(tmp_path), "onnx")
    assert caught.keys() >= {"flipped", "truncated", "swapped", "missing"}
