"""A revived model as a ``.keras`` file."""

from collections.abc import Mapping
from typing import Any

import keras

from savedflow.frameworks.keras_loading.building import reason_of
from savedflow.frameworks.keras_loading.checking import disagreement, tolerance_for
from savedflow.frameworks.keras_loading.operations import TensorFlowOp
from savedflow.frameworks.keras_loading.reviving import KerasRevival
from savedflow.frameworks.keras_loading.stand_ins import STAND_INS
from savedflow.frameworks.keras_loading.vocabularies import move_vocabularies_into_configs
from savedflow.frameworks.keras_loading.weights import all_layers
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.storage.files import LocalFolder


def write_keras_file(revival: KerasRevival, custom_objects: Mapping[str, Any] | None) -> bytes:
    """The file's bytes, once Keras has loaded them and given the same outputs."""
    _refuse_stand_ins(revival)
    folder = LocalFolder()
    path = folder.path / "model.keras"
    try:
        move_vocabularies_into_configs(revival.model)
        revival.model.save(path)
        copy = keras.saving.load_model(path, custom_objects=dict(custom_objects or {}))
        problem = _difference(revival, copy)
    except (OSError, MemoryError):
        raise
    except Exception as error:  # the layers' own code ran
        problem = f"fails: {reason_of(error)}"
    if problem:
        raise UnsupportedError(
            f"{revival.origin} does not survive as a .keras file: loaded again by Keras, it "
            f'{problem}. Use savedflow.load(source, runtime="keras") instead.'
        )
    revival.warn()
    return path.read_bytes()


def _refuse_stand_ins(revival: KerasRevival) -> None:
    lines = revival.fallbacks
    for layer in all_layers(revival.model):
        if isinstance(layer, TensorFlowOp):
            lines.append(f"{layer.name!r}: keras.ops has nothing like {layer.operation.name!r}")
        elif type(layer) in STAND_INS.values():
            lines.append(f"{layer.name!r}: {layer.lack}")
    if lines:
        raise UnsupportedError(
            f"A .keras file holds only configs and weights, and these layers of {revival.origin} "
            "need their classes:" + "".join(f"\n  {line}" for line in lines) + "\nPass Keras 3 "
            'classes in `custom_objects`, or use savedflow.load(source, runtime="keras"), which '
            "runs such layers from their traces."
        )


def _difference(revival: KerasRevival, copy: Any) -> str | None:
    def outputs(model: Any, args: Any, kwargs: Any) -> list[Any]:
        for layer in all_layers(model):
            if isinstance(layer, keras.layers.RNN) and layer.stateful:
                layer.reset_state()  # the format has no place for states
        return list(keras.tree.flatten(model(*args, **kwargs, training=False)))

    for sample in revival.samples:

        def original(sample: Any = sample) -> list[Any]:
            return outputs(revival.model, *sample)

        tolerance = tolerance_for(copy)
        if found := disagreement(outputs(copy, *sample), original(), original, tolerance):
            return found
    return None
