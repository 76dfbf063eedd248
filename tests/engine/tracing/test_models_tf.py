import copy

import keras
import numpy as np
import pytest
import tensorflow as tf

import savedflow as sf
from savedflow.serializer.graph.tensors import to_array
from support.numpy_models import MODELS, Counter, floats, saved
from support.tracing import assert_agree


class Wrapped(sf.Module):
    def __init__(self, inner):
        self.inner, self.scale = inner, sf.Variable(np.float32([1, 2, 3]))

    @sf.function(input_signature=[sf.TensorSpec([None, None, 3])])
    def __call__(self, x):
        scores = self.inner.serve(np.clip(x * self.scale, -2, 2))
        return {"best": scores.argmax(-1), "scores": np.exp(scores)}


@pytest.fixture(scope="module")
def keras_model():
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input((None, 3)), keras.layers.LSTM(4), keras.layers.Dense(2)])


@pytest.fixture(scope="module", params=[*MODELS, "wrapped_keras"])
def subject(request, tmp_path_factory):
    """The live model, its saved folder, and batches."""
    if request.param in MODELS:
        build, batches = MODELS[request.param]
    else:
        batches = [{"x": floats(*shape, 3)} for shape in [(1, 2), (5, 4)]]

        def build(sources):
            request.getfixturevalue("keras_model").export(str(sources / "export"), verbose=False)
            return Wrapped(sf.load(sources / "export"))

    return *saved(build, tmp_path_factory.mktemp(request.param)), batches


def fresh(model):
    return copy.deepcopy(model) if isinstance(model, Counter) else model


def assert_answers(call, model, batches):
    model = fresh(model)
    for batch in batches:
        got = call(**{name: to_array(value) for name, value in batch.items()})
        for key, want in model(**batch).items():
            assert_agree(got[key], want, key)


def with_tensors(function):
    return lambda **batch: function(**{name: tf.constant(x) for name, x in batch.items()})


def test_every_loader_gives_the_same_answers(subject, serving):
    model, folder, batches = subject
    assert_answers(sf.load(folder).signatures["serving_default"], model, batches)
    assert_answers(with_tensors(tf.saved_model.load(str(folder))), model, batches)
    for batch in batches:  # the C++ loader starts afresh for each
        assert_answers(lambda **x: serving.run(folder, "serving_default", x), model, [batch])


def test_tensorflow_saves_it_again(subject, tmp_path):
    model, folder, batches = subject
    loaded = tf.saved_model.load(str(folder))
    tf.saved_model.save(loaded, str(tmp_path), signatures=dict(loaded.signatures))
    again = tf.saved_model.load(str(tmp_path))
    assert_answers(with_tensors(again.signatures["serving_default"]), model, batches)
    assert_answers(sf.load(tmp_path), model, batches)


@pytest.mark.parametrize("subject", ["wrapped_keras"], indirect=True)
def test_a_wrapped_export_answers_as_keras_does(subject, keras_model):
    x = floats(3, 6, 3)
    want = np.exp(keras_model(np.clip(x * np.float32([1, 2, 3]), -2, 2)))
    assert_agree(sf.load(subject[1])(x)["scores"], want)


@pytest.mark.parametrize(
    ("subject", "variable", "output"),
    [
        ("sentence_classifier", lambda m: m.weights, "probabilities"),
        ("recurrent", lambda m: m.gates, "forecasts"),
        ("transformer", lambda m: m.weights["qkv"], "y"),
        ("wrapped_keras", lambda m: m.scale, "scores"),
    ],
    indirect=["subject"],
)
def test_tensorflow_differentiates_it(subject, variable, output):
    model, folder, batches = subject
    loaded, batch = tf.saved_model.load(str(folder)), batches[1]
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.sin(with_tensors(loaded)(**batch)[output]))
    gradient = tf.convert_to_tensor(tape.gradient(loss, variable(loaded))).numpy()

    start, losses = variable(model).numpy(), []
    for distance in (1e-2, -1e-2):
        variable(model).assign(start + distance * gradient / np.linalg.norm(gradient))
        losses.append(np.sin(model(**batch)[output].astype(float)).sum())
    variable(model).assign(start)
    assert (losses[0] - losses[1]) / 2e-2 == pytest.approx(np.linalg.norm(gradient), rel=2e-2)


def test_every_loader_reads_an_asset_inside_a_branch(tmp_path, serving):
    def build(sources):
        (sources / "stop words.txt").write_text("the\nà\n", encoding="utf-8")
        model = sf.Module()
        model.stop = sf.Asset(sources / "stop words.txt")

        def is_stop(words):
            return np.isin(words, sf.strings.split(sf.strings.read_file(model.stop)))

        model.__call__ = sf.function(
            lambda words: {"stop": sf.cond(words.size, is_stop, lambda w: w == b"", words)},
            input_signature=[sf.TensorSpec([None], "string")],
        )
        return model

    _, folder = saved(build, tmp_path)
    words, theirs = to_array(["à", "film", "the"]), tf.saved_model.load(str(folder))
    for answer in (
        sf.load(folder).signatures["serving_default"](words=words),
        theirs.signatures["serving_default"](words=tf.constant(words)),
        serving.run(folder, "serving_default", {"words": words}),
    ):
        assert_agree(answer["stop"], [True, False, True])


def test_tensorflow_differentiates_variables_inside_nested_control_flow(tmp_path):
    model, large = sf.Module(), np.ones(2000)
    model.w = sf.Variable(2.0)

    def step(y):
        return sf.cond(y < 5, lambda: y * model.w, lambda: y + (model.w * large).mean())

    model.f = sf.function(
        lambda x: sf.while_loop(lambda y: y < 9, step, x),
        input_signature=[sf.TensorSpec([], "float64")],
    )
    sf.save(model, tmp_path / "model", layout="savedmodel")
    loaded, x = tf.saved_model.load(str(tmp_path / "model")), tf.constant(1.0, tf.float64)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = loaded.f(x)  # x * w**3 + w
    slopes = [float(slope) for slope in tape.gradient(y, [x, loaded.w])]
    assert [float(y), *slopes] == pytest.approx([10, 8, 13])
