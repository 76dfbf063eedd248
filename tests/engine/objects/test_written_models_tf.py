"""TensorFlow's two loaders on models that savedflow writes."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import savedflow as sf

X = np.linspace(-1, 1, 6, dtype="float32").reshape(2, 3)
WORDS = np.array([b"b", b"other", "é".encode()], object)


@pytest.fixture
def everywhere(serving, tmp_path):
    """The outputs in our runtime, both of TensorFlow's loaders, and after it saves them again."""

    def run(path, inputs, key="serving_default"):
        theirs, resaved = tf.saved_model.load(path), str(tmp_path / "resaved")
        tf.saved_model.save(theirs, resaved, signatures=theirs.signatures)
        tensors = {name: tf.constant(value) for name, value in inputs.items()}
        yield sf.load(path).signatures[key](**inputs)
        yield {name: value.numpy() for name, value in theirs.signatures[key](**tensors).items()}
        yield serving.run(path, key, inputs)
        yield serving.run(resaved, key, inputs)
        yield sf.load(resaved).signatures[key](**inputs)

    return run


class Scorer(sf.Module):
    def __init__(self):
        self.w = sf.Variable(np.arange(3, dtype="float32"), name="my weights é")
        self.layers = [{"bias": sf.Variable(np.float32(1), name="my weights é")}]
        self.calls = sf.Variable(0, trainable=False)
        self.me = self

    @sf.function(input_signature=[sf.TensorSpec([None, 3], "float32", name="in-put")])
    def __call__(self, x):
        self.calls.assign_add(1)
        return {"score": np.tanh(x @ self.w) + self.layers[0]["bias"], "Calls/so far": self.calls}

    @sf.function
    def scaled(self, x, training=False, *, by=2):
        return [x * self.w * (0 if training else by)]


@pytest.fixture
def scorer():
    model = Scorer()
    model.scaled(X), model.scaled(X, training=True), model.scaled(X[0], by=3)
    return model


def test_every_loader_runs_it(scorer, saved, everywhere):
    path = saved(scorer)
    want = scorer(X)["score"]
    for got in everywhere(path, {"in-put": X}):
        assert_allclose(got["score"], want, rtol=1e-6)
        assert got["Calls/so far"] == 1
    theirs = tf.saved_model.load(path)
    assert theirs.me is theirs
    assert (theirs.layers[0]["bias"].numpy(), theirs.calls.trainable) == (1, False)
    assert_allclose(theirs(X)["score"], want, rtol=1e-6)
    assert_array_equal(theirs.scaled(X)[0], X * [0, 2, 4])
    assert_array_equal(theirs.scaled(X, training=True)[0], X * 0)
    assert_array_equal(theirs.scaled(X[0], by=3)[0], scorer.scaled(X[0], by=3)[0])


def test_tensorflow_differentiates_it(scorer, saved):
    theirs = tf.saved_model.load(saved(scorer))
    want = (1 - np.tanh(X @ scorer.w) ** 2) @ X
    for call in (theirs, theirs.signatures["serving_default"]):
        with tf.GradientTape() as tape:
            total = tf.reduce_sum(call(tf.constant(X))["score"])
        weights, bias = tape.gradient(total, [theirs.w, theirs.layers[0]["bias"]])
        assert_allclose(weights, want, rtol=1e-5)
        assert bias == 2


def test_a_model_without_variables_or_inputs(saved, everywhere):
    model = sf.function(lambda: np.int32(7), input_signature=[])
    for got in everywhere(saved(model, signatures={"_a b": model}), {}, "_a b"):
        assert got == {"output_0": 7}


