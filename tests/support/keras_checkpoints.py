"""Small Keras models, and every way to write one as a template or as a checkpoint."""

import keras
import numpy as np
import tensorflow as tf
import tf_keras

import savedflow as sf

X = np.random.default_rng(0).normal(2, 3, (8, 3)).astype("float32")
WORDS = np.array([[b"a"], [b"b"], [b"c"], [b"?"]], object)
KINDS = {"ours": keras, "stock": keras, "tf-keras": tf_keras, "tf-keras export": tf_keras}


def small(k, *front, activation="relu"):
    dense = [k.layers.Dense(3, activation=activation), k.layers.Dense(3, activation="tanh")]
    return k.Sequential([k.Input((3,), name="x"), *front, *dense])


def train(k, model, **options):
    model.compile(k.optimizers.Adam(0.05, **options), "mse", metrics=["mae"], run_eagerly=True)
    for _ in range(2):
        model.train_on_batch(X, np.ones_like(model(X)))
    return model


def export(kind, model, path):
    if kind == "ours":
        traced = any(isinstance(layer, keras.layers.Lambda) for layer in model.layers)
        sf.save(model, path, save_traces=traced, durable=False)
    elif kind == "tf-keras":
        traced = len(model.layers) < 10  # traces are slow to make
        serve = tf.function(lambda x: model(x), input_signature=[tf.TensorSpec([None, 3])])
        model.save(path, save_traces=traced, signatures=None if traced else serve)
    else:
        model.export(path, **({"verbose": False} if kind == "stock" else {}))
    return path


def write(form, model, folder):
    if form == "checkpoint":
        nets = tf.train.Checkpoint(net=model)
        state = tf.train.Checkpoint(step=tf.Variable(7), best=tf.Variable(0.5), nets=nets)
        tf.train.CheckpointManager(state, folder / form, 1).save()
    elif form in ("m.keras", "m.h5"):
        model.save(folder / form)
    elif form == "m.npz":
        np.savez(folder / form, **{v.path: v.numpy() for v in model.weights})
    elif form in KINDS:
        export(form, model, str(folder / form))
    else:
        model.save_weights(str(folder / form))
    return str(folder / form)
