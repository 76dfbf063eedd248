"""TensorFlow's and Keras' ways of looking up rows read only those rows."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import savedflow as sf
from savedflow.jobs.reading import load_on_demand

TABLE = np.arange(1 << 20, dtype="float32").reshape(-1, 16)
IDS = np.array([5, len(TABLE) - 1])
_LOOKUPS = {
    "embedding_lookup": tf.nn.embedding_lookup,
    "gather of a read": lambda table, ids: tf.gather(tf.identity(table), ids),
    "gather_nd": lambda table, ids: tf.gather_nd(table, ids[:, None]),
    "in a loop": lambda table, ids: tf.map_fn(lambda n: tf.gather(table, n), ids, tf.float32),
}


def module(folder, look_up):
    root = tf.Module()
    root.table = tf.Variable(TABLE)
    call = tf.function(lambda ids: look_up(root.table, ids))
    spec = tf.TensorSpec([None], tf.int64)
    tf.saved_model.save(root, folder, call.get_concrete_function(spec))


def keras_model(folder):
    ids = keras.Input((), dtype="int64", name="ids")
    model = keras.Model(ids, keras.layers.Embedding(*TABLE.shape)(ids))
    model.set_weights([TABLE])
    model.export(folder, verbose=False)


def graph(folder, resource):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        start, ids = v1.placeholder(tf.float32, TABLE.shape), v1.placeholder(tf.int64, [None])
        table = v1.Variable(start, use_resource=resource)
        session.run(table.initializer, {start: TABLE})
        rows = tf.nn.embedding_lookup(table, ids)
        v1.saved_model.simple_save(session, folder, {"ids": ids}, {"y": rows})


_MODELS = {
    **{name: lambda folder, f=f: module(folder, f) for name, f in _LOOKUPS.items()},
    "keras": keras_model,
    "tf1 reference": lambda folder: graph(folder, False),
    "tf1 resource": lambda folder: graph(folder, True),
}


@pytest.mark.parametrize("kind", _MODELS)
def test_a_lookup_leaves_other_rows_unread(tmp_path, kind):
    _MODELS[kind](str(tmp_path / "theirs"))
    sf.convert(tmp_path / "theirs", tmp_path / "m", layout="savedmodel", durable=False)
    middle = len(TABLE) // 2
    row = TABLE[middle].tobytes()
    for shard in tmp_path.glob("m/variables/*.data-*"):
        shard.write_bytes(shard.read_bytes().replace(row, b"bad!" + row[4:]))
    call = load_on_demand(sf.Location(tmp_path / "m"), None, None).signatures["serving_default"]
    (found,) = call(ids=IDS).values()
    assert np.array_equal(found, TABLE[IDS])
    with pytest.raises(sf.CorruptModelError):
        call(ids=np.array([middle]))
