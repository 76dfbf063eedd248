"""The Keras callback's file: ``save_weights()``, and what that leaves out."""

import functools
from collections.abc import Callable
from typing import Any

import h5py
import keras

from savedflow.frameworks import keras_internals
from savedflow.frameworks.keras_answering.vocabularies import vocabularies
from savedflow.frameworks.preserving import preserved
from savedflow.serializer.formats.checkpoints.contents import ROUNDED_LAYERS
from savedflow.serializer.formats.checkpoints.vocabularies import add_vocabularies


def write_checkpoint(model: Any, path: str) -> None:
    """Of a Keras 3 or tf-keras model, to a local file that Keras still loads."""
    unnamed = [] if isinstance(model, keras.Model) else list(keras_internals.flatten_layers(model))
    with preserved(unnamed):
        for layer in unnamed:
            named = functools.partial(_save_with_name, layer.name, layer.save_own_variables)
            vars(layer)["save_own_variables"] = named
        model.save_weights(path)
    if learned := vocabularies(model):
        add_vocabularies(path, learned)
    if rounded := rounded_layers(model):
        with h5py.File(path, "r+") as file:
            file.attrs[ROUNDED_LAYERS] = "\n".join(rounded)


def rounded_layers(model: Any) -> list[str]:
    """The names of those whose LoRA adapters ``save_weights()`` cannot keep exactly."""
    layers = keras_internals.flatten_layers(model)
    adapted = (layer for layer in layers if getattr(layer, "lora_enabled", False))
    return [layer.name for layer in adapted if getattr(layer, "quantization_mode", None)]


def _save_with_name(name: str, save: Callable[[Any], None], group: Any) -> None:
    """As Keras 3 does. tf-keras names a layer only by its attribute, which an export lacks."""
    save(group)
    group.attrs["name"] = name
