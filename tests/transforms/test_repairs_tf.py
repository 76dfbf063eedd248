"""Both of TensorFlow's loaders, and ours, still load what was repaired."""

import dataclasses
import json

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import savedflow as sf
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.sources import open_source
from savedflow.steps.converting import open_snapshot
from support.corpus import checker

v1 = tf.compat.v1
X = np.array([[1, 2], [3, -1]], "float32")


def repaired(desk, expected, **repairs):
    """The keys that the repair removes from the model ``in``, whose answers must stay."""
    source, folder = desk.path("in"), desk.folder / "base/1"
    sf.publish(source, folder.parent, durable=False, **repairs)
    stored = dataclasses.replace(open_source(sf.Location(source)), digest="before")
    edited = open_snapshot(stored, **repairs)
    assert (edited.digest is None) == (edited.graph is not stored.graph)
    np.testing.assert_allclose(desk.answer(folder, {"x": X}), expected, rtol=1e-5)
    for model, x in ((tf.saved_model.load(str(folder)), tf.constant(X)), (sf.load(folder), X)):
        [answer] = model.signatures["serving_default"](x=x).values()
        np.testing.assert_allclose(answer, expected, rtol=1e-5)
    return folder, set(sf.read_variables(source)) - set(sf.read_variables(folder))


def keras_model(k, optimizer):
    layers = [k.Input((2,), name="x"), k.layers.Dense(3), k.layers.BatchNormalization()]
    model = k.Sequential(layers)
    model.compile(optimizer, "mse", run_eagerly=True)
    model.train_on_batch(X, np.ones((2, 3)))
    return model


@pytest.mark.parametrize("optimizer", [tf_keras.optimizers.Adam, tf_keras.optimizers.legacy.Adam])
def test_tf_keras_loses_its_optimizer(desk, optimizer):
    model = keras_model(tf_keras, optimizer())
    model.save(desk.path("in"))
    folder, gone = repaired(desk, model(X), drop_optimizer=True)
    assert gone == {key for key in sf.read_variables(desk.path("in")) if "optimizer" in key}
    assert len(gone) >= 9
    loaded = tf_keras.models.load_model(folder)
    assert loaded.optimizer is None
    np.testing.assert_allclose(loaded(X), model(X), rtol=1e-5)


def test_our_keras_export_loses_its_optimizer_and_stays_a_template(desk):
    model = keras_model(keras, "adam")
    sf.save(model, desk.path("in"), durable=False)
    folder, gone = repaired(desk, model(X), drop_optimizer=True)
    assert len(gone) == len(model.optimizer.variables)
    np.testing.assert_allclose(sf.load(folder, runtime="keras")(X), model(X), rtol=1e-5)
    model.train_on_batch(X, np.ones((2, 3)))
    model.save_weights(desk.path("m.weights.h5"))
    desk.serves(desk.path("m.weights.h5"), folder, X, model(X))


class Trainer(tf.Module):
    def __init__(self):
        self.w, self.adam = tf.Variable([1.0, 2.0]), tf_keras.optimizers.legacy.Adam()
        self.table = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
        self.table.insert("scale", 3.0)
        self.train(X)

    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def serve(self, x):
        return x * self.w * self.table.lookup(tf.constant("scale"))

    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def train(self, x):
        self.adam.minimize(lambda: self.serve(x), [self.w])
        return self.w


def test_functions_that_train_go_with_the_optimizer(desk):
    model = Trainer()
    tf.saved_model.save(model, desk.path("in"), signatures=model.serve)
    folder, gone = repaired(desk, model.serve(X), drop_optimizer=True)
    assert sum(".OPTIMIZER_SLOT" in key for key in gone) == 2
    loaded = tf.saved_model.load(str(folder))
    assert not hasattr(loaded, "train")
    tf.saved_model.save(loaded, desk.path("again"), signatures=loaded.signatures)
    np.testing.assert_allclose(desk.answer(desk.path("again"), {"x": X}), model.serve(X))


def test_a_signature_that_trains_keeps_the_optimizer(desk):
    model = Trainer()
    tf.saved_model.save(model, desk.path("in"), signatures={"train": model.train})
    with pytest.raises(InvalidArgumentError, match="belongs to an optimizer"):
        sf.convert(desk.path("in"), desk.path("out"), drop_optimizer=True)


