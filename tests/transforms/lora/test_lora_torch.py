"""PEFT's own merge is the oracle."""

import copy
import functools
import json

import numpy as np
import peft
import pytest
import safetensors.torch
import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

import savedflow as sf
from support.watching import watch

pytestmark = pytest.mark.filterwarnings("ignore")  # PEFT's, about the variants that are tried
IDS = torch.tensor([[1, 2, 3, 4], [5, 6, 7, 0]])


class Net(nn.Module):
    """Has each kind of layer that PEFT adapts, square ones among them, and tied weights."""

    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(8, 6), nn.Embedding(6, 6)
        self.block = nn.ModuleDict({"up": nn.Linear(6, 4), "square": nn.Linear(4, 4)})
        self.c_attn, self.c_proj = Conv1D(6, 4), Conv1D(6, 6)
        self.line, self.plane = (
            nn.Conv1d(4, 4, 3, padding=1),
            nn.Conv2d(1, 2, (3, 1), padding="same"),
        )
        self.head, self.lm_head = nn.Linear(6, 3), nn.Linear(6, 8, bias=False)
        self.lm_head.weight = self.words.weight

    def forward(self, ids):
        x = self.block.square(self.block.up(self.words(ids) + self.places(ids % 6)).tanh())
        x = self.plane(self.line(self.c_proj(self.c_attn(x)))[:, None]).mean(1)
        return torch.cat([self.head(x), self.lm_head(x)], -1)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    place = tmp_path_factory.mktemp("lora") / "template"
    sf.save(Net().eval(), place, layout="onnx", examples=IDS)
    return place


@pytest.fixture
def net(tmp_path):
    torch.manual_seed(1)
    net = Net().eval()
    safetensors.torch.save_model(net, tmp_path / "base.safetensors")
    return net


def adapted(net, folder, targets=("up",), **options):
    config = peft.LoraConfig(**{"r": 2, "lora_alpha": 5, "target_modules": list(targets)} | options)
    model = peft.get_peft_model(copy.deepcopy(net), config).eval()
    with torch.no_grad():
        for value in model.parameters():
            value += value.requires_grad * torch.randn_like(value) / 3
    model.save_pretrained(folder, save_embedding_layers="places" in targets)
    return model


@pytest.fixture
def merge(tmp_path, template):
    def convert(base="base.safetensors", **options):
        matching = sf.Matching(adapter=tmp_path / "adapter")
        options |= {"template": template, "matching": matching, "layout": "onnx"}
        return sf.convert(tmp_path / base, tmp_path / "out", overwrite=True, **options)

    return convert


def assert_merged(place, model):
    theirs, ours = copy.deepcopy(model).merge_and_unload().state_dict(), sf.read_variables(place)
    assert len(theirs.keys() & ours.keys()) == len(theirs) - 1
    for name in theirs.keys() & ours.keys():
        np.testing.assert_allclose(ours[name][:], theirs[name], atol=2e-6, rtol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    ("targets", "options"),
    [
        (["up", "square"], {}),
        (["c_attn", "c_proj"], {"fan_in_fan_out": True}),
        (["c_proj"], {}),
        (["up", "c_attn"], {}),
        (["line", "plane"], {"init_lora_weights": "gaussian"}),
        (["places"], {"init_lora_weights": False}),
        (["up"], {"use_rslora": True, "init_lora_weights": "orthogonal"}),
        (["up"], {"modules_to_save": ["head"], "bias": "lora_only"}),
        (["up"], {"bias": "all"}),
        (["up", "square", "head"], {"rank_pattern": {"up": 3}, "alpha_pattern": {"^bl.*re": 9}}),
    ],
)
def test_the_merge_is_pefts(tmp_path, net, merge, targets, options):
    model = adapted(net, tmp_path / "adapter", targets, **options)
    sf.record_answers(tmp_path / "adapter", IDS, model(IDS))
    assert merge().answers == "passed"
    assert_merged(tmp_path / "out", model)


