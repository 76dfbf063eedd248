"""See, and steer, every call to a model's layers while it is traced."""

import contextlib
import inspect
import secrets
import threading
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import keras
import numpy as np
import tensorflow as tf

from savedflow.frameworks import keras_internals
from savedflow.frameworks.keras_saving import anatomy
from savedflow.frameworks.preserving import preserved
from savedflow.frameworks.refusals import unbuilt


@dataclass(frozen=True)
class CallSpecs:
    """A layer's arguments, without ``training``, and the mask of each. Tensors are specs."""

    args: list[Any]
    kwargs: dict[str, Any]
    masks: list[Any]

    @classmethod
    def of(cls, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "CallSpecs":
        given = as_lists([args, {name: kwargs[name] for name in kwargs if name != "training"}])
        masks = [keras_internals.mask_of(item) for item in tf.nest.flatten(given)]
        parts = [*given, masks]
        specs = [_spec(item, f"input_{n}") for n, item in enumerate(tf.nest.flatten(parts))]
        return cls(*tf.nest.pack_sequence_as(parts, specs))


class CallWatcher:
    """Records how each layer is called, and makes inference the default.

    Keras has no hook that sees a layer's arguments as its caller wrote them, so while ``watching``
    each layer belongs to a subclass of its own class. Other threads' calls pass straight through.
    """

    def __init__(self, layers: list[Any]) -> None:
        self._layers = layers
        self._thread = threading.get_ident()
        self._depth = 0
        self._calls: dict[int, dict[str, CallSpecs]] = {id(layer): {} for layer in layers}
        self._unbaked = {id(layer) for layer in layers if _has_current_statistics(layer)}

    def calls(self, layer: Any) -> list[CallSpecs]:
        return list(self._calls[id(layer)].values())

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        classes = [type(layer) for layer in self._layers]
        watched = {cls: self._subclass(cls) for cls in classes}
        trackers = [keras_internals.tracker(layer) for layer in self._layers]
        with preserved([*self._layers, *trackers]), warnings.catch_warnings():
            # Keras said so when the model was built, and would again for each trace.
            warnings.filterwarnings("ignore", ".* was passed an input with a mask attached")
            try:
                for layer, cls in zip(self._layers, classes, strict=True):
                    object.__setattr__(layer, "__class__", watched[cls])
                    for variable in anatomy.idf_weights(layer):
                        vars(layer)["idf_weights_const"] = variable
                yield
            finally:
                for layer, cls in zip(self._layers, classes, strict=True):
                    object.__setattr__(layer, "__class__", cls)

    def _subclass(self, cls: Any) -> type:
        def call(layer: Any, /, *args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() != self._thread or id(layer) not in self._calls:
                return cls.__call__(layer, *args, **kwargs)
            return self._call(cls.__call__, layer, *_training_by_name(layer, args, kwargs))

        return type(cls.__name__, (cls,), {"__call__": call, "__module__": cls.__module__})

    def _call(
        self, method: Callable[..., Any], layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        if any(isinstance(item, keras.KerasTensor) for item in keras.tree.flatten([args, kwargs])):
            return method(layer, *args, **kwargs)
        call = CallSpecs.of(args, kwargs)
        if not self._depth and kwargs.get("training") is None:
            kwargs = {**kwargs, "training": False}
        _check_text_input(layer, args)
        with contextlib.ExitStack() as stack:
            stack.enter_context(tf.variable_creator_scope(_refusal(layer)))
            if id(layer) in self._unbaked:
                stack.enter_context(preserved([layer]))
                vars(layer).update(_statistics(layer))
            self._depth += 1
            try:
                outputs = method(layer, *args, **kwargs)
            finally:
                self._depth -= 1
        self._calls[id(layer)].setdefault(repr(call), call)
        return outputs


@contextlib.contextmanager
def global_seed_generator() -> Iterator[None]:
    """Keras makes this on first use, which must not happen inside a trace."""
    name = "global_seed_generator"
    before = keras_internals.get_global(name)
    generator = before or keras.random.SeedGenerator(secrets.randbits(30), name=name)
    keras_internals.set_global(name, generator)
    try:
        yield
    finally:
        keras_internals.set_global(name, before)


def _refusal(layer: Any) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise unbuilt(layer)

    return refuse


def _check_text_input(layer: Any, args: tuple[Any, ...]) -> None:
    """TensorFlow traces a cast from numbers to text, and fails only when it is served.

    A text layer casts for itself, and a nested model does so before its first layer.
    """
    reads_text = isinstance(layer, keras.layers.TextVectorization) or (
        isinstance(layer, keras.layers.StringLookup) and not layer.invert
    )
    for given in filter(tf.is_tensor, tf.nest.flatten(args[:1])):
        is_cast = tf.is_symbolic_tensor(given) and given.op.type == "Cast"
        origin = given.op.inputs[0] if is_cast else given
        if (reads_text or given.dtype == tf.string) and origin.dtype != tf.string:
            raise TypeError(f"the layer {layer.name!r} takes strings, not {origin.dtype.name}")


def _training_by_name(
    layer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    names = list(inspect.signature(layer.call).parameters)
    if "training" not in names[: len(args)] or "args" in names:
        return args, kwargs
    place = names.index("training")
    return args[:place], {**dict(zip(names[place:], args[place:], strict=False)), **kwargs}


def as_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: as_lists(item) for key, item in value.items()}
    return [as_lists(item) for item in value] if isinstance(value, list | tuple) else value


def _spec(value: Any, name: str) -> Any:
    """Unnamed specs get names when they are saved, which makes TensorFlow trace them again."""
    if isinstance(value, tf.RaggedTensor | tf.SparseTensor):
        return tf.type_spec_from_value(value)
    if tf.is_tensor(value) or isinstance(value, np.ndarray):
        return tf.TensorSpec(value.shape, value.dtype, name)
    return value


def _statistics(layer: Any) -> dict[str, Any]:
    """What an adapted ``Normalization`` keeps as constants, computed from its variables."""
    variables = anatomy.stored([layer.adapt_mean, layer.adapt_variance])
    shape = keras_internals.statistics_shape(layer)
    return {
        name: tf.cast(tf.reshape(variable, shape), layer.compute_dtype)
        for name, variable in zip(("mean", "variance"), variables, strict=True)
    }


def _has_current_statistics(layer: Any) -> bool:
    if not isinstance(layer, keras.layers.Normalization) or not hasattr(layer, "adapt_mean"):
        return False
    if all(
        np.array_equal(getattr(layer, name), value, equal_nan=True)
        for name, value in _statistics(layer).items()
    ):
        return True
    warnings.warn(
        f"The Normalization {layer.name!r} computes with other statistics than its weights hold, "
        "and is saved as it computes. To use its weights, call its finalize_state() first.",
        stacklevel=1,
    )
    return False
