"""Layers for what Keras 2 did and Keras 3 does not. A ``.keras`` file cannot hold them."""

import functools
from typing import Any

import keras
import tensorflow as tf

from savedflow.frameworks.keras_loading.traces import fresh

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


class _Keras2Merge(keras.layers.Layer):  # type: ignore[misc]
    """Merges masked values like any others, and masks a step that any input masks."""

    lack = "Keras 3 merges masked inputs differently"

    def call(self, inputs: Any) -> Any:
        return super().call([tf.identity(item) for item in inputs])  # which have no masks

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        ops, present = keras.ops, [item for item in mask or () if item is not None]
        if not present:
            return None
        if not isinstance(self, keras.layers.Concatenate):
            return functools.reduce(ops.logical_and, present)
        parts = []
        for item, own in zip(inputs, mask, strict=True):
            part = ops.ones_like(item, "bool")
            if own is not None:
                part = ops.logical_and(part, own if own.ndim == item.ndim else own[..., None])
            parts.append(part)
        return ops.all(ops.concatenate(parts, self.axis), axis=-1)


class Keras2Identity(keras.layers.Identity):  # type: ignore[misc]
    """Drops the mask."""

    lack = "Keras 3's Identity passes masks on"

    def call(self, inputs: Any) -> Any:
        return tf.nest.map_structure(tf.identity, inputs)

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None


KERAS2_MASKING: dict[str, Any] = {
    name: type(
        f"Keras2{name}", (_Keras2Merge, getattr(keras.layers, name)), {"__module__": __name__}
    )
    for name in ("Add", "Average", "Concatenate", "Maximum", "Minimum", "Multiply", "Subtract")
} | {"Identity": Keras2Identity}
STAND_INS = {kind.__name__: kind for kind in (AddedLoss, Keras2Attention, *KERAS2_MASKING.values())}
