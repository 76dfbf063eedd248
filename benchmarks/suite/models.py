"""The Keras models that the jobs use, with random weights, built once for a run."""

import contextlib
import io
from pathlib import Path
from typing import Any

import numpy as np

from suite.measuring import Settings, apart

_WORDS, _TOKENS = 10_000, 128


def model_folder(settings: Settings, name: str) -> Path:
    """Holds ``export``, ``input.npy``, and Keras' answer to it in ``export.npy``.

    ResNet50 also has a later ``checkpoint``, whose answer is in ``checkpoint.npy``.
    """
    folder = settings.models / name
    if not folder.exists():
        draft = settings.scratch / name
        draft.mkdir()
        apart(_BUILDERS[name], draft)
        draft.rename(folder)
    return folder


def _export(model: Any, example: np.ndarray, folder: Path) -> None:
    np.save(folder / "input.npy", example)
    np.save(folder / "export.npy", model(example))
    with contextlib.redirect_stdout(io.StringIO()):
        model.export(folder / "export")


def _resnet50(folder: Path) -> None:
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    model = keras.applications.ResNet50(weights=None)
    rng = np.random.default_rng(0)
    images = rng.uniform(0, 255, (4, 224, 224, 3)).astype("float32")
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0

    def train() -> None:
        """Move every weight, and fit the statistics so that the signal reaches the output."""
        for variable in model.trainable_variables:
            variable.assign_add(rng.standard_normal(variable.shape, "float32") * 0.005)
        model(images, training=True)

    train()
    _export(model, images[:1], folder)
    train()
    np.save(folder / "checkpoint.npy", model(images[:1]))
    tf.train.Checkpoint(model=model).write(str(folder / "checkpoint"))


def _transformer(folder: Path) -> None:
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    tokens = keras.Input((_TOKENS,), dtype="int32")
    x = layers.Embedding(_WORDS, 256)(tokens)
    for _ in range(4):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 64)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(256)(layers.Dense(1024, "gelu")(x)))
    scores = layers.Dense(10)(layers.GlobalAveragePooling1D()(x))
    _export(keras.Model(tokens, scores), _sentences(), folder)


def _lstm(folder: Path) -> None:
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    tokens = keras.Input((_TOKENS,), dtype="int32")
    scores = layers.Dense(10)(layers.LSTM(256)(layers.Embedding(_WORDS, 128)(tokens)))
    _export(keras.Model(tokens, scores), _sentences(), folder)


def _sentences() -> np.ndarray:
    return np.random.default_rng(0).integers(_WORDS, size=(8, _TOKENS), dtype="int32")


_BUILDERS = {"resnet50": _resnet50, "transformer": _transformer, "lstm": _lstm}
