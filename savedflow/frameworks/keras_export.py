"""Keras 3 models: traced by savedflow where this Keras allows it, and otherwise by Keras."""

import contextlib
import io
import warnings
from typing import Any

from savedflow.frameworks.keras_internals import require_version
from savedflow.frameworks.preserving import preserved
from savedflow.frameworks.private_names import FrameworkVersionError
from savedflow.frameworks.refusals import unbuilt
from savedflow.frameworks.tensorflow_export import capture
from savedflow.serializer.errors import SavedflowError, UnsupportedError
from savedflow.serializer.options import TraceOptions
from savedflow.serializer.snapshot import Snapshot

_OLDEST_TRACED = (3, 3)


def export(model: Any, options: TraceOptions) -> Snapshot:
    if not model.built:
        raise unbuilt(model)
    try:
        require_version("Tracing each layer", _OLDEST_TRACED)
        from savedflow.frameworks.keras_saving import export as traced

        return traced.export(model, options)
    except FrameworkVersionError as error:
        return _fall_back(model, options, error)


def _fall_back(model: Any, options: TraceOptions, reason: FrameworkVersionError) -> Snapshot:
    if options.signatures is not None or options.options is not None:
        raise UnsupportedError(f"{reason} Or leave out `signatures` and `options`.") from reason
    try:
        snapshot = capture(model, options, lambda folder: _public_export(model, folder))
    except (SavedflowError, MemoryError):
        raise
    except Exception as error:  # older releases cannot export a subclass with several inputs
        raise FrameworkVersionError(
            f"{reason} Keras' own export, which savedflow tried instead, cannot save this "
            f"{type(model).__name__}.\n{type(error).__name__}: {error}"
        ) from error
    warnings.warn(
        f"{reason} Meanwhile the model is saved by Keras' own export, without its optimizer, "
        'its layers for runtime="keras", or the key table that matches checkpoints by name.',
        stacklevel=1,
    )
    return snapshot


def _public_export(model: Any, folder: str) -> None:
    """Left to itself, Keras would serve with random augmentation on, and print a summary."""

    def infer(*args: Any) -> Any:
        return model(*args, training=False)

    with preserved([model]), contextlib.redirect_stdout(io.StringIO()):
        vars(model)["__call__"] = infer
        model.export(folder)
