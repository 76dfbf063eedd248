"""A live TensorFlow or Keras model as a snapshot. Importing this imports neither."""

import sys
import threading
from typing import Any

from savedflow.serializer.errors import SavedflowError, TracingError, UnsupportedError
from savedflow.serializer.options import TraceOptions
from savedflow.serializer.snapshot import Snapshot

# A save changes layers and then restores them, and models may share layers.
_ONE_AT_A_TIME = threading.RLock()


def is_savable(model: object) -> bool:
    """Whether ``model`` belongs to TensorFlow or Keras."""
    if "tensorflow" not in sys.modules:
        return _is_model_of("keras", model)
    from savedflow.frameworks.tensorflow_internals import Trackable

    return _is_model_of("keras", model) or isinstance(model, Trackable)


def snapshot(model: Any, options: TraceOptions) -> Snapshot:
    """Trace ``model`` and copy its values and assets, so that it may change afterwards."""
    if _is_model_of("keras", model):
        _require_tensorflow_backend()
        from savedflow.frameworks.keras_export import export
    elif _is_model_of("tf_keras", model):
        from savedflow.frameworks.tf_keras_export import export
    else:
        from savedflow.frameworks.tensorflow_export import export
    try:
        with _ONE_AT_A_TIME:
            return export(model, options)
    except (SavedflowError, MemoryError):
        raise
    except Exception as error:  # tracing runs the model's own code, which can raise anything
        raise TracingError(
            f"TensorFlow could not save this {type(model).__name__}. Correct the model or the "
            f"`signatures` as its message says, and save again.\n{type(error).__name__}: {error}"
        ) from error


def _is_model_of(package: str, model: object) -> bool:
    module = sys.modules.get(package)
    return module is not None and isinstance(model, module.Model)


def _require_tensorflow_backend() -> None:
    backend = sys.modules["keras"].config.backend()
    if backend != "tensorflow":
        raise UnsupportedError(
            f"Keras is running on its {backend!r} backend, and savedflow traces models with "
            "TensorFlow. Set KERAS_BACKEND=tensorflow before importing Keras, or write the model "
            "with model.save('model.keras') and run: savedflow convert model.keras DESTINATION"
        )
