"""A SavedModel, or a checkpoint in one, published for Triton."""

import numpy as np
import pytest

import savedflow as sf
from savedflow.serializer import errors
from support.command import savedflow
from support.onnx_models import answer

X = np.float32([[1, 2], [-30, 4]])
W = np.float32([[1, 2, 3], [4, 5, 6]])
SPEC = sf.TensorSpec([None, 2], "float32")


class Scorer(sf.Module):
    def __init__(self):
        self.w = sf.Variable(W)

    @sf.function(input_signature=[SPEC])
    def __call__(self, x):
        return {"score": x @ self.w}


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    place, scorer = tmp_path_factory.mktemp("template") / "model", Scorer()
    sf.save(scorer, place, layout="savedmodel", signatures={"predict": scorer.__call__})
    return place


@pytest.fixture
def publish(tmp_path, template):
    def publish(w, recorded=None, **gates):
        np.savez(file := tmp_path / f"{len([*tmp_path.iterdir()])}.npz", w=w)
        if recorded is not None:
            sf.record_answers(file, X, recorded)
        options = {"template": template, "server": "triton", "durable": False}
        return sf.publish(file, tmp_path / "base", gates=sf.Gates(**gates), **options)

    return publish


def test_a_checkpoint_is_translated_and_passes_every_gate(tmp_path, publish):
    blind = publish(W, X @ W)
    assert (blind.answers, blind.translation.signature) == ("inconclusive", "predict")
    gates = {"examples": {"predict": {"x": X}}, "tolerance": 1, "checks": [lambda _: True]}
    report = publish(1.5 * W, X @ (1.5 * W), **gates)
    assert (report.answers, report.translation.checked_on) == ("passed", "answers and examples")
    assert {"finite", "compatibility", "examples", "tolerance"} < {g.name for g in report.gates}
    assert (report.changes.graph, report.changes.tensors_changed) == (False, 1)
    np.testing.assert_allclose(answer(tmp_path / "base/2/model.onnx", x=X), X @ (1.5 * W))
    assert 'name: "score"' in (tmp_path / "base/config.pbtxt").read_text()
    assert publish(1.5 * W).outcome == "unchanged"


@pytest.mark.parametrize(
    ("w", "options", "gate"),
    [
        (W * np.nan, {}, "finite"),
        (2 * W, {"recorded": X @ W}, "answers"),
        (2 * W, {"answers": "required"}, "answers"),
        (2 * W, {"examples": {"predict": {"x": X}}, "tolerance": 0.1}, "tolerance"),
        (2 * W, {"checks": [lambda _: False]}, "returned False"),
    ],
)
def test_each_gate_refuses(tmp_path, publish, w, options, gate):
    publish(W)
    with pytest.raises(sf.RefusedError, match=gate):
        publish(w, **options)
    assert sf.history(tmp_path / "base").live == 1


def test_a_triton_base_translates_unasked(tmp_path, template, publish):
    publish(2 * W)
    printed = savedflow("publish", template, tmp_path / "base", "--direct").out
    assert "Translated predict. onnxruntime agrees with it on the generated inputs." in printed
    np.testing.assert_allclose(answer(tmp_path / "base/2/model.onnx", x=X), X @ W)
    assert sf.publish(Scorer(), tmp_path / "live", server="triton").version == 1


def test_one_of_several_signatures_is_chosen(tmp_path):
    scorer, model, base = Scorer(), tmp_path / "model", tmp_path / "base"
    negated = sf.function(lambda x: {"score": -(x @ scorer.w)}, input_signature=[SPEC])
    sf.save(scorer, model, signatures={"a": scorer.__call__, "b": negated})
    with pytest.raises(errors.InvalidArgumentError, match=r"--signature\): 'a', 'b'"):
        sf.publish(model, base, server="triton")
    with pytest.raises(errors.InvalidArgumentError, match="as it is"):
        sf.publish(model, base, signature="b")
    options = ["--server=triton", "--signature=b", "--direct"]
    savedflow("publish", model, base, *options)
    (run := tmp_path / "run").mkdir()
    np.savez(run / "step-2.npz", w=2 * W)
    savedflow("watch", run, base, "--template", model, "--once", "--settle=0", *options)
    for n in (1, 2):
        np.testing.assert_allclose(answer(base / f"{n}/model.onnx", x=X), -n * X @ W)


def test_a_name_that_promises_onnx_gets_a_warning(tmp_path, template):
    assert "--layout onnx" in sf.convert(template, tmp_path / "model.onnx").warnings[0]
