"""The answers gate on what TensorFlow and Keras really write."""

import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import savedflow as sf
from support.command import savedflow

X = np.random.default_rng(0).normal(size=(4, 2, 2, 1)).astype("float32")


def exported(folder, layer, x):
    model = keras.Sequential([keras.Input(batch_shape=x.shape), layer])
    model.export(folder, verbose=False, input_signature=[tf.TensorSpec(x.shape)])
    return model


class AlwaysDropout(keras.layers.Dropout):
    def call(self, x):
        return super().call(x, training=True)


@pytest.mark.parametrize(
    ("layer", "x"),
    [
        (keras.layers.RandomFlip, X.repeat(8, 0)),
        (lambda: AlwaysDropout(0.5), X.repeat(8, 0)),
        (lambda: keras.layers.SimpleRNN(2, stateful=True), X[..., 0]),
    ],
    ids=["flip", "dropout", "state"],
)
def test_a_random_or_stateful_export_is_refused_as_such(tmp_path, layer, x):
    model = exported(tmp_path / "export", layer(), x)
    sf.record_answers(tmp_path / "export", x, model(x, training=False))
    with pytest.raises(sf.RefusedError, match=r"random or keeps state.*--waive answers"):
        sf.publish(tmp_path / "export", tmp_path / "base")


class Parser(tf.Module):
    def __init__(self):
        self.scale, self.shift = tf.Variable([1.0] * 64), tf.Variable([0.0] * 64)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def __call__(self, records):
        x = tf.io.parse_example(records, {"x": tf.io.FixedLenFeature([2], tf.float32)})["x"]
        return {"y": x[:, :1] * self.scale + self.shift}


def record(value):
    example = tf.train.Example()
    example.features.feature["x"].float_list.value[:] = [value, 0.0]
    return example.SerializeToString()


def test_a_custom_loop_with_shards_and_records_that_end_in_zero_bytes(tmp_path):
    model, records = Parser(), [record(1.0), record(-2.0)]
    assert records[0].endswith(b"\0\0\0\0")
    tf.saved_model.save(model, str(tmp_path / "template"), model.__call__)
    for step in (1, 2):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(tf.constant(records))["y"] - 3) ** 2)
        for variable, slope in zip(
            model.variables, tape.gradient(loss, model.variables), strict=True
        ):
            variable.assign_sub(slope)
        sf.record_answers(prefix := tmp_path / f"ckpt-{step}", records, model(tf.constant(records)))
        tf.train.Checkpoint(model=model).write(str(prefix))
        report = sf.publish(prefix, tmp_path / "base", template=tmp_path / "template")
        assert (report.version, report.answers) == (step, "passed")


def test_a_mixed_pair_of_shards_is_refused(tmp_path):
    layers = [keras.layers.Dense(64, "tanh"), keras.layers.Dense(64), keras.layers.Dense(1)]
    model, x = keras.Sequential([keras.Input((4,)), *layers]), X.reshape(4, 4)
    sf.save(model, tmp_path / "template", save_traces=False)
    for save in ("old", "new"):
        model.set_weights([weight + 0.01 for weight in model.get_weights()])
        sf.record_answers(checkpoint := tmp_path / save / "model.weights.json", x, model(x))
        model.save_weights(checkpoint, max_shard_size=17_000 / 2**30)
    options = {"template": tmp_path / "template", "durable": False}
    assert sf.publish(checkpoint, tmp_path / "base", **options).answers == "passed"
    first, *others = sorted((tmp_path / "old").glob("*.h5"))
    assert others
    shutil.copy(first, tmp_path / "new")
    with pytest.raises(sf.RefusedError, match=r"(?s)answers: .*mixes the files of two saves"):
        sf.publish(checkpoint, tmp_path / "base", **options)


def test_a_vocabulary_that_nobody_compared_is_told_by_watch_and_show(tmp_path):
    def embedder(*words):
        lookup = keras.layers.StringLookup(vocabulary=list(words))
        return keras.Sequential(
            [keras.Input((), dtype="string"), lookup, keras.layers.Embedding(3, 1)]
        )

    runs, base, template = tmp_path / "runs", tmp_path / "base", tmp_path / "template"
    sf.save(embedder("x", "y"), template, durable=False)
    runs.mkdir()
    embedder("y", "x").save_weights(runs / "epoch-1.weights.h5")
    options = ("--template", template, "--once", "--direct", "--settle", "0")
    for printed in (savedflow("watch", runs, base, *options), savedflow("show", base)):
        assert "vocabularies and the like are served as they are" in printed.out + printed.err
