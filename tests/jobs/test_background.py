import subprocess
import sys
import threading

import numpy as np
import pytest

import savedflow as sf


def counter(size=3):
    model = sf.Module()
    model.count = sf.Variable(np.zeros(size, "float32"))
    return model


def test_training_goes_on_and_saves_land_in_order(tmp_path):
    model, go = counter(), threading.Event()
    futures = [sf.save_async(model, tmp_path / "first", progress=lambda *_: go.wait())]
    for _ in range(3):
        model.count.assign_add(np.ones(3))
        futures.append(sf.save_async(model, tmp_path / "latest", overwrite=True))
    assert not any(future.done() for future in futures)
    go.set()
    first, *_, last = [sf.load(future.result().destination) for future in futures]
    assert (first.count.numpy().tolist(), last.count.numpy().tolist()) == ([0] * 3, [3] * 3)


@pytest.mark.parametrize(("model", "message"), [(counter(), "not a model"), (7, "cannot save")])
def test_errors_come_from_the_future(tmp_path, model, message):
    (tmp_path / "notes.txt").touch()
    future = sf.save_async(model, tmp_path)
    with pytest.raises(sf.SavedflowError, match=message):
        future.result()


def test_exit_waits(tmp_path):
    script = """
import time, numpy as np, savedflow as sf
model = sf.Module()
model.w = sf.Variable(np.ones(3))
for name, layout in [("a", "zarr"), ("b", "savedmodel")]:
    sf.save_async(model, name, layout=layout, progress=lambda *_: time.sleep(0.1))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert [sf.load(tmp_path / name).w.numpy().sum() for name in "ab"] == [3, 3]
