"""Layers for what Keras 2 did and Keras 3 does not. A ``.keras`` file cannot hold them."""

from typing import Any

import keras
import tensorflow as tf

from savedflow.serializer.frameworks.keras_loading.traces import fresh

_MASKED_SCORE = {"float16": tf.float16.min}


class AddedLoss(keras.layers.Layer):  # type: ignore[misc]
    """Keras 2's ``model.add_loss(tensor)``. Keras 3 runs only what leads to an output."""

    lack = "Keras 3 has no model.add_loss(tensor)"

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"autocast": False})
        self.supports_masking = True

    def call(self, output: Any, loss: Any) -> Any:
        self.add_loss(keras.ops.mean(loss))
        return output


class Keras2Attention(keras.layers.MultiHeadAttention):  # type: ignore[misc]
    """Leaves the masks on its inputs for other layers, and lets padding attend evenly."""

    lack = "Keras 3's MultiHeadAttention treats masks differently"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = fresh((args, kwargs))
        return super().__call__(*args, **kwargs)

    def _masked_softmax(self, scores: Any, mask: Any = None) -> Any:
        if mask is not None:
            while len(mask.shape) < len(scores.shape):
                mask = tf.expand_dims(mask, -2 * len(self._attention_axes) - 1)
            scores += (1 - tf.cast(mask, scores.dtype)) * _MASKED_SCORE.get(scores.dtype.name, -1e9)
        return self._softmax(scores)


STAND_INS = {kind.__name__: kind for kind in (AddedLoss, Keras2Attention)}
