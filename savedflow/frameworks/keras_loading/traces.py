"""Calling a layer's saved traces with the arguments that Keras 3 gives the layer."""

import abc
from collections.abc import Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from savedflow.frameworks import tensorflow_internals
from savedflow.frameworks.keras_internals import mask_of, set_mask
from savedflow.frameworks.keras_saving.watching import as_lists
from savedflow.serializer.errors import InvalidArgumentError

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

_DEFAULT = object()  # an argument that the caller left out


class UntracedCallError(InvalidArgumentError):
    """No trace takes these arguments."""


class Result(NamedTuple):
    """``masks`` has one entry for each flattened output, or is ``None`` if they were not saved."""

    outputs: Any
    masks: list[Any] | None
    losses: list[Any]


class _UnfitTraceError(Exception):
    """The arguments do not fit this trace, but may fit another."""


def fresh(values: Any) -> Any:
    """Copies with the same masks. Keras sets and removes masks on the tensors that it is given."""

    def copy(value: Any) -> Any:
        if not isinstance(value, tf.Tensor):
            return value
        twin = tf.identity(value)
        if mask_of(value) is not None:
            set_mask(twin, mask_of(value))
        return twin

    return tf.nest.map_structure(copy, values)


def is_spec(value: Any) -> bool:
    return isinstance(value, tf.TypeSpec)


def plain(value: Any) -> Any:
    """``value`` in ordinary containers, where TensorFlow gave its own wrappers."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return tuple(map(plain, value)) if isinstance(value, tuple) else value


def symbolic(specs: Any) -> Any:
    """``specs`` with a ``KerasTensor`` for each tensor spec."""

    def convert(spec: Any) -> Any:
        if not is_spec(spec):
            return spec
        return keras.KerasTensor(
            None if spec.shape.rank is None else tuple(spec.shape.as_list()),
            spec.dtype.name,
            sparse=isinstance(spec, tf.SparseTensorSpec),
            ragged=isinstance(spec, tf.RaggedTensorSpec),
        )

    return tf.nest.map_structure(convert, plain(specs))


def run_concrete(function: Any, arguments: Any) -> Any:
    """``arguments`` mirror the input signature. The public call would retrace for each shape."""
    flat = tf.nest.flatten(arguments, expand_composites=True)
    tensors = [item for item in flat if isinstance(item, tf.Tensor)]
    return plain(tensorflow_internals.call_flat(function, tensors, function.captured_inputs))


def _has_specs(value: Any) -> bool:
    return any(map(is_spec, tf.nest.flatten(value)))


def _is_nothing(value: Any) -> bool:
    return value is _DEFAULT or all(item is None for item in tf.nest.flatten(value))


def _fit(expected: Any, given: Any) -> Any:
    """``expected``, with the tensors of ``given`` in place of its specs."""
    if not _has_specs(expected):
        if given is _DEFAULT or (_is_nothing(expected) and _is_nothing(given)):
            return expected
        values = tf.nest.flatten(given)
        if any(map(_is_tensor, values)) or values != tf.nest.flatten(expected):
            raise _UnfitTraceError
        return expected
    if is_spec(expected):
        is_wrapped = isinstance(given, list | tuple) and len(given) == 1 and _is_tensor(given[0])
        return _fit_tensor(expected, given[0] if is_wrapped else given)
    if isinstance(expected, dict):
        if not isinstance(given, dict) or given.keys() != expected.keys():
            raise _UnfitTraceError
        return {key: _fit(item, given[key]) for key, item in expected.items()}
    items = given if isinstance(given, list | tuple) else [given]
    if len(items) != len(expected):
        raise _UnfitTraceError
    return [_fit(*pair) for pair in zip(expected, items, strict=True)]


def _is_tensor(value: Any) -> bool:
    return isinstance(value, keras.KerasTensor | np.ndarray) or bool(tf.is_tensor(value))


def _fit_tensor(spec: Any, value: Any) -> Any:
    if not _is_tensor(value):
        raise _UnfitTraceError
    is_symbolic = isinstance(value, keras.KerasTensor)
    if not is_symbolic and not isinstance(value, tf.RaggedTensor | tf.SparseTensor):
        value = tf.convert_to_tensor(value)
    dtype = tf.as_dtype(value.dtype)
    if (dtype == tf.string) != (spec.dtype == tf.string):
        raise _UnfitTraceError
    if not spec.shape.is_compatible_with(value.shape):
        raise _UnfitTraceError
    if is_symbolic:
        return value
    if isinstance(value, tf.Tensor) != isinstance(spec, tf.TensorSpec):
        raise _UnfitTraceError
    return value if dtype == spec.dtype else tf.cast(value, spec.dtype)


def _dtypes(arguments: Any) -> list[str]:
    items = tf.nest.flatten(arguments)
    return [str(getattr(i.dtype, "name", i.dtype)) for i in items if _is_tensor(i) or is_spec(i)]


class LayerTrace(abc.ABC):
    """One saved function, with a trace for each way in which the layer was called."""

    def __init__(self, function: Any) -> None:
        self._traces = list(function.concrete_functions)

    @abc.abstractmethod
    def _bind(self, trace: Any, args: Args, kwargs: Kwargs, training: bool, masks: bool) -> Any:
        """The arguments of ``trace``. With ``masks``, it must take every mask that is there."""

    @abc.abstractmethod
    def _unpack(self, returned: Any) -> Result: ...

    @abc.abstractmethod
    def examples(self) -> Iterator[tuple[Args, Kwargs]]:
        """The layer's own arguments in each trace, as specs and Python values."""

    def _choose(self, args: Args, kwargs: Kwargs, training: bool, masks: bool) -> Any:
        fitting = []
        for trace in self._traces:
            try:
                fitting.append((trace, self._bind(trace, args, kwargs, training, masks)))
            except _UnfitTraceError:
                continue
        if not fitting:
            traced = dict.fromkeys(_describe(*example) for example in self.examples())
            raise UntracedCallError(
                f"This layer runs from its saved trace, which takes {' or '.join(traced)}, not "
                f"{_describe(args, kwargs)}. Load it with its class in `custom_objects` to call it "
                "in other ways."
            )
        given = _dtypes((args, kwargs))
        uncast = (
            f for f in fitting if _dtypes(f[0].structured_input_signature)[: len(given)] == given
        )
        return next(uncast, fitting[0])

    def run(self, args: Args, kwargs: Kwargs, training: bool, exactly: bool = False) -> Result:
        """Masks that no trace takes are ignored, as the saved layer ignored them, or refused."""
        try:
            chosen = self._choose(args, kwargs, training, masks=True)
        except UntracedCallError:
            if exactly:
                raise
            chosen = self._choose(args, kwargs, training, masks=False)
        return self._unpack(run_concrete(*chosen))

    def output_specs(self, args: Args, kwargs: Kwargs) -> Any:
        trace, _ = self._choose(args, kwargs, training=False, masks=False)
        return self._unpack(trace.structured_outputs).outputs


