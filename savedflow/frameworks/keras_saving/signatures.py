"""Serving signatures: those of ``model.export()``, or the user's, traced for inference."""

import re
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any

import keras
import tensorflow as tf

from savedflow.frameworks import keras_internals, tensorflow_internals
from savedflow.frameworks.keras_saving import anatomy
from savedflow.frameworks.preserving import preserved
from savedflow.frameworks.private_names import FrameworkVersionError
from savedflow.frameworks.refusals import unbuilt
from savedflow.serializer.errors import InvalidArgumentError, TracingError, some
from savedflow.serializer.graph.signatures import DEFAULT_SIGNATURE

_GENERATED_NAME = re.compile(r"(keras_tensor|input_layer)(_\d+)?")


class ServingFunctions:
    """The signatures, and ``serve``, which is ``None`` if only the user's signatures trace.

    Attributes:
        served: The variables that each signature uses.
        variables: Those that any of the functions uses.
    """

    def __init__(self, signatures: dict[str, Any], serve: Any) -> None:
        self.signatures, self.serve = signatures, serve
        self.served = [_variables(function) for function in signatures.values()]
        self.variables = list(chain(*self.served, _variables(serve) if serve else []))


def trace_serving(model: Any, signatures: Any) -> ServingFunctions:
    if signatures is None:
        serve = _serve(model)
        _warn_of_float_ids(model, serve)
        return ServingFunctions({"serve": serve, DEFAULT_SIGNATURE: serve}, serve)
    if not isinstance(signatures, Mapping):
        signatures = {DEFAULT_SIGNATURE: signatures}
    traced = {key: _retraced(model, key, function) for key, function in signatures.items()}
    try:
        return ServingFunctions(traced, _serve(model))
    except TracingError:
        return ServingFunctions(traced, None)


def input_names(model: Any) -> dict[int, str]:
    """By ``id`` of input. Keras numbers unnamed ones per process; we number them per model."""
    inputs = keras.tree.flatten(_symbolic_inputs(model) or [])
    stems = {id(x): match[1] for x in inputs if (match := _GENERATED_NAME.fullmatch(x.name))}
    renamed = zip(stems, anatomy.numbered(stems.values()), strict=True)
    return {id(tensor): tensor.name for tensor in inputs} | dict(renamed)


def _warn_of_float_ids(model: Any, serve: Any) -> None:
    """These layers take strings or integers, and let floats pass too."""
    kinds = keras.layers.Hashing, keras.layers.HashedCrossing, keras.layers.IntegerLookup
    names = [layer.name for layer in anatomy.all_layers(model) if isinstance(layer, kinds)]
    has_floats = any(spec.dtype.is_floating for spec in tf.nest.flatten(serve.input_signature))
    if names and has_floats and not _symbolic_inputs(model):
        warnings.warn(
            f"The model {model.name!r} does not record the types of its inputs, so it is saved to "
            f"take floats. If {some(names)} should get strings, or integers above 16,777,216, pass "
            "signatures=tf.function(lambda x: model(x), input_signature=[...]).",
            stacklevel=1,
        )


def _variables(function: Any) -> list[Any]:
    is_concrete = isinstance(function, tf.types.experimental.ConcreteFunction)
    return anatomy.captured(function if is_concrete else function.get_concrete_function())


def _retraced(model: Any, key: str, function: Any) -> Any:
    """A fresh function, since the user's may hold a trace made outside inference mode."""
    layers = anatomy.all_layers(model)
    if isinstance(function, tf.types.experimental.ConcreteFunction):
        seeds = {id(seed) for layer in layers for seed in anatomy.stored(anatomy.seeds(layer))}
        if any(id(variable) in seeds for variable in anatomy.captured(function)):
            warnings.warn(
                f"The signature {key!r} was traced with dropout or random augmentation on, and "
                "stays so. Pass the tf.function with an input_signature, not a concrete function.",
                stacklevel=1,
            )
        return function
    if getattr(function, "input_signature", None) is None:
        raise InvalidArgumentError(
            f"The signature {key!r} must be a tf.function with an input_signature, or a concrete "
            f"function, not this {type(function).__name__}."
        )
    fresh = tf.function(
        function.python_function,
        input_signature=function.input_signature,
        autograph=tensorflow_internals.uses_autograph(function),
        jit_compile=tensorflow_internals.jit_compile(function),
    )
    with preserved(layers):
        fresh.get_concrete_function()
    return fresh


def _serve(model: Any) -> Any:
    def serve(*args: Any) -> Any:
        with preserved(anatomy.all_layers(model)):
            return model(*args, training=False)

    traced, errors = [], []
    for alternatives in _input_signatures(model):
        for specs in alternatives:
            function = tf.function(serve, input_signature=specs, autograph=False)
            try:
                function.get_concrete_function()
            except (FrameworkVersionError, TracingError):
                raise
            except Exception as error:  # the model's own code can raise anything
                errors.append((specs, error))
            else:
                traced.append(function)
                break
    if traced:
        return traced[0]
    specs, cause = errors[0]
    raise TracingError(
        f"The {type(model).__name__} {model.name!r} could not be traced on {specs}. If it takes "
        "other inputs, pass signatures=tf.function(lambda x: model(x), input_signature=[...]).\n"
        f"{type(cause).__name__}: {cause}"
    ) from cause


def _input_signatures(model: Any) -> Iterator[list[list[Any]]]:
    """Groups of alternatives, of which the first that traces is taken.

    Dense inputs come first, as in Keras' export; then sparse and ragged, so that layers see those
    too. Each has an open batch size, or else the model's own, which some layers need.
    """
    stateful = any(anatomy.states(layer) for layer in anatomy.all_layers(model))
    declared, names = _symbolic_inputs(model), input_names(model)
    choices = [declared] if declared else _inputs_from_shapes(model)
    composite = any(
        tensor.sparse or anatomy.is_ragged(tensor) for tensor in keras.tree.flatten(choices)
    )
    for dense in (True, False) if composite else (True,):
        yield [
            list(keras.tree.map_structure(partial(_spec, names, dense, fixed), inputs))
            for inputs in choices
            for fixed in ((True,) if stateful else (False, True))
        ]


def _inputs_from_shapes(model: Any) -> list[list[Any]]:
    """A subclassed model remembers shapes only. Keras assumes floats; text is the other case."""
    if not (shapes := keras_internals.build_shapes(model)):
        raise unbuilt(model)
    return [
        [
            keras.tree.map_shape_structure(partial(keras.KerasTensor, dtype=dtype, name="x"), shape)
            for shape in shapes.values()
        ]
        for dtype in (model.input_dtype, "string")
    ]


def _spec(names: dict[int, str], dense: bool, fixed: bool, tensor: Any) -> Any:
    shape = tensor.shape if fixed or not tensor.shape else (None, *tensor.shape[1:])
    if dense or not (tensor.sparse or anatomy.is_ragged(tensor)):
        return tf.TensorSpec(shape, tensor.dtype, names.get(id(tensor)))
    kind = tf.SparseTensorSpec if tensor.sparse else tf.RaggedTensorSpec
    return kind(shape, tensor.dtype)


def _symbolic_inputs(model: Any) -> list[Any] | None:
    if isinstance(model, keras.Function):
        return [model.input]
    if isinstance(model, keras.Sequential) and keras_internals.sequential_graph(model) is not None:
        return list(model.inputs)
    return None
