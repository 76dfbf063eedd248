"""The Keras callback's answers, in Keras 3 and tf-keras."""

import random

import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import savedflow as sf
from savedflow.deployments import UploadCheckpoint, callback
from savedflow.serializer.errors import InvalidArgumentError, StorageError
from savedflow.serializer.storage.location import Location

X = np.random.default_rng(0).normal(size=(8, 4)).astype("float32")
Y = X[:, :1] * 2 + 1
WORDS = np.array([["tea"], ["thé"], ["milk"], ["?"]] * 2, object)
IDS = tf.ragged.constant([[1, 2, 3], [4], [2, 2], [3, 1]] * 2)
both = pytest.mark.parametrize("keras", [keras3, tf_keras], ids=["keras", "tf-keras"])


@pytest.fixture(autouse=True)
def no_events(monkeypatch):
    monkeypatch.setattr(callback, "checkpoint_written", lambda *_, **__: None)


def fit(model, x, callbacks, optimizer="sgd", epochs=1, eagerly=True, **options):
    model.compile(optimizer, "mse", run_eagerly=eagerly)
    y = options.pop("y", Y)
    model.fit(x, y, epochs=epochs, verbose=0, callbacks=callbacks, **options)


def publish(root, epoch=1, template="template", **options):
    checkpoint = root / f"run/epoch-{epoch}.weights.h5"
    base = root / f"{template}-base"
    return sf.publish(checkpoint, base, template=root / template, durable=False, **options)


def dense(keras):
    return keras.Sequential([keras.Input((4,)), keras.layers.Dense(3), keras.layers.Dense(1)])


def unnamed_lists(keras):
    a, b = keras.Input((4,)), keras.Input((4,))
    first, second = keras.layers.Dense(1)(a), keras.layers.Dense(1)(a * b)
    return keras.Model([a, b], [second, first]), [X, X[::-1]], [Y, Y], (X[:2].tolist(), X[2:4])


def dicts_and_text(keras):
    x = keras.Input((4,), name="Size")
    word = keras.Input((1,), dtype="string", name="word")
    ids = keras.layers.StringLookup(vocabulary=["tea", "thé", "milk"])(word)
    taste = keras.layers.Flatten()(keras.layers.Embedding(4, 1)(ids))
    outputs = {"price": keras.layers.Dense(1)(x), "liking": taste}
    model = keras.Model({"word": word, "Size": x}, outputs)
    examples = {"word": ["thé", "tea"], "Size": X[:2].astype("float64")}
    return model, {"word": tf.constant(WORDS), "Size": X}, {"price": Y, "liking": Y}, examples


def subclassed(keras):
    class Pair(keras.Model):
        def __init__(self):
            super().__init__()
            self.left, self.right = keras.layers.Dense(1), keras.layers.Dense(1)

        def call(self, inputs):
            return self.left(inputs["b"]), self.right(inputs["a"])

    model, x = Pair(), {"b": X, "a": X * X}
    model(x)
    return model, x, (Y, Y), x


def ragged(keras):
    class Total(keras.layers.Layer):
        def call(self, ids):
            return tf.cast(tf.reduce_sum(ids, 1), "float32")[:, None]

        def compute_output_spec(self, ids):
            return keras.KerasTensor((None, 1))

    ids = keras.Input((None,), dtype="int32", ragged=True, name="ids")
    return keras.Model(ids, keras.layers.Dense(1)(Total()(ids))), IDS, Y, IDS[:3]


@both
@pytest.mark.parametrize("make", [unnamed_lists, dicts_and_text, subclassed, ragged])
def test_the_answers_fit_our_template_and_keras_own_export(tmp_path, keras, make):
    model, x, y, examples = make(keras)
    fit(model, x, [UploadCheckpoint(tmp_path / "run", examples=examples)], y=y)
    sf.save(make(keras)[0], tmp_path / "template", durable=False, save_traces=keras is tf_keras)
    assert publish(tmp_path).answers == "passed"
    model.export(str(tmp_path / "export"))
    (tmp_path / "run/epoch-1.weights.h5.answers").rename(tmp_path / "export.answers")
    if (keras, make) == (tf_keras, ragged):  # its export takes a dense tensor, unlike its save
        with pytest.raises(sf.RefusedError, match=r"takes \['ids'\]"):
            sf.publish(tmp_path / "export", tmp_path / "base")
    else:
        assert sf.publish(tmp_path / "export", tmp_path / "base").answers == "passed"


