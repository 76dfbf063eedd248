"""A watcher's costs grow no faster than its work."""

import gc
import os
import time
import tracemalloc

import numpy as np
import pytest

import savedflow as sf
from savedflow.releases.watching import finding, watcher
from support.watching import Run, watch


@pytest.mark.parametrize("age", [0, 9000])
@pytest.mark.parametrize("policy", ["all", "latest"])
def test_damaged_checkpoints_cost_in_proportion(tmp_path, monkeypatch, age, policy):
    looked_at, describe, open_one = [], finding.Finder._describe, watcher._open
    monkeypatch.setattr(finding.Finder, "_describe", lambda *a: looked_at.append(1) or describe(*a))
    monkeypatch.setattr(watcher, "_open", lambda one: looked_at.append(1) or open_one(one))

    def cost(count):
        run = Run(tmp_path / str(count))
        run.folder.mkdir()
        for step in range(count):
            (path := run.folder / f"ckpt-{step}.npz").touch()
            os.utime(path, (time.time() - age - 1 + step / 1000,) * 2)
        looked_at.clear()
        report = run.watch(policy=policy)
        assert len(report.refused if age else report.waiting) == count
        return len(looked_at)

    assert cost(64) < 2.2 * cost(32)


def test_a_checkpoint_that_vanishes_from_a_crowd_is_not_called_damaged(tmp_path):
    run = Run(tmp_path)
    run.folder.mkdir()
    for step in range(80):
        (path := run.folder / f"ckpt-{step}.npz").touch()
        os.utime(path, (1000 + step,) * 2)
    report = run.watch(
        policy="all", on_result=lambda _: (run.folder / "ckpt-9.npz").unlink(missing_ok=True)
    )
    assert [result.checkpoint for result in report.skipped] == ["ckpt-9.npz"]


class Table(sf.Module):
    def __init__(self):
        self.w = sf.Variable(np.zeros(1 << 18, "float32"))

    @sf.function(input_signature=[sf.TensorSpec([None], "int64")])
    def __call__(self, x):
        return {"y": (self.w * 2)[x]}


def test_checked_models_are_let_go_without_waiting_for_the_collector(tmp_path):
    sf.save(Table(), tmp_path / "template")
    (tmp_path / "run").mkdir()
    for step in range(1, 17):
        np.savez(tmp_path / f"run/ckpt-{step}.npz", w=np.full(1 << 18, step, "float32"))
    (tmp_path / "examples.json").write_text('{"instances": [0, 1]}')
    held = []
    gc.disable()
    tracemalloc.start()
    try:
        report = watch(
            tmp_path / "run",
            tmp_path / "base",
            template=tmp_path / "template",
            gates=sf.Gates(examples=tmp_path / "examples.json"),
            policy="all",
            durable=False,
            on_result=lambda _: held.append(tracemalloc.get_traced_memory()[0]),
        )
    finally:
        tracemalloc.stop()
        gc.enable()
    assert len(report.published) == 16
    assert max(held[10:]) - max(held[:10]) < 2 << 20  # the first eight fill the cache of blocks
