"""A live TensorFlow, Keras or PyTorch model as a snapshot. Importing this imports none of them."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Any

from savedflow.serializer.errors import (
    InvalidArgumentError,
    SavedflowError,
    TracingError,
    UnsupportedError,
)
from savedflow.serializer.extras import require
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
    with _tracing("TensorFlow", model, "signatures"):
        return export(model, options)


def is_torch(model: object) -> bool:
    """Keras' layers are PyTorch's modules too, on that backend."""
    nn = sys.modules.get("torch.nn")
    return nn is not None and isinstance(model, nn.Module) and not _is_model_of("keras", model)


def torch_snapshot(module: Any, options: TraceOptions) -> Snapshot:
    """An ONNX template of ``module``, with a copy of its values."""
    if options.signatures is not None or options.options is not None:
        raise InvalidArgumentError(
            "A PyTorch module takes `examples`, not `signatures` or `options`."
        )
    require("onnxscript", "torch", "Exporting a PyTorch module")
    from savedflow.frameworks.torch_export import export

    with _tracing("PyTorch", module, "examples"):
        return export(module, options.examples)


@contextlib.contextmanager
def _tracing(framework: str, model: object, argument: str) -> Iterator[None]:
    try:
        with _ONE_AT_A_TIME:
            yield
    except (SavedflowError, MemoryError):
        raise
    except Exception as error:  # tracing runs the model's own code, which can raise anything
        raise TracingError(
            f"{framework} could not save this {type(model).__name__}. Correct the model or the "
            f"`{argument}` as its message says, and save again.\n{type(error).__name__}: {error}"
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