def restless(keras):
    class Noisy(keras.Model):
        """It is built by `fit`, and each call moves seeds, a state and a metric."""

        def __init__(self):
            super().__init__()
            self.drop, self.norm = keras.layers.Dropout(0.3), keras.layers.BatchNormalization()
            self.rnn = keras.layers.SimpleRNN(1, stateful=True, unroll=True)
            self.noise, self.seen = tf.random.Generator.from_seed(1), keras.metrics.Mean()

        def call(self, x, training=False):
            x = self.drop(self.norm(x, training=training), training=True)
            x += self.noise.normal([4]) + tf.random.normal([4]) + random.random() + np.random.rand()
            self.seen.update_state(x)
            return self.rnn(tf.reshape(x, [4, 2, 2]))

    return Noisy()


@both
def test_recording_leaves_training_as_it_was(tmp_path, keras):
    def ending(examples):
        keras.utils.set_random_seed(3)
        model, optimizer = restless(keras), keras.optimizers.Adam(0.1, use_ema=True)
        upload = UploadCheckpoint(tmp_path, examples=examples)
        fit(model, X, [upload], optimizer, epochs=2, batch_size=4)
        held = [*model.variables, *optimizer.variables, *model.rnn.states, model.noise.state]
        draws = [random.random(), np.random.rand(), tf.random.normal([]).numpy()]
        return [v.numpy().tobytes() for v in held], model.history.history, draws

    try:
        assert ending(None) == ending(X[:4])
    finally:
        tf.random.set_seed(None)
    assert (tmp_path / "epoch-2.weights.h5.answers").exists()


def served(root):
    [answer] = sf.load(root / "template-base").signatures["serving_default"](X).values()
    return answer


@pytest.mark.parametrize("swap", ["never", "before", "after"])
def test_weights_and_their_moving_averages_both_have_answers(tmp_path, swap):
    model = dense(keras3)
    callbacks = [UploadCheckpoint(tmp_path / "run", examples=X[:2])]
    if swap != "never":
        callbacks.insert(swap == "after", keras3.callbacks.SwapEMAWeights(swap_on_epoch=True))
    optimizer = keras3.optimizers.SGD(0.05, use_ema=True, ema_momentum=0.8)
    fit(model, X, callbacks, optimizer, epochs=2, batch_size=2, validation_data=(X, Y))
    sf.save(model, tmp_path / "template", durable=False, save_traces=False)
    averages = sf.Matching(moving_averages=True)
    assert publish(tmp_path).answers == "passed"
    if swap == "before":  # the optimizer then holds the weights, and the layers their averages
        with pytest.raises(sf.RefusedError, match="leave out --moving-averages"):
            publish(tmp_path, matching=averages)
    else:
        assert publish(tmp_path, matching=averages).answers == "passed"
        assert sf.publish(tmp_path / "template-base", tmp_path / "copy").answers == "passed"
    publish(tmp_path, 2, matching=averages)
    np.testing.assert_allclose(served(tmp_path), model(X), atol=1e-5)


@both
@pytest.mark.parametrize("examples", [X[:, :3], (X, Y), {"y": X}, X[0], X[:0], "rows.json", WORDS])
def test_bad_examples_fail_before_the_first_step(tmp_path, keras, examples):
    model = dense(keras)
    with pytest.raises(InvalidArgumentError, match=r"cannot be called on `examples`.*None, 4"):
        fit(model, X, [UploadCheckpoint(tmp_path, examples=examples)])
    assert int(model.optimizer.iterations.numpy()) == 0


def test_a_model_that_fit_builds_meets_them_after_one_step(tmp_path):
    model = keras3.Sequential([keras3.layers.Dense(1)])
    with pytest.raises(InvalidArgumentError, match="`examples`"):
        fit(model, X, [UploadCheckpoint(tmp_path, examples=X[:, :3])], batch_size=2)
    assert int(model.optimizer.iterations.numpy()) == 1


@pytest.mark.parametrize("fails", ["write", "copy_from", "remove", None])
@pytest.mark.parametrize("examples", [X, None], ids=["examples", "none"])
def test_a_checkpoint_never_lies_beside_another_saves_answers(
    tmp_path, monkeypatch, fails, examples
):
    def refuse(*_, **__):
        raise StorageError("The storage failed.")

    def files():
        return {path.suffix: path.read_bytes() for path in tmp_path.glob("epoch-*")}

    model = dense(keras3)
    fit(model, X, [UploadCheckpoint(tmp_path, examples=X)])
    before = files()
    if fails:
        monkeypatch.setattr(Location, fails, refuse)
    fit(model, X, [UploadCheckpoint(tmp_path, examples=examples)])
    are_old = {suffix: data == before[suffix] for suffix, data in files().items()}
    assert len({*are_old.values()}) <= 1
    if examples is not None and ".h5" in are_old:
        assert ".answers" in are_old
    if not fails:
        assert are_old[".h5"] is False
