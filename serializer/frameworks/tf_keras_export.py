"""tf-keras models, written by tf-keras itself so that its own loader opens them."""

from typing import Any

import tf_keras
from tf_keras.src.saving.legacy.saving_utils import trace_model_call

from savedflow.serializer.frameworks.preserving import preserved
from savedflow.serializer.frameworks.refusals import unbuilt, without_config
from savedflow.serializer.frameworks.tensorflow_export import capture
from savedflow.serializer.options import TraceOptions
from savedflow.serializer.snapshot import Snapshot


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
            signatures = trace_model_call(model)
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
    layers = list(model._flatten_layers())
    if not options.save_traces:
        _require_configs(layers)
    with preserved([*layers, *(layer._thread_local for layer in layers)]):
        return capture(model, options, write)