@pytest.mark.parametrize("text", ["a\r\nb\r\né\r\n", "\ufeffa\nb\né", "a\rb\ré\r"])
def test_tables_assets_and_large_constants(saved, everywhere, tmp_path, text):
    (tmp_path / "vocab.txt").write_bytes(text.encode())
    model, large = sf.Module(), np.arange(2000.0)
    model.vocabulary = sf.Asset(tmp_path / "vocab.txt")
    model.ids = sf.LookupTable(model.vocabulary, oov_buckets=5)
    names = sf.LookupTable({number: f"#{number}" for number in range(3, 1000)}, default="known")
    numbers = sf.LookupTable({1: 0}, oov_buckets=1000)

    @sf.function(input_signature=[sf.TensorSpec([None], "string")])
    def serve(x):
        ids = model.ids[x]
        return {
            "ids": ids,
            "names": names[ids],
            "numbers": numbers[ids],
            "large": np.asarray(large, like=ids)[ids],
            "text": sf.strings.read_file(model.vocabulary),
        }

    want, path = serve(WORDS), saved(model, signatures=serve)
    lines = tf.lookup.KeyValueTensorInitializer(["a", "b", "é"], np.arange(3))
    assert_array_equal(want["ids"], tf.lookup.StaticVocabularyTable(lines, 5)[tf.constant(WORDS)])
    (tmp_path / "vocab.txt").unlink()
    for got in everywhere(path, {"x": WORDS}):
        for name, value in want.items():
            assert np.asarray(got[name]).tolist() == np.asarray(value).tolist()


def test_a_keras_export_wrapped_in_numpy(saved, everywhere, tmp_path):
    layers = [keras.layers.Dense(4, "swish"), keras.layers.BatchNormalization()]
    inner = keras.Sequential([keras.Input([3]), *layers, keras.layers.Dropout(0.5)])
    inner.export(tmp_path / "inner", verbose=False)

    class Wrapped(sf.Module):
        def __init__(self):
            self.inner = sf.load(tmp_path / "inner")

        @sf.function(input_signature=[sf.TensorSpec([None, 3], "float64")])
        def __call__(self, x):
            (served,) = self.inner.signatures["serving_default"](x * 2).values()
            return self.inner.serve(x * 2) + served

    path = saved(Wrapped())
    for got in everywhere(path, {"x": X.astype("float64")}):
        assert_allclose(got["output_0"], inner(X * 2) * 2, rtol=1e-5, atol=1e-6)
    theirs = tf.saved_model.load(path)
    with tf.GradientTape(persistent=True) as tape:
        outputs = theirs(X.astype("float64")), inner(X * 2) * 2
    got = tape.gradient(outputs[0], theirs.inner.variables[0])
    assert_allclose(got, tape.gradient(outputs[1], inner.variables[0]), rtol=1e-4, atol=1e-6)


def test_custom_gradients_of_loaded_models_are_kept_apart(saved, tmp_path):
    def rounding(slope):
        @tf.custom_gradient
        def rounded(x):
            return tf.round(x), lambda upstream: upstream * slope * x

        root = tf.Module()
        root.f = tf.function(lambda x: rounded(x + 1), [tf.TensorSpec([])], autograph=False)
        tf.saved_model.save(root, tmp_path / str(slope))
        inner = sf.Module()
        inner.f = sf.load(tmp_path / str(slope)).f
        return sf.load(saved(inner))  # each now has the same name for its gradient

    first, second = rounding(10), rounding(1000)
    both = sf.function(lambda x: first.f(x) + second.f(x), input_signature=[sf.TensorSpec([])])
    theirs, x = tf.saved_model.load(saved(both)), tf.constant(1.25)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = theirs(x)
    assert (y, tape.gradient(y, x)) == (4, 1010 * 2.25)


def test_an_object_with_a_saver_of_its_own(saved):
    class Doubler:
        pass

    @sf.register_saver(Doubler)
    def describe(obj, context):
        by = sf.Variable(2)
        call = sf.function(lambda x: x * by, input_signature=[sf.TensorSpec([], "int64")])
        return sf.Description("test.Doubler", {"a": 1}, {"by": by}, {"__call__": call})

    theirs = tf.saved_model.load(saved(Doubler()))
    assert (theirs(4), theirs.by.numpy()) == (8, 2)
    assert theirs.signatures["serving_default"](tf.constant(4, "int64")) == {"output_0": 8}
