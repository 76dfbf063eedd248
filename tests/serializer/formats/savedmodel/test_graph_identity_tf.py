"""Generated names are no change, and anything else is one."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import savedflow as sf


def network(library, activation="relu"):
    layers = library.layers
    words = library.Input((3,), name="words", dtype="string")
    hidden = layers.Embedding(4, 2)(layers.StringLookup(vocabulary=["a", "b"])(words))
    hidden = layers.Dropout(0.5)(layers.SimpleRNN(2)(hidden))
    inner = library.Sequential([layers.BatchNormalization(), layers.Dense(1, activation)], name="y")
    model = library.Model(words, {"y": inner(hidden)})
    for weight in model.weights:
        if isinstance(weight, tf.Variable | keras.Variable):
            weight.assign(np.full(weight.shape, 0.5, "float32"))
    return model


class Arithmetic(tf.Module):
    def __init__(self, formula):
        self.a, self.b = tf.Variable(1.0), tf.Variable(2.0)
        spec = [tf.TensorSpec([], tf.float32, name="x")]
        self.__call__ = tf.function(
            lambda x: formula(x, self.a, self.b), input_signature=spec, autograph=False
        )


@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras", "tf_keras"])
def test_a_model_that_is_built_again_is_unchanged(tmp_path, library):
    reports = [sf.publish(network(library), tmp_path) for _ in range(2)]
    assert [report.outcome for report in reports] == ["published", "unchanged"]
    changed = sf.publish(network(library, activation="tanh"), tmp_path)
    assert (changed.version, changed.changes.graph, changed.changes.tensors_changed) == (2, True, 0)


def test_every_other_difference_is_a_change(tmp_path):
    formulas = [
        lambda x, a, b: x * a - b + 1,
        lambda x, a, b: x * b - a + 1,
        lambda x, a, b: a - x * b + 1,
        lambda x, a, b: a - x * b + 2,
        lambda x, a, b: tf.cond(x > 0, lambda: a + b, lambda: a - b),
        lambda x, a, b: tf.cond(x > 0, lambda: a - b, lambda: a + b),
    ]
    for formula in formulas:
        models = [Arithmetic(formula) for _ in range(2)]
        outcomes = [sf.publish(model, tmp_path, durable=False).outcome for model in models]
        assert outcomes == ["published", "unchanged"]
