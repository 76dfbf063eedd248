"""Objects that TensorFlow checkpoints in a way of their own."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.distribute.sharded_variable import ShardedVariable
from tensorflow.python.saved_model.registration import register_checkpoint_saver

import savedflow as sf
from savedflow.serializer.errors import SavedflowError, UnsupportedError


def export(folder, state, use):
    root = tf.Module()
    root.state = state
    root.use = tf.function(use, input_signature=[tf.TensorSpec([None], tf.int64)], autograph=False)
    tf.saved_model.save(root, folder)
    return folder


def test_a_sharded_variable_loads_whole_and_saves_again(tmp_path, saved):
    rows = ShardedVariable([tf.Variable([[0.0], [1]]), tf.Variable([[2.0]])])
    loaded = sf.load(export(tmp_path / "m", rows, lambda ids: tf.nn.embedding_lookup(rows, ids)))
    assert loaded.use([2, 1]).tolist() == [[2], [1]]
    loaded.state.assign_add(10)
    again = tf.saved_model.load(saved(loaded))
    assert again.use([2, 1]).numpy().tolist() == [[12], [11]]


class OwnTable(tf.lookup.experimental.MutableHashTable):
    pass


class SlicedTable(tf.lookup.experimental.MutableHashTable):
    def _serialize_to_tensors(self):
        keys, values = self.export()
        return {"-keys": keys, "-values": {"1 0,1": values}}

    def _restore_from_tensors(self, tensors):
        (values,) = tf.nest.flatten(tensors["-values"])
        return self.insert(tensors["-keys"], values)


def _save_nothing(trackables, file_prefix):
    return []


register_checkpoint_saver(
    name="Own",
    predicate=lambda obj: isinstance(obj, OwnTable) or getattr(obj, "saves_itself", False),
    save_fn=_save_nothing,
    restore_fn=lambda trackables, merged_prefix: None,
)


@pytest.mark.parametrize(("kind", "cause"), [(OwnTable, "Custom.Own"), (SlicedTable, "in slices")])
def test_a_table_that_cannot_be_restored_does_not_answer_with_defaults(tmp_path, kind, cause):
    table = kind(tf.int64, tf.float32, 0.0)
    table.insert([1], [5.0])
    loaded = sf.load(export(tmp_path / "m", table, lambda keys: table.lookup(keys)))
    with pytest.raises(UnsupportedError, match=cause):
        loaded.use([1])


def test_a_variable_with_a_registered_saver_names_it(tmp_path):
    variable = tf.Variable(np.int64(3))
    variable.saves_itself = True
    loaded = sf.load(export(tmp_path / "m", variable, lambda x: x * variable))
    with pytest.raises(SavedflowError, match=r"Custom\.Own.*tensorflow"):
        loaded.use([1])
