"""A PyTorch module as an ONNX template."""

import copy
import re

import numpy as np
import onnx
import pytest
import torch
import transformers
from torch import nn

import savedflow as sf
from savedflow.serializer.errors import InvalidArgumentError, MismatchError, TracingError
from support.command import savedflow
from support.torch_models import IDS, Tagger, assert_serves, served, trained


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    model, folder = Tagger(), tmp_path_factory.mktemp("export") / "template"
    model.mix.eval()
    model.mix.weight.grad = torch.ones(12, 12)
    model.conv = torch.compile(model.conv)
    before = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    sf.save(nn.DataParallel(model), folder, layout="onnx", examples=IDS[:1].numpy())
    return model, folder, before, torch.get_rng_state()


def test_the_live_module_is_left_as_it_was(exported):
    model, _, (state, random), random_after = exported
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)
    assert (model.training, model.norm.training, model.mix.training) == (True, True, False)
    assert model.mix.weight.grad.all()
    assert torch.equal(random, random_after)


def test_the_template_has_the_modules_own_weights_and_any_batch_size(exported):
    model, folder, *_ = exported
    plain = Tagger().eval()
    plain.load_state_dict({k.replace("_orig_mod.", ""): v for k, v in model.state_dict().items()})
    for rows in (IDS[:1], IDS.repeat(3, 1)):
        assert_serves(folder, plain, rows)


def test_the_graph_is_named_plainly_and_holds_no_path_and_no_cast_like(exported):
    file = exported[1] / "model.onnx"
    graph = onnx.load(file).graph
    ends = [onnx.helper.printable_value_info(value) for value in (*graph.input, *graph.output)]
    assert ends == ["%ids[INT64, batchx4]", "%output[FLOAT, batchx4x10]"]
    assert {"conv.weight", "norm.running_var", "position"} < {t.name for t in graph.initializer}
    assert b".py" not in file.read_bytes()
    assert "CastLike" not in {node.op_type for node in graph.node}


def test_the_command_takes_examples_from_the_factory_and_frees_the_axes_that_differ(tmp_path):
    (tmp_path / "net.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def forward(self, x, mask, scale=1):\n"
        "        y = super().forward(x) * mask * scale\n"
        "        return {'pooled': y.sum(1), 'layers': (y, None), 'mask': mask}\n"
        "def build():\n"
        "    calls = [(torch.randn(2, n, 3), torch.ones(2, n, 1), 2) for n in (1, 4)]\n"
        "    return Net(3, 2).bfloat16(), calls\n"
    )
    factory = f"{tmp_path / 'net.py'}:build"
    savedflow("export", factory, tmp_path / "t", "--layout", "onnx", "--direct")
    layer, x, mask = nn.Linear(3, 2), torch.randn(5, 9, 3), torch.rand(5, 9, 1)
    torch.save(layer.state_dict(), tmp_path / "c.pt")
    sf.convert(tmp_path / "c.pt", tmp_path / "m", template=tmp_path / "t", layout="onnx")
    found = sf.load(tmp_path / "m").signatures["serving_default"](x=x.numpy(), mask=mask.numpy())
    assert set(found) == {"pooled", "layers_0", "mask_output"}
    np.testing.assert_allclose(found["pooled"], (layer(x) * mask * 2).sum(1).detach(), atol=1e-5)


class Recurrent(nn.LSTM):
    def forward(self, batch):
        state = tuple(part[None] for part in batch["state"])
        return super().forward(batch["x"], state)[0]


def test_nested_inputs_are_named_as_their_answers_and_an_lstms_length_stays_free(tmp_path):
    def batch(rows, length):
        return {"x": torch.randn(rows, length, 3), "state": tuple(torch.randn(2, rows, 4))}

    model, base = Recurrent(3, 4, batch_first=True), tmp_path / "base"
    sf.save(model, tmp_path / "t", layout="onnx", examples=[batch(2, 3), batch(2, 5)])
    model, inputs, file = trained(model), batch(4, 9), tmp_path / "checkpoint.tar"
    sf.record_answers(file, inputs, model(inputs))
    torch.save(model.state_dict(), file)
    assert sf.publish(file, base, template=tmp_path / "t", server="triton").answers == "passed"
    assert {*sf.load(base).signatures["serving_default"].inputs} == {"x", "state_0", "state_1"}
    declared = (base / "config.pbtxt").read_text().partition("output")[2]
    assert re.findall(r"-?\b\d+\b", declared)[-2:] == ["-1", "4"]


class Tempered(nn.Linear):
    heat = 2.0

    def get_extra_state(self):
        return self.heat

    def set_extra_state(self, state):
        self.heat = state

    def forward(self, x):
        return super().forward(x) / (self.heat if x.shape[1] <= 64 else 1)