@pytest.mark.parametrize("resource", [False, True])
def test_a_tf1_export_loses_its_optimizer(desk, resource):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2])
        y = x @ v1.get_variable("w", [2, 2], use_resource=resource)
        y += v1.get_variable("z", [2], use_resource=resource)
        step = v1.train.AdamOptimizer(0.1).minimize(y, v1.train.get_or_create_global_step())
        session.run(v1.global_variables_initializer())
        session.run(step, {x: X})
        expected = session.run(y, {x: X})
        v1.saved_model.simple_save(session, desk.path("in"), {"x": x}, {"y": y})
    folder, _ = repaired(desk, expected, drop_optimizer=True)
    assert set(sf.read_variables(folder)) == {"w", "z", "global_step"}
    with tf.Graph().as_default(), v1.Session() as session:
        meta = v1.saved_model.load(session, ["serve"], str(folder))
        assert len(v1.global_variables()) == 3
        v1.train.Saver(saver_def=meta.saver_def).save(session, desk.path("saved"))


def test_device_pins_are_cleared(desk):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2])
        y = x * v1.get_variable("w", initializer=[2.0, 3.0])
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, desk.path("in"), {"x": x}, {"y": y})
    file = desk.folder / "in/saved_model.pb"
    message = SavedModel.FromString(file.read_bytes())
    for node in message.meta_graphs[0].graph_def.node:
        node.device = "/job:ps/task:3/device:GPU:1"
    file.write_bytes(message.SerializeToString())
    with pytest.raises(Exception, match="Cannot assign a device"):
        desk.answer(desk.path("in"), {"x": X})
    folder, gone = repaired(desk, X * [2, 3], clear_devices=True)
    assert not gone
    assert b"device:GPU" not in (folder / "saved_model.pb").read_bytes()


def test_pins_inside_functions_are_cleared(desk):
    model = tf.Module()
    model.w = tf.Variable([2.0, 3.0])

    @tf.function(input_signature=[tf.TensorSpec([None, 2])])
    def serve(x):
        with tf.device("/device:GPU:0"):
            return x * model.w

    tf.saved_model.save(model, desk.path("in"), signatures=serve)
    assert b"device:GPU" in (desk.folder / "in/saved_model.pb").read_bytes()
    folder, _ = repaired(desk, X * [2, 3], clear_devices=True)
    assert b"device:GPU" not in (folder / "saved_model.pb").read_bytes()


@pytest.mark.parametrize(
    "name", ["keras-loss-scale-tf22", "mlmath", "mlnet-cifar", "sts-image-cnn", "tfx-trainer-keras"]
)
def test_real_exports_of_older_versions(shared, corpus, serving, tmp_path, name):
    tools, case, folder = checker(shared), corpus / name, tmp_path / "out"
    repairs = {"drop_optimizer": True, "clear_devices": True}
    sf.convert(case / "model", folder, layout="savedmodel", durable=False, **repairs)
    assert len(sf.read_variables(folder)) < len(sf.read_variables(case / "model")) * 2 / 3
    call = tools["whole_calls"](json.loads((case / "expected.json").read_text()))[0]
    inputs, model = tools["feeds"](call, case), tf.saved_model.load(str(folder), call["tags"])
    in_python = model.signatures[call["signature"]](**inputs)
    for outputs in (in_python, serving.run(folder, call["signature"], inputs, call["tags"])):
        for key, want in call["outputs"].items():
            tools["compare"](key, outputs[key], tools["decode"](want, case))


def test_repairs_apply_to_a_filled_template(desk):
    sf.save(keras_model(keras, "adam"), desk.path("t"), save_traces=False, durable=False)
    model, source = keras_model(keras, "sgd"), desk.path("m.weights.h5")
    model.save_weights(source)
    report = sf.publish(source, desk.path("base"), template=desk.path("t"), drop_optimizer=True)
    assert report.match.step == 1
    assert not [key for key in sf.read_variables(desk.path("base")) if "optimizer" in key]
    np.testing.assert_allclose(desk.answer(desk.path("base/1"), X), model(X), rtol=1e-5)
