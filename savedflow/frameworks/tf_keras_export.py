"""tf-keras models, written by tf-keras itself so that its own loader opens them.

This is the one module that uses the private names of tf-keras.
"""

from typing import Any

import tf_keras

from savedflow.frameworks.preserving import preserved
from savedflow.frameworks.private_names import PrivateNames
from savedflow.frameworks.refusals import unbuilt, without_config
from savedflow.frameworks.tensorflow_export import capture
from savedflow.serializer.options import TraceOptions
from savedflow.serializer.snapshot import Snapshot

_names = PrivateNames("tf_keras", tested="2.16 to 2.22")
_trace_model_call = _names.function("src.saving.legacy.saving_utils:trace_model_call")
_flatten_layers = _names.method("_flatten_layers")
_call_state = _names.getter("_thread_local")


def _require_configs(layers: list[Any]) -> None:
    """tf-keras saves a layer without one, and then cannot load it."""
    for layer in reversed(layers):
        try:
            layer.get_config()
        except NotImplementedError as error:
            raise without_config(layer, str(error).strip()) from error


def export(model: Any, options: TraceOptions) -> Snapshot:
    def write(folder: str) -> None:
        signatures = options.signatures
        if signatures is None and not options.save_traces:  # tf-keras would store no signature
            signatures = _trace_model_call(model)
        tf_keras.models.save_model(
            model,
            folder,
            include_optimizer=options.include_optimizer,
            save_format="tf",
            signatures=signatures,
            options=options.options,
            save_traces=options.save_traces,
        )

    if not model.built:
        raise unbuilt(model)
    layers = list(_flatten_layers(model))
    if not options.save_traces:
        _require_configs(layers)
    with preserved([*layers, *map(_call_state, layers)]):
        return capture(model, options, write)
