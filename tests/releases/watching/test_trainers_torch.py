"""Watching what PyTorch's trainers write."""

import os

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp

import savedflow as sf
from savedflow.releases.watching.finding import Finder
from savedflow.releases.watching.options import Watching
from savedflow.releases.watching.selection import Selection
from support.training import export
from support.watching import watch

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed")
X = torch.ones(2, 3)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    place = tmp_path_factory.mktemp("trainers") / "template"
    sf.save(torch.nn.Linear(3, 2), place, layout="onnx", examples=X)
    return sf.Location(place)


def found(folder, template, paths, **options):
    for path in paths.split():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()
        os.utime(folder / path, (1, 1))
    finder = Finder(sf.Location(folder), Watching(**options), [], Selection(template))
    return {c.name: (c.step, c.sealed) for c in finder.find()}


def test_only_finished_weights_are_found(tmp_path, template):
    paths = """
        ckpt-1.pt optimizer.pt ckpt-1-optimizer.pth rng_state_0.pth scheduler.bin scaler.pt
        model_and_optimizer_2.pth epoch=0-step=3.ckpt last.ckpt
        dcp-4/.metadata dcp-4/__0_0.distcp dcp-4/meta.pt dcp-5/.metadata.tmp dcp-5/__0_0.distcp
        checkpoint-6/model.safetensors checkpoint-6/training_args.bin checkpoint-6/ema.pt
        checkpoint-6/trainer_state.json checkpoint-6/global_step6/mp_rank_00_model_states.pt
        checkpoint-7/model.safetensors checkpoint-7/training_args.bin
        tmp-checkpoint-8/model.safetensors checkpoint-9/model.safetensors
        hub/config.json hub/model.safetensors hub/pytorch_model.bin
        old/pytorch_model-00001-of-00001.bin old/pytorch_model.bin.index.json
        cut/pytorch_model-00001-of-00002.bin
    """
    assert found(tmp_path, template, paths) == {
        "ckpt-1.pt": (1, False),
        "model_and_optimizer_2.pth": (2, False),
        "epoch=0-step=3.ckpt": (3, False),
        "dcp-4": (4, True),
        "checkpoint-6/model.safetensors": (6, True),
        "checkpoint-9/model.safetensors": (9, False),
        "last.ckpt": (None, False),
        "hub/model.safetensors": (None, False),
        "old/pytorch_model.bin.index.json": (None, False),
    }
    assert [*found(tmp_path, template, "", pattern="ckpt-{step}")] == ["ckpt-1.pt"]
    assert [*found(tmp_path / "last.ckpt", template, "")] == ["last.ckpt"]
    assert [*found(tmp_path / "dcp-4", template, "")] == ["dcp-4"]


def test_another_template_takes_none_of_them_and_says_so(tmp_path):
    template, run = sf.Location(export(tmp_path / "template", 0)), tmp_path / "run"
    assert not found(run, template, "ckpt-1.pt")
    (warning,) = watch(run, tmp_path / "base", template=template).warnings
    assert "ckpt-1.pt is passed over" in warning
    prefix = "model.ckpt.index model.ckpt.data-00000-of-00001"
    assert found(run, template, prefix) == {"model.ckpt": (None, True)}


def test_each_writers_checkpoint_is_published_with_its_step_and_answers(tmp_path, template):
    run, base = tmp_path / "run", tmp_path / "base"

    def train(name):
        model = torch.nn.Linear(3, 2)
        sf.record_answers(run / name, X, y := model(X))
        return model.state_dict(), y.detach()

    def assert_published(name, step, y):
        (result,) = watch(run, base, template=template).handled
        assert (result.checkpoint, result.step, result.answers) == (name, step, "passed")
        (served,) = sf.load(base).signatures["serving_default"](input=X.numpy()).values()
        np.testing.assert_allclose(served, y, atol=1e-6)

    state, y = train("step-1")
    dcp.save({"model": state}, checkpoint_id=run / "step-1", no_dist=True)
    assert_published("step-1", 1, y)

    state, y = train("checkpoint-2")
    (folder := run / "checkpoint-2").mkdir()
    safetensors.torch.save_file(state, folder / "model.safetensors")
    torch.save(torch.nn.Linear(3, 2).state_dict(), folder / "optimizer.pt")
    for text in (None, '{"global_'):
        text and (folder / "trainer_state.json").write_text(text)
        assert not watch(run, base, template=template).handled
    (folder / "trainer_state.json").write_text('{"global_step": 2}')
    assert_published("checkpoint-2/model.safetensors", 2, y)

    state, y = train("last.ckpt")
    torch.save({"state_dict": state, "global_step": 3}, run / "last.ckpt")
    assert_published("last.ckpt", 3, y)
    torch.save({"state_dict": state}, named := tmp_path / "epoch=0-step=4.ckpt")
    assert sf.publish(named, tmp_path / "other", template=template).step == 4
    watch(run, tmp_path / "models", template=template, convert="onnx")
    assert (tmp_path / "models/last/model.onnx").exists()
