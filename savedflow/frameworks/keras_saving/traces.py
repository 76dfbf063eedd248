"""Each layer's call as a function, which stands in for the layer when its class is gone."""

import contextlib
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import keras
import tensorflow as tf

from savedflow.frameworks import keras_internals
from savedflow.frameworks.keras_saving import anatomy
from savedflow.frameworks.keras_saving.watching import CallSpecs, CallWatcher
from savedflow.frameworks.preserving import preserved

_STORABLE = (tf.TypeSpec, tf.DType, bool, int, float, str, type(None))


@dataclass
class Traces:
    """``modes`` are the values of ``training`` in which every call was traced."""

    function: Any
    modes: list[bool]
    concrete: list[Any] = field(default_factory=list)
    error: str | None = None


def trace_layers(layers: list[Any], watcher: CallWatcher) -> dict[int, Traces]:
    """By ``id`` of layer. Tracing a parent for training can reveal more calls to its children."""
    traces: dict[int, Traces] = {}
    done: set[int] = set()
    while pending := [
        (layer, call) for layer in layers for call in watcher.calls(layer) if id(call) not in done
    ]:
        for layer, call in pending:
            done.add(id(call))
            if id(layer) not in traces:
                traces[id(layer)] = Traces(_function(layer), _modes(layer))
            _add(traces[id(layer)], layer, call)
    for layer in layers:
        if id(layer) in traces and traces[id(layer)].error and not anatomy.is_builtin(layer):
            warnings.warn(
                f"The {type(layer).__name__} {layer.name!r} could not be traced on its own, so "
                f"reviving it may need its class. {traces[id(layer)].error}",
                stacklevel=1,
            )
    return traces


def _modes(layer: Any) -> list[bool]:
    ignores_training = (
        anatomy.is_builtin(layer)
        and not keras_internals.takes_training(layer)
        and not anatomy.sublayers(layer)
    )
    return [False] if ignores_training else [False, True]


def _add(traces: Traces, layer: Any, call: CallSpecs) -> None:
    for training in list(traces.modes):
        try:
            _trace(traces, call, training)
        except Exception as error:  # the layer's own code can raise anything
            traces.modes.remove(training)
            traces.error = f"With training={training}, {type(error).__name__}: {error}"
            continue
        if any(mask is not None for mask in call.masks):
            # An edited model may pass no mask. A layer that insists on one raises here.
            with contextlib.suppress(Exception):
                _trace(traces, replace(call, masks=[None] * len(call.masks)), training)


def _trace(traces: Traces, call: CallSpecs, training: bool) -> None:
    for item in tf.nest.flatten([call.args, call.kwargs]):
        if not isinstance(item, _STORABLE):
            raise TypeError(f"a SavedModel cannot store its {type(item).__name__} argument")
    concrete = traces.function.get_concrete_function(call.args, call.kwargs, call.masks, training)
    traces.concrete.append(concrete)


def _function(layer: Any) -> Any:
    parts = anatomy.all_layers(layer)

    def traced_call(
        args: list[Any], kwargs: dict[str, Any], masks: list[Any], training: bool
    ) -> dict[str, Any]:
        for tensor, mask in zip(tf.nest.flatten([args, kwargs]), masks, strict=True):
            if mask is not None:
                keras_internals.set_mask(tensor, mask)
        with preserved(parts):
            outputs = layer(*args, **kwargs, training=training)
            losses = [loss for part in parts for loss in keras_internals.own_losses(part)]
        masks = [keras_internals.mask_of(item) for item in tf.nest.flatten(outputs)]
        outputs = keras.tree.map_structure(_tensor, outputs)
        return {"outputs": outputs, "masks": masks, "losses": losses}

    return tf.function(traced_call, autograph=False)


def _tensor(output: Any) -> Any:
    return tf.convert_to_tensor(output) if keras_internals.is_variable(output) else output
