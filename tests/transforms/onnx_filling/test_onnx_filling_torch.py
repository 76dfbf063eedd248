"""PyTorch's checkpoints in ONNX templates: ours, other people's, and those that nothing proves."""

import copy

import onnx
import onnxscript.optimizer
import pytest
import safetensors.torch
import torch
from torch import nn

import savedflow as sf
from savedflow.serializer.errors import CorruptModelError, InvalidArgumentError, MismatchError
from support.command import savedflow
from support.torch_models import IDS, Tagger, assert_serves, trained

UNTRAINED = Tagger().eval()
FIRST, MODEL = trained(UNTRAINED, 1), trained(UNTRAINED, 2)
STATE, OTHER = MODEL.state_dict(), FIRST.state_dict()


def under(prefix, state=STATE):
    return {prefix + name: value for name, value in state.items()}


def without(*names):
    return {name: value for name, value in STATE.items() if name not in names}


def foreign(model, file, x=IDS, **options):
    torch.onnx.export(model, (x,), file, verbose=False, **options)
    return file


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("templates")


@pytest.fixture(scope="module")
def proven(folder):
    sf.save(UNTRAINED, folder / "proven", layout="onnx", examples=IDS)
    return folder / "proven"


@pytest.fixture(scope="module")
def unfolded(folder):
    return foreign(FIRST, folder / "unfolded.onnx", optimize=False)


@pytest.fixture(scope="module")
def folded(folder):
    return foreign(FIRST, folder / "folded.onnx")


@pytest.fixture
def fill(tmp_path, proven):
    def convert(saved, template=proven, *, answers=None, gates=None, **matching):
        torch.save(saved, tmp_path / "c.pt")
        if answers is not None:
            sf.record_answers(tmp_path / "c.pt", IDS.numpy(), answers(IDS).detach().numpy())
        options = {"template": template, "matching": matching, "gates": gates, "overwrite": True}
        return sf.convert(tmp_path / "c.pt", tmp_path / "m", layout="onnx", **options)

    return convert


def beside_an_optimizer():
    model = copy.deepcopy(MODEL)
    optimizer = torch.optim.Adam(model.parameters(), lr=0)
    model(IDS).sum().backward()
    optimizer.step()
    rest = {"rng": torch.get_rng_state(), "loss": torch.tensor(0.5)}
    return {"model": model.state_dict(), "optimizer": optimizer.state_dict(), **rest}


@pytest.mark.parametrize(
    ("saved", "root"),
    [
        (lambda: STATE, ""),
        (beside_an_optimizer, "model"),
        (lambda: torch.compile(nn.DataParallel(MODEL)).state_dict(), "_orig_mod.module"),
        (lambda: {k.replace("mix.", "mix._orig_mod."): v for k, v in STATE.items()}, ""),
        (lambda: {k.replace("norm.", "norm.module."): v for k, v in STATE.items()}, ""),
        (lambda: {"state_dict": under("net._orig_mod.")}, "state_dict/net._orig_mod"),
        (lambda: torch.optim.swa_utils.AveragedModel(MODEL).state_dict(), "module"),
        (lambda: without("head.weight"), ""),
        (lambda: without("embed.weight", "spare.weight", "norm.num_batches_tracked"), ""),
        (lambda: STATE | {"position": MODEL.position}, ""),
    ],
)
def test_the_weights_are_found(tmp_path, fill, saved, root):
    assert fill(saved()).match.root == root
    assert_serves(tmp_path / "m", MODEL)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_narrow_floats_are_widened_exactly(tmp_path, fill, dtype):
    state = copy.deepcopy(MODEL).to(dtype).state_dict()
    fill(state)
    stored = sf.read_variables(tmp_path / "m")
    assert torch.equal(torch.tensor(stored["mix.weight"]), state["mix.weight"].float())


PARAMETERS = {name: OTHER[name] for name, _ in MODEL.named_parameters()}
TWO_SETS = [
    ({"model": OTHER, "ema": STATE}, "model", "ema"),
    (
        {"current_model_state": under("net.", OTHER), "state_dict": under("net.")},
        "current_model_state/net",
        "state_dict/net",
    ),
    (OTHER | under("module.") | {"n_averaged": torch.tensor(3)}, "", "module"),
]


