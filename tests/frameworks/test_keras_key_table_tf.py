"""The key table, against the files that Keras and TensorFlow really write."""

import json
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import savedflow as sf
from savedflow.serializer.formats.savedmodel.checkpoint_graph import (
    VARIABLE_VALUE,
    read_checkpoint_graph,
)
from savedflow.serializer.formats.savedmodel.keras_keys import (
    KEY_TABLE_FILE,
    baked_digest,
    read_key_table,
)
from savedflow.serializer.snapshot import ArrayTensor
from savedflow.serializer.storage.files import MemoryFile

X = np.random.default_rng(0).normal(3, 2, size=(8, 3)).astype("float32")


def save(model, folder, **options):
    sf.save(model, folder, layout="savedmodel", save_traces=False, **options)
    return read_key_table(MemoryFile("keys", (folder / KEY_TABLE_FILE).read_bytes()))


class Block(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.second, self.first = layers.Dense(3), layers.Dense(3)
        self.listed = [layers.Dense(3), layers.Dropout(0.5)]
        self.average = keras.metrics.Mean()
        self.raw = tf.Variable(1.5)

    def call(self, x):
        self.average.update_state(x)
        return self.listed[1](self.listed[0](self.second(self.first(x)))) * self.raw


def test_keys_lead_to_the_same_values_in_every_checkpoint(tmp_path):
    x = keras.Input((3,))
    inner = keras.Sequential([layers.Dense(3) for _ in range(11)])
    model = keras.Model(x, Block()(layers.BatchNormalization()(inner(x))))
    model.compile("sgd", "mse")
    for number, weight in enumerate(model.weights):
        weight.assign(np.full(weight.shape, number + 2))
    table = save(model, tmp_path / "model")
    stored = sf.read_variables(tmp_path / "model")
    model.save_weights(tmp_path / "m.weights.h5")
    checkpoint = tf.train.load_checkpoint(tf.train.Checkpoint(net=model).save(tmp_path / "ckpt"))
    graph_key = "_CHECKPOINTABLE_OBJECT_GRAPH"
    graph = ArrayTensor(np.array(checkpoint.get_tensor(graph_key), object))
    nodes = read_checkpoint_graph({graph_key: graph})

    assert {entry.key for entry in table.variables} == stored.keys() - {graph_key}
    assert [len(table.keys(role)) for role in ("weight", "seed", "metric")] == [33, 1, 2]
    weights = [entry for entry in table.variables if entry.role == "weight"]
    assert [entry.path for entry in weights[:32]] == [weight.path for weight in model.weights]
    assert [len(entry.weights_keys) for entry in weights] == [1] * 32 + [0]
    with h5py.File(tmp_path / "m.weights.h5") as file:
        for entry in weights[:32]:
            np.testing.assert_array_equal(file[entry.weights_keys[0]], stored[entry.key][...])

    found = [entry for entry in weights if entry.checkpoint_path]
    assert len(found) == 31  # tf.train.Checkpoint omits the layer in a list
    for entry in found:
        node = nodes[0]
        for name in ("net", *entry.checkpoint_path):
            node = nodes[node.children[name]]
        value = checkpoint.get_tensor(node.attributes[VARIABLE_VALUE].key)
        np.testing.assert_array_equal(value, stored[entry.key][...])


def normalizing_model():
    normalization = layers.Normalization()
    normalization.adapt(X)
    return keras.Sequential([keras.Input((3,)), normalization]), normalization


def test_normalization_reads_its_variables(tmp_path):
    model, _ = normalizing_model()
    assert not any(entry.baked for entry in save(model, tmp_path / "m").variables)
    loaded = tf.saved_model.load(str(tmp_path / "m"))
    np.testing.assert_allclose(loaded.serve(X), model(X), rtol=1e-5)
    loaded.variables[0].assign([1, 2, 3])
    loaded.variables[1].assign([4, 4, 4])
    np.testing.assert_allclose(loaded.serve(X), (X - [1, 2, 3]) / 2, rtol=1e-5)


def test_statistics_that_stay_constants_are_marked(tmp_path):
    model, normalization = normalizing_model()
    normalization.adapt_mean.assign([9, 9, 9])
    with pytest.warns(UserWarning, match="finalize_state"):
        table = save(model, tmp_path / "m")
    assert [entry.baked for entry in table.variables] == [True, True, False]
    loaded = tf.saved_model.load(str(tmp_path / "m"))
    np.testing.assert_allclose(loaded.serve(X), model(X), rtol=1e-5)


def test_baked_values_are_found_in_a_keras_file(tmp_path):
    text, number = keras.Input((1,), dtype="string"), keras.Input((3,))
    weighted = layers.TextVectorization(output_mode="tf_idf", name="adapted")
    weighted.adapt(["a b", "b c"])
    outputs = [
        weighted(text),
        layers.StringLookup(vocabulary=["x", "é"], name="given")(text),
        layers.Normalization(mean=1.0, variance=2.0, name="fixed")(number),
        layers.Discretization([0.0, 1.0], name="bins")(number),
    ]
    model = keras.Model([text, number], outputs)
    table = save(model, tmp_path / "m")
    model.save(tmp_path / "m.keras")

    assert {value.layer for value in table.baked} == {"adapted", "given", "fixed", "bins"}
    with zipfile.ZipFile(tmp_path / "m.keras") as archive:
        entries = json.loads(archive.read("config.json"))["config"]["layers"]
        configs = {entry["name"]: entry["config"] for entry in entries}
        for value in table.baked:
            held = archive.read(value.member) if value.member else configs[value.layer][value.field]
            assert baked_digest(held) == value.digest
        [idf] = table.variables
        assert not idf.baked
        with h5py.File(archive.open("model.weights.h5")) as file:
            stored = sf.read_variables(tmp_path / "m")[idf.key][...]
            np.testing.assert_array_equal(file[idf.weights_keys[0]], stored)
