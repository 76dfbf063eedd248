"""What a release stored opens, whole, in every later one. The fixtures are never regenerated."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest

import savedflow as sf
from support.command import savedflow

FORMAT_1 = Path(__file__).parent / "fixtures/format-1"
DIGEST = "7d75fa596e3f1c3b8003ebc1e58e5149"


def scores(source):
    call = sf.load(source).signatures["serving_default"]
    return call(words=["três", "one", "other"])["score"].tolist()


@pytest.mark.parametrize("name", ["archive", "archive-zstd", "savedmodel"])
def test_a_model_of_format_1_opens_and_can_be_replaced(tmp_path, name):
    place = shutil.copytree(FORMAT_1 / name, tmp_path / name)
    assert (sf.verify(place).unchecked, scores(place)) == ([], [3, 1, 0])
    model = sf.load(place)
    np.testing.assert_array_equal(model.large.numpy().ravel(), np.arange(2**16) % 7)
    assert (model.half.dtype.name, model.half.numpy().tolist()) == ("bfloat16", [1.5, -2])
    assert model.names.numpy().tolist() == [b"a", b""]
    assert sf.inspect(place).digest == sf.convert(place, place, overwrite=True).digest == DIGEST


def test_a_serving_base_of_format_1_opens_and_goes_on(tmp_path, request):
    base = shutil.copytree(FORMAT_1 / "base", tmp_path / "base")
    assert [(v.number, v.status, v.step, v.pinned) for v in sf.history(base).versions] == [
        (4, "withdrawn", 4, False),
        (3, "live", 3, False),
        (2, "kept", 2, True),
        (1, "retired", 1, False),
    ]
    assert (sf.verify(base).unchecked, scores(base)) == ([], [9, 3, 0])
    assert sf.publish(base / "3", base).outcome == "unchanged"

    run, checkpoint = sf.Location("memory://run"), io.BytesIO()  # where its watcher looked
    request.addfinalizer(run.remove_tree)
    np.savez(checkpoint, scores=np.float32([5, 10, 15, 0]))
    (run / "step-5.npz").write(checkpoint.getvalue())
    savedflow("watch", run, base, "--template", base / "2", "--once", "--direct", "--settle=0")
    assert (sf.history(base).live, scores(base)) == (5, [15, 5, 0])