def test_what_the_template_cannot_follow_is_warned_of(tmp_path):
    examples = [(torch.randn(2, length, 3),) for length in (2, 5)]
    longest, extra = sf.save(Tempered(3, 3), tmp_path, layout="onnx", examples=examples).warnings
    assert "axis 1 of 'x' is at most 64" in longest
    assert "No checkpoint replaces _extra_state" in extra


class Viewing(nn.Linear):
    def __init__(self):
        super().__init__(3, 3)
        self.turned = self.weight.data.T

    def forward(self, x):
        return super().forward(x) @ self.turned


class Counting(nn.Linear):
    def forward(self, x):
        return super().forward(x).reshape(len(x), -1)


class Branching(nn.Linear):
    def forward(self, x):
        return super().forward(x) * (2 if x.shape[0] > 8 else 1)


class Paired(nn.Linear):
    def forward(self, x):
        return super().forward(x).reshape(2, 3)


class Deciding(nn.Linear):
    def forward(self, x):
        return super().forward(x) if x.sum() > 0 else x


class Renaming(nn.Linear):
    def _save_to_state_dict(self, destination, prefix, keep_vars):
        destination["packed"] = torch.cat([self.weight, self.bias[None]])


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (Viewing, "With other weights .* 'output' differs"),
        (lambda: Counting(3, 3), "fixes axis 0 of 'x' at 2"),
        (lambda: Branching(3, 3), "fixes axis 0 of 'x' at 8"),
        (lambda: Paired(3, 3), "takes the example, but not with 3 rows"),
        (lambda: Deciding(3, 3), "save again.\nGuardOnDataDependent"),
        (lambda: Renaming(3, 3), "leaves out or changes weight, bias"),
        (lambda: nn.Linear(3, 3, device="meta"), "weight is a meta"),
        (lambda: nn.Linear(4, 3), "PyTorch could not save this Linear"),
    ],
)
def test_a_module_that_cannot_be_proven_is_refused(tmp_path, build, words):
    with pytest.raises(TracingError, match=words):
        sf.save(build(), tmp_path / "t", layout="onnx", examples={"x": torch.randn(2, 3)})
    assert not (tmp_path / "t").exists()


@pytest.mark.parametrize("examples", [None, [], [[1.0, 2.0]], torch.ones(0, 3), "text"])
def test_examples_must_be_a_batch(tmp_path, examples):
    with pytest.raises(InvalidArgumentError, match="Give `examples` as a batch"):
        sf.save(nn.Linear(3, 3), tmp_path / "t", layout="onnx", examples=examples)


class Logits(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, pixels):
        return self.inner(pixels).logits


def test_hugging_faces_names_on_disk_fill_the_template_of_a_wrapper(tmp_path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 4, "patch_size": 2}
    config = transformers.ViTConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    model, x = Logits(transformers.ViTForImageClassification(config)), torch.rand(2, 3, 4, 4)
    sf.save(model, tmp_path / "t", layout="onnx", examples=x)
    model = trained(model)
    model.inner.save_pretrained(tmp_path / "disk")
    torch.save(model.state_dict(), tmp_path / "memory.pt")
    stored = sf.read_variables(tmp_path / "disk" / "model.safetensors")
    assert len(stored.keys() - model.inner.state_dict().keys()) > 10
    for name in ("disk/model.safetensors", "memory.pt"):
        options = {"template": tmp_path / "t", "layout": "onnx", "overwrite": True}
        sf.convert(tmp_path / name, tmp_path / "m", **options)
        assert_serves(tmp_path / "m", model, x)


class Turned(transformers.PreTrainedModel):
    """Stores one square matrix transposed, under the name that it has in memory."""

    def __init__(self):
        super().__init__(transformers.PreTrainedConfig())
        self.fc = nn.Linear(3, 3)
        loading = transformers.core_model_loading
        turn = loading.WeightConverter("fc.weight", "fc.weight", [loading.Transpose(0, 1)])
        self.post_init()
        self._weight_conversions = [turn]

    def forward(self, x):
        return self.fc(x)


def test_a_weight_that_hugging_face_stores_rearranged_needs_answers(tmp_path):
    model, x = Turned(), torch.randn(4, 3)
    report = sf.save(model, tmp_path / "t", layout="onnx", examples=x)
    assert "fc.weight in another form" in report.warnings[0]
    model, options = trained(model), {"template": tmp_path / "t", "layout": "onnx"}
    model.save_pretrained(tmp_path / "disk")
    torch.save(model.state_dict(), tmp_path / "c.pt")
    with pytest.raises(MismatchError, match=r"fc\.weight rearranged"):
        sf.convert(tmp_path / "disk/model.safetensors", tmp_path / "m", **options)
    sf.record_answers(tmp_path / "c.pt", x.numpy(), model(x).detach().numpy())
    sf.convert(tmp_path / "c.pt", tmp_path / "m", **options)
    np.testing.assert_allclose(served(tmp_path / "m", x), model(x).detach(), atol=1e-5)
