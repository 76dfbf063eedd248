"""Why a model of either Keras cannot be saved."""

from typing import Any

from savedflow.serializer.errors import TracingError


def unbuilt(layer: Any) -> TracingError:
    return TracingError(
        f"The {type(layer).__name__} {layer.name!r} is not built, so it has no weights or input "
        "shape to save. Call the model on a batch of data first, or start it with keras.Input."
    )


def without_config(layer: Any, problem: str) -> TracingError:
    return TracingError(
        f"The {type(layer).__name__} {layer.name!r} has no usable config, so with "
        "save_traces=False it could never be revived. Give it a get_config(), or save with "
        f"save_traces=True.\n{problem}"
    )
