"""Keras 3 models."""

from typing import Any

from savedflow.serializer.frameworks.tensorflow_export import capture
from savedflow.serializer.options import TraceOptions
from savedflow.serializer.snapshot import Snapshot


def export(model: Any, options: TraceOptions) -> Snapshot:
    return capture(model, options, lambda folder: model.export(folder, verbose=False))
