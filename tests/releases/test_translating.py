"""The check of a translation, its options and its refusals. None of it needs TensorFlow."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

import savedflow as sf
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import InvalidArgumentError, MismatchError, UnsupportedError
from savedflow.transforms.translation import registry
from support import numpy_models
from support.command import savedflow
from support.corpus import check_corpus

X = np.float32([[1, 2], [-30, 4]])


class Scorer(sf.Module):
    def __init__(self, rows=2):
        self.w = sf.Variable(np.arange(2.0 * rows, dtype="float32").reshape(2, rows))

    @sf.function(input_signature=[sf.TensorSpec([None, 2], "float32")])
    def __call__(self, x):
        return {"score": np.abs(x) @ self.w}


@pytest.fixture
def model(tmp_path):
    sf.save(Scorer(), tmp_path / "model")
    return tmp_path / "model"


def replace_rule(monkeypatch, op, function):
    monkeypatch.setitem(registry.rules(), op, registry.Rule(function, (), ""))


@pytest.mark.parametrize("name", ["recurrent", "transformer"])
def test_a_numpy_model_answers_as_numpy_does(name, tmp_path):
    build, calls = numpy_models.MODELS[name]
    live = build(tmp_path)
    sf.save(live, tmp_path / "out", layout="onnx")
    session = onnxruntime.InferenceSession(tmp_path / "out/model.onnx")
    for inputs in calls:
        want = live(**inputs)
        for got, expected in zip(session.run(list(want), inputs), want.values(), strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)


def test_names_unknown_sizes_and_weights_are_kept(tmp_path):
    sf.save(Scorer(200_000), tmp_path / "model", layout="savedmodel")
    for out in ("one", "two"):
        report = sf.convert(tmp_path / "model", tmp_path / out, layout="onnx")
    assert report.digest == sf.convert(tmp_path / "one", tmp_path / "copy", layout="onnx").digest
    session = onnxruntime.InferenceSession(tmp_path / "one/model.onnx")
    ends = [(end.name, end.shape) for end in (*session.get_inputs(), *session.get_outputs())]
    assert ends == [("x", [None, 2]), ("score", [None, 200_000])]
    graph = onnx.load(tmp_path / "one/model.onnx", load_external_data=False).graph
    assert [weight.name for weight in graph.initializer] == ["w/.ATTRIBUTES/VARIABLE_VALUE"]
    assert (tmp_path / "one/model.onnx").stat().st_size < 2000


def test_a_checkpoint_is_checked_on_its_answers_which_it_keeps(model, tmp_path):
    np.savez(tmp_path / "step.npz", w=np.eye(2, dtype="float32"))
    sf.record_answers(tmp_path / "step.npz", X, np.abs(X))
    report = sf.convert(tmp_path / "step.npz", tmp_path / "out", layout="onnx", template=model)
    assert (report.answers, report.translation.checked_on) == ("passed", "answers")
    again = sf.convert(tmp_path / "out", tmp_path / "copy", gates=sf.Gates(answers="required"))
    assert again.answers == "passed"


def test_examples_find_what_generated_inputs_miss(model, tmp_path, monkeypatch):
    (tmp_path / "x.json").write_text(json.dumps({"instances": X.tolist()}))
    command = ["convert", model, tmp_path / "out", "--layout", "onnx", "--direct", "--overwrite"]
    checked = [*command, "--examples", tmp_path / "x.json"]
    assert "agrees with it on the examples." in savedflow(*checked).out
    replace_rule(monkeypatch, "Abs", lambda g, x: g.op("Min", g.op("Abs", x), 20))
    assert "on the generated inputs." in savedflow(*command).out
    assert "the output 'score' differs" in savedflow(*checked, status=1).err


@pytest.mark.parametrize(
    ("wrong", "error", "words"),
    [
        (lambda g, x: x, MismatchError, "'score' differs"),
        (lambda g, x: g.op("Mul", g.op("Abs", x), 1.01), MismatchError, "'score' differs"),
        (lambda g, x: g.reshape(x, [5, 2]), MismatchError, "onnxruntime fails"),
        (lambda g, x: g.op("Mish", g.cast(x, DType.float64)), UnsupportedError, "load"),
    ],
)
def test_a_wrong_translation_is_not_written(model, tmp_path, monkeypatch, wrong, error, words):
    replace_rule(monkeypatch, "Abs", wrong)
    with pytest.raises(error, match=words):
        sf.convert(model, tmp_path / "out", layout="onnx")
    assert not (tmp_path / "out").exists()


def test_a_signature_that_writes_variables_is_refused(tmp_path):
    with pytest.raises(UnsupportedError, match=r"AssignAddVariableOp, in .*: it writes a variable"):
        sf.save(numpy_models.Counter(), tmp_path / "out", layout="onnx")
    assert not (tmp_path / "out").exists()


def test_a_model_that_takes_no_negative_input_is_checked_on_others(tmp_path):
    class Root(sf.Module):
        @sf.function(input_signature=[sf.TensorSpec([None, 50], "float32")])
        def __call__(self, x):
            return {"y": np.sqrt(x)}

    report = sf.save(Root(), tmp_path / "out", layout="onnx")
    assert report.translation.checked_on == "generated inputs"


def test_a_model_that_takes_no_generated_input_needs_examples(tmp_path):
    class Picky(sf.Module):
        @sf.function(input_signature=[sf.TensorSpec([None], "float32")])
        def __call__(self, x):
            return {"y": x.reshape(11, 13)}

    sf.save(Picky(), tmp_path / "model")
    with pytest.raises(UnsupportedError, match="--examples"):
        sf.convert(tmp_path / "model", tmp_path / "out", layout="onnx")
    gates = sf.Gates(examples={"serving_default": {"x": np.ones(143, "float32")}})
    report = sf.convert(tmp_path / "model", tmp_path / "out", layout="onnx", gates=gates)
    assert report.translation.checked_on == "examples"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"layout": "onnx", "signature": "predict"}, "no signature 'predict'.*'serving_default'"),
        ({"layout": "onnx", "tags": "train"}, "serve"),
        ({"signature": "serving_default"}, "--layout onnx"),
    ],
)
def test_a_wrong_choice_is_refused(model, tmp_path, options, words):
    with pytest.raises(InvalidArgumentError, match=words):
        sf.convert(model, tmp_path / "out", **options)


def test_a_recursive_translation_resumes(model, tmp_path):
    command = ["convert", model, tmp_path / "out", "--layout", "onnx", "--recursive", "--direct"]
    assert "1 converted" in savedflow(*command).out
    assert "1 already converted" in savedflow(*command).out


def test_the_corpus_translates_without_tensorflow(shared):
    done = check_corpus(shared, "onnx", "--at-least", "26")
    assert done.returncode == 0, done.stdout + done.stderr
