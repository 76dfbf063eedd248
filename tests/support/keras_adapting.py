"""Small Keras 3 models with LoRA adapters or quantized layers, and each way to store them."""

from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from keras import layers

import savedflow as sf

_RANDOM = np.random.default_rng(0)
IDS = _RANDOM.integers(0, 9, (8, 3)).astype("int32")


def build(mode=None, rank=0, alpha=None, config=None, attends=False):
    """Every weight is random, the factors too, so that a stale adapter would show."""
    x = keras.Input((3,), dtype="int32", name="x")
    hidden = layers.Embedding(9, 4)(x)
    if attends:
        hidden = layers.MultiHeadAttention(2, 3)(hidden, hidden)
    hidden = layers.Conv1D(5, 2)(hidden)
    hidden = layers.EinsumDense("abc,bcd->ad", 6, "tanh", "d", name="mix")(hidden)
    model = keras.Model(x, keras.Sequential([layers.Dense(2)])(hidden))
    shake(model.weights)
    if mode or config:
        quantize(model, mode, config)
    if mode == "float8":
        shake([weight for weight in model.weights if weight.name.endswith("_scale")], 1, 2)
    for layer in model._flatten_layers() if rank else ():
        if hasattr(layer, "enable_lora"):
            layer.enable_lora(rank, lora_alpha=alpha)
    shake([weight for weight in model.weights if weight.name.startswith("lora")], -0.3, 0.3)
    return model


def quantize(model, mode, config=None):
    """Keras collects garbage after each layer, which takes far longer than the rest."""
    with mock.patch("gc.collect"):
        model.quantize(mode, config=config)


def shake(weights, low=-1, high=1):
    for weight in weights:
        weight.assign(_RANDOM.uniform(low, high, weight.shape))


def store(model, kind, folder):
    """The path of a checkpoint or a template of this kind."""
    folder.mkdir(exist_ok=True)
    path = str(folder / f"model.{kind}")
    if kind == "ours":
        sf.save(model, path, save_traces=False)
    elif kind == "export":
        model(IDS)
        model.export(path, verbose=False)
    elif kind == "ckpt":
        tf.train.Checkpoint(model=model).write(path)
    elif kind == "npz":
        np.savez(path, **{weight.path: weight.numpy() for weight in model.weights})
    else:
        (model.save_weights if kind == "weights.h5" else model.save)(path)
    return path