def test_the_base_may_be_wrapped_narrow_and_without_the_new_head(tmp_path, net, merge):
    state = {f"module.{k}": v for k, v in net.bfloat16().state_dict().items() if k[:4] != "head"}
    torch.save({"model": state, "step": 3}, tmp_path / "base.pt")
    sf.record_answers(tmp_path / "base.pt", IDS, net.float()(IDS))
    model = adapted(net, tmp_path / "adapter", modules_to_save=["head"])
    report = merge("base.pt")
    assert_merged(tmp_path / "out", model)
    assert report.answers == "unchecked"
    assert any("base.pt are not used" in warning for warning in report.warnings)


@pytest.mark.parametrize(
    ("targets", "options", "words"),
    [
        (["up"], {"use_dora": True}, "DoRA"),
        (["up"], {"init_lora_weights": "pissa"}, "init_lora_weights='pissa'"),
        (["up"], {"lora_bias": True}, "lora_bias"),
        (["lm_head"], {}, "adapts the tied weight 'lm_head.weight'"),
        (["words"], {}, "adapts the tied weight 'words.weight'"),
        (["up"], {"modules_to_save": ["words"]}, "replaces the tied weight 'words.weight'"),
        (["up", "c_proj"], {}, "both Linear and Conv1D"),
        (["up"], {"alpha_pattern": {"up": 1, "block.up": 2}}, "several values for 'block.up'"),
    ],
)
def test_what_no_merge_is_known_to_reproduce_is_refused(
    tmp_path, net, merge, targets, options, words
):
    adapted(net, tmp_path / "adapter", targets, **options)
    with pytest.raises(sf.UnsupportedError, match=words):
        merge()


@pytest.mark.parametrize(
    ("change", "words"),
    [({"new_idea": 0.5}, "'new_idea'"), ({"peft_type": "IA3"}, "IA3"), ({"r": 4}, "the rank 4")],
)
def test_a_configuration_that_is_not_understood_is_refused(tmp_path, net, merge, change, words):
    adapted(net, tmp_path / "adapter")
    file = tmp_path / "adapter/adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(sf.UnsupportedError, match=words):
        merge()


def test_an_adapter_needs_its_own_model(tmp_path, net, merge, template):
    adapted(
        nn.ModuleDict({"up": nn.Linear(6, 4), "down": nn.Linear(4, 4)}),
        tmp_path / "adapter",
        ["down"],
    )
    with pytest.raises(sf.MismatchError, match=r"changes 'down\.weight'"):
        merge()
    adapted(nn.ModuleDict({"head": nn.Linear(5, 3)}), tmp_path / "adapter", ["head"])
    with pytest.raises(sf.MismatchError, match="checkpoint that it was trained on"):
        merge()
    with pytest.raises(sf.MismatchError, match=r"is a LoRA adapter.*--adapter"):
        sf.publish(tmp_path / "adapter", tmp_path / "served", template=template)


def test_each_watched_adapter_is_merged_into_the_one_checkpoint(tmp_path, net, template):
    run, served = tmp_path / "run", tmp_path / "served"
    options = {"template": template, "matching": {"adapter": str(run)}, "policy": "all"}
    sweep = functools.partial(watch, tmp_path / "base.safetensors", served, **options)
    models = [adapted(net, run / f"checkpoint-{n}", use_dora=n == 20) for n in (10, 20, 30)]
    for step, model in zip((10, 20, 30), models, strict=True):
        sf.record_answers(run / f"checkpoint-{step}", IDS, model(IDS))
    torch.save(net.state_dict(), run / "other.pt")
    report = sweep()
    assert [(r.step, r.answers) for r in report.published] == [(10, "passed"), (30, "passed")]
    assert [r.step for r in report.refused] == [20]
    assert_merged(served / "1", models[0])
    assert_merged(served / "2", models[2])
    assert not sweep().handled