def _describe(args: Args, kwargs: Kwargs) -> str:
    def brief(value: Any) -> Any:
        if not (_is_tensor(value) or is_spec(value)):
            return value
        return f"{_dtypes(value)[0]}{tf.TensorShape(value.shape)}"

    args, kwargs = tf.nest.map_structure(brief, plain((args, kwargs)))
    return ", ".join([*map(str, args), *(f"{name}={value}" for name, value in kwargs.items())])


class Keras3Trace(LayerTrace):
    """Takes ``(args, kwargs, masks, training)``; see the saver in ``frameworks``."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._trains = any(trace.structured_input_signature[0][3] for trace in self._traces)

    def examples(self) -> Iterator[tuple[Args, Kwargs]]:
        for trace in self._traces:
            args, kwargs, _, _ = plain(trace.structured_input_signature[0])
            yield tuple(args), kwargs

    def _bind(self, trace: Any, args: Args, kwargs: Kwargs, training: bool, masks: bool) -> Any:
        want_args, want_kwargs, want_masks, want_training = trace.structured_input_signature[0]
        if want_training != (training and self._trains):
            raise _UnfitTraceError
        # Keras fills in masks by keyword, and the trace will do so again.
        kwargs = {k: v for k, v in kwargs.items() if k in want_kwargs or not k.endswith("mask")}
        if kwargs.keys() != want_kwargs.keys():
            raise _UnfitTraceError
        given = as_lists([args, kwargs])
        found = [mask_of(item) if masks else None for item in tf.nest.flatten(given)]
        return _fit([want_args, want_kwargs], given), _fit(want_masks, found)

    def _unpack(self, returned: Any) -> Result:
        return Result(returned["outputs"], list(returned["masks"]), list(returned["losses"]))


class Keras2Trace(LayerTrace):
    """Takes what the layer's ``call`` took, and returns its outputs and losses."""

    FUNCTION = "call_and_return_conditional_losses"

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._names = list(function.function_spec.fullargspec.args)

    def _by_name(self, args: Args, kwargs: Kwargs) -> Kwargs:
        names = self._names + [f"args_{index}" for index in range(len(self._names), len(args))]
        return dict(zip(names, args, strict=False)) | dict(kwargs)

    @property
    def takes_masks(self) -> bool:
        signatures = (trace.structured_input_signature for trace in self._traces)
        return any(_has_specs(self._by_name(*signature).get("mask")) for signature in signatures)

    def examples(self) -> Iterator[tuple[Args, Kwargs]]:
        for trace in self._traces:
            (_, first), *others = plain(self._by_name(*trace.structured_input_signature)).items()
            kept = {k: v for k, v in others if k != "training" and not _is_nothing(v)}
            yield (first,), kept

    def _bind(self, trace: Any, args: Args, kwargs: Kwargs, training: bool, masks: bool) -> Any:
        want_args, want_kwargs = trace.structured_input_signature
        expected, given = self._by_name(want_args, want_kwargs), self._by_name(args, kwargs)
        if "training" in expected and bool(expected["training"]) != training:
            raise _UnfitTraceError
        if "mask" in expected and _is_nothing(given.get("mask")):
            given["mask"] = tf.nest.map_structure(mask_of, args[0] if args else None)
        if not masks and "mask" in expected:
            if not _has_specs(expected["mask"]):
                del given["mask"]
            elif any(isinstance(item, keras.KerasTensor) for item in tf.nest.flatten(args)):
                given["mask"] = symbolic(expected["mask"])
        for name in given.keys() - expected.keys():
            if not _is_nothing(given[name]) and (masks or not name.endswith("mask")):
                raise _UnfitTraceError
        bound = {name: _fit(want, given.get(name, _DEFAULT)) for name, want in expected.items()}
        return list(bound.values())[: len(want_args)], {name: bound[name] for name in want_kwargs}

    def _unpack(self, returned: Any) -> Result:
        outputs, losses = returned
        return Result(outputs, None, list(losses))
