"""tf-keras models, written by tf-keras itself so that its own loader opens them."""

from typing import Any

import tf_keras
from tf_keras.src.saving.legacy.saving_utils import trace_model_call

from savedflow.serializer.frameworks.preserving import preserved
from savedflow.serializer.frameworks.tensorflow_export import capture
from savedflow.serializer.options import TraceOptions
from savedflow.serializer.snapshot import Snapshot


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

    layers = list(model._flatten_layers())
    with preserved([*layers, *(layer._thread_local for layer in layers)]):
        return capture(model, options, write)