@pytest.mark.parametrize(("saved", "raw", "averaged"), TWO_SETS)
def test_raw_and_averaged_weights_need_a_choice(tmp_path, fill, saved, raw, averaged):
    with pytest.raises(MismatchError, match=f"could be meant: '{raw}' and '{averaged}'"):
        fill(saved)
    for choice, model in [
        ({"root": averaged}, MODEL),
        ({"root": raw}, FIRST),
        ({"moving_averages": True}, MODEL),
    ]:
        fill(saved, **choice)
        assert_serves(tmp_path / "m", model)


@pytest.mark.parametrize(
    ("saved", "words"),
    [
        ({"model": STATE, "best": PARAMETERS}, "'model' and 'best'"),
        ({"model": STATE, "ema": {"shadow": [*PARAMETERS.values()]}}, "'model' and 'ema/shadow'"),
        (STATE | {"head.weight": OTHER["head.weight"]}, "'embed.weight' and 'head.weight' both"),
        (without("norm.running_var"), "missing: norm.running_var"),
        (STATE | {"mix.bias": torch.ones(3)}, r"mix.bias: it is float32\[12\]"),
        (copy.deepcopy(MODEL).double().state_dict(), "never narrowed"),
        (STATE | {"mix.bias": torch.ones(12).int()}, "has int32"),
        (STATE | {"gate.weight": torch.ones(3)}, "unused: gate.weight"),
        (without("mix.bias") | {"mix": {"bias": STATE["mix.bias"], "g": IDS}}, "unused: mix/g"),
        (STATE | {"seed": torch.ones(3)}, "unused: seed"),
        (under("net.") | {"probe.weight": torch.ones(3)}, "unused: probe.weight"),
        (STATE | {"position": MODEL.position + 1}, "stale: position"),
        ({"other": torch.ones(3)}, "missing: conv.weight"),
        ({"other": torch.ones(3)}, "Its names are not the template's: other"),
        (STATE | {"head.weight": OTHER["head.weight"]}, "If they were trained untied"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, fill, saved, words):
    with pytest.raises(MismatchError, match=words):
        fill(saved)
    assert not (tmp_path / "m").exists()


def test_the_user_may_map_keep_and_ignore(tmp_path, fill):
    saved = without("mix.weight", "mix.bias") | {"w": STATE["mix.weight"], "x.y": torch.ones(2)}
    fill(saved, mapping={"mix.weight": "w"}, keep=["mix.b*"], ignore=["x.*"])
    expected = copy.deepcopy(MODEL)
    expected.mix.bias = UNTRAINED.mix.bias
    assert_serves(tmp_path / "m", expected)
    with pytest.raises(InvalidArgumentError, match="begins with the root 'net'"):
        fill(STATE, root="net")
    with pytest.raises(MismatchError, match="no moving averages"):
        fill(STATE, moving_averages=True)
    with pytest.raises(MismatchError, match="The averages lack the template's names"):
        fill({"model": STATE, "ema": {"shadow": [*PARAMETERS.values()]}}, moving_averages=True)


def test_a_dry_run_lists_the_match(tmp_path, proven):
    torch.save({"model": STATE, "step": 7}, tmp_path / "c.pt")
    command = "convert", tmp_path / "c.pt", tmp_path / "m", "--template", proven, "--dry-run"
    report = savedflow(*command, "--json").json
    rows = {row["variable"]: (row["status"], row["source"]) for row in report["variables"]}
    assert (rows["mix.bias"], rows["position"]) == (("matched", "model/mix.bias"), ("kept", None))
    assert report["step"] == 7
    assert not (tmp_path / "m").exists()


def test_a_version_is_a_template_too(tmp_path, proven, fill):
    torch.save(OTHER, tmp_path / "first.pt")
    sf.publish(tmp_path / "first.pt", tmp_path / "base", template=proven)
    assert_serves(tmp_path / "base" / "1", FIRST)
    fill(STATE, tmp_path / "base")
    assert_serves(tmp_path / "m", MODEL)


def test_a_template_loses_its_proof_when_it_is_optimized(tmp_path, proven, fill):
    model = onnxscript.optimizer.optimize(onnx.load(proven / "model.onnx"))
    assert model.metadata_props
    onnx.save(model, tmp_path / "faster.onnx")
    with pytest.raises(MismatchError, match="Nothing proves"):
        fill(STATE, tmp_path / "faster.onnx")


@pytest.mark.parametrize("text", ["{", "{}", '{"weights": {"gone": ["a"]}}', '{"weights": 3}'])
def test_a_damaged_record_is_refused(tmp_path, proven, fill, text):
    model = onnx.load(proven / "model.onnx")
    model.metadata_props[0].value = text
    onnx.save(model, tmp_path / "bad.onnx")
    with pytest.raises(CorruptModelError, match=r"bad\.onnx has a list of its weights"):
        fill(STATE, tmp_path / "bad.onnx")


def test_an_unproven_file_is_filled_only_when_answers_confirm_it(tmp_path, unfolded, fill):
    with pytest.raises(MismatchError, match="Nothing proves"):
        fill(STATE, unfolded)
    with pytest.raises(MismatchError, match="Nothing proves"):
        fill(STATE, unfolded, answers=MODEL, gates={"waive": ["answers"]})
    with pytest.raises(MismatchError, match=r"is not as in(?s:.*)model\.eval"):
        fill(STATE, unfolded, answers=FIRST)
    for saved, model in [(STATE, MODEL), (without("head.weight"), MODEL), (OTHER, FIRST)]:
        assert fill(saved, unfolded, answers=model).answers in ("passed", "inconclusive")
        assert_serves(tmp_path / "m", model)


def test_a_folded_file_is_refused_in_every_way(tmp_path, folded, fill):
    with pytest.raises(MismatchError, match="may have folded"):
        fill(STATE, folded, answers=MODEL)
    with pytest.raises(MismatchError, match=r"conv\.weight.*it was folded"):
        recognize(tmp_path, folded, OTHER)


def recognize(folder, file, saved, **matching):
    torch.save(saved, folder / "origin.pt")
    options = {"made_from": folder / "origin.pt", "matching": matching, "overwrite": True}
    return sf.convert(file, folder / "t", layout="onnx", **options).match


@pytest.fixture(scope="module")
def transposed(folder):
    """Without its batch norm, the default export only transposes and renames."""
    first, second = copy.deepcopy(FIRST), copy.deepcopy(MODEL)
    first.norm = second.norm = first.conv = second.conv = nn.Identity()
    return foreign(first, folder / "transposed.onnx"), first.state_dict(), second


def test_initializers_are_found_by_their_values(tmp_path, transposed, fill):
    file, origin, model = transposed
    both = {"state_dict": under("net.", origin), "ema": under("net.", model.state_dict())}
    match = recognize(tmp_path, file, both)
    turned = {row.source for row in match.variables if row.note == "transposed"}
    assert turned == {"state_dict/net.mix.weight", "state_dict/net.embed.weight"}
    safetensors.torch.save_model(model, tmp_path / "c.safetensors")
    sf.convert(tmp_path / "c.safetensors", tmp_path / "m", template=tmp_path / "t", layout="onnx")
    assert_serves(tmp_path / "m", model)


def test_the_command_makes_a_template(tmp_path, unfolded, fill):
    torch.save(OTHER, tmp_path / "origin.pt")
    command = "convert", unfolded, tmp_path / "t", "--layout", "onnx", "--direct"
    command += "--made-from", tmp_path / "origin.pt"
    assert "by their values" in savedflow(*command, "--dry-run").out
    assert not (tmp_path / "t").exists()
    savedflow(*command)
    fill(STATE, tmp_path / "t")
    assert_serves(tmp_path / "m", MODEL)
    assert "no `template`" in savedflow(*command, "--template", unfolded, status=1).err


def test_another_checkpoint_or_equal_values_make_no_template(tmp_path, transposed):
    file, origin, model = transposed
    with pytest.raises(MismatchError, match="made from other weights"):
        recognize(tmp_path, file, model.state_dict())
    with pytest.raises(MismatchError, match=r"equals each of mix\.weight, twin"):
        recognize(tmp_path, file, origin | {"twin": origin["mix.weight"].clone()})
    with pytest.raises(MismatchError, match="unused: scale"):  # an idle neighbour proves nothing
        recognize(tmp_path, file, origin | {"scale": torch.ones(100), "token": torch.rand(100)})
    assert not (tmp_path / "t").exists()


class Scaled(nn.Linear):
    def forward(self, x):
        return super().forward(x) / self.weight.abs().max()


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (nn.Sequential(nn.LayerNorm(3), nn.Linear(3, 3), nn.LayerNorm(3)), "ambiguous: 0.weight"),
        (Scaled(3, 3), "it was folded"),
    ],
)
def test_merged_weights_and_folded_scalars_make_no_template(tmp_path, model, words):
    file = foreign(model.eval(), tmp_path / "m.onnx", torch.ones(2, 3))
    with pytest.raises(MismatchError, match=words):
        recognize(tmp_path, file, model.state_dict())
