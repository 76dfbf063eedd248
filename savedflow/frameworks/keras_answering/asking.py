"""Asking a Keras 3 or tf-keras model for its answers in the middle of training."""

import contextlib
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from savedflow.frameworks import keras_internals
from savedflow.frameworks.keras_answering.probing import with_newest_tokens
from savedflow.frameworks.keras_saving import anatomy
from savedflow.frameworks.keras_saving.signatures import input_names
from savedflow.frameworks.preserving import preserved
from savedflow.serializer.errors import InvalidArgumentError

_UNNAMED = "args_0"  # what TensorFlow calls a tensor that has no name


def is_built(model: Any) -> bool:
    return all(layer.built for layer in keras_internals.flatten_layers(model))


class Question:
    """The model's call on the examples, traced once and in inference mode, as an export traces it.

    Attributes:
        inputs: The examples as a server gets them, with sparse and ragged tensors in parts.
        input_names: For each way of exporting, what it calls the inputs. Ours is first.
        output_names: Likewise.
        dtypes: Those that the layers compute in.
    """

    _function: Any
    _given: Any
    _variables: Sequence[Any]

    def __init__(self, model: Any, examples: Any) -> None:
        if isinstance(model, keras.Model) and keras.backend.backend() != "tensorflow":
            raise InvalidArgumentError(
                "`examples` needs the TensorFlow backend of Keras. Call savedflow.record_answers."
            )
        self._model, self._layers = model, list(keras_internals.flatten_layers(model))
        self.dtypes = {str(layer.compute_dtype) for layer in self._layers}
        declared = _declared_inputs(model)
        try:
            self._trace_as_exported(_tensors(examples, declared))
            self.inputs = _parts(self._given)
            if not any(part.size for part in self.ask()):
                raise ValueError("They have no rows.")
        except Exception as error:  # the model's own code can raise anything
            inputs = [] if declared is None else tf.nest.flatten(declared)
            takes = "".join(f", {each.name} {tuple(each.shape)}" for each in inputs)
            raise InvalidArgumentError(
                f"The model {model.name!r} cannot be called on `examples`. Give a few rows of its "
                f"inputs{takes}, and no labels.\n"
                f"{type(error).__name__}: {error}"
            ) from error
        self._add_newest_tokens(declared)
        self.input_names = _input_names(model, declared, self._given)
        self.output_names = _output_names(model, self._function.structured_outputs)

    def ask(self) -> list[Any]:
        """The outputs. Seeds, states and metrics that the call moves are put back."""
        before = [tf.identity(variable) for variable in self._variables]
        try:
            return _parts(self._function(self._given))
        finally:
            for variable, value in zip(self._variables, before, strict=True):
                if not tf.reduce_all(tf.equal(variable, value)):
                    variable.assign(value)

    def _add_newest_tokens(self, declared: Any) -> None:
        """Unless the model takes a fixed number of rows, or fails on these."""
        if declared is not None and any(x.shape[0] for x in tf.nest.flatten(declared)):
            return
        before = self._function, self._given, self._variables
        try:
            if (more := with_newest_tokens(self._model, self._function, self._given)) is not None:
                self._trace(more)
                self.ask()
                self.inputs = _parts(more)
        except Exception:  # the model's own code can raise anything
            self._function, self._given, self._variables = before

    def _trace_as_exported(self, given: Any) -> None:
        """Exports of Keras 3 take dense tensors wherever the model can."""
        is_dense = all(isinstance(x, tf.Tensor) for x in tf.nest.flatten(given))
        if isinstance(self._model, keras.Model) and not is_dense:
            with contextlib.suppress(Exception):
                self._trace(tf.nest.map_structure(anatomy.dense, given))
                return
        self._trace(given)

    def _trace(self, given: Any) -> None:
        call = tf.function(lambda inputs: self._model(inputs, training=False))
        with preserved(self._layers), _random_state_kept():
            self._function, self._given = call.get_concrete_function(given), given
            self._variables = anatomy.captured(self._function)


class Averages:
    """The optimizer's moving averages of the weights, if it keeps any."""

    def __init__(self, model: Any) -> None:
        self._model = model
        optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
        optimizers = getattr(optimizer, "optimizers", [optimizer])
        self._kept = any(getattr(each, "use_ema", False) for each in optimizers)
        self._trained: Any = None

    def note_step(self) -> None:
        if self._kept:
            self._trained = tf.identity(self._model.trainable_weights[-1])

    def answers(self, question: Question) -> list[Any] | None:
        """``None`` also while ``SwapEMAWeights`` has put the trained weights in their place."""
        if self._trained is None:
            return None
        weights = self._model.trainable_weights
        before = [tf.identity(weight) for weight in weights]
        try:
            self._model.optimizer.finalize_variable_values(weights)
            own, average = (np.abs(x - self._trained).sum() for x in (before[-1], weights[-1]))
            return None if average < own else question.ask()
        finally:
            for weight, value in zip(weights, before, strict=True):
                weight.assign(value)


@contextlib.contextmanager
def _random_state_kept() -> Iterator[None]:
    """The trace gets a global seed generator of its own, since Keras makes one on first use."""
    name = "global_seed_generator"
    python, numpy, seeds = (
        random.getstate(),
        np.random.get_state(),
        keras_internals.get_global(name),
    )
    keras_internals.set_global(name, keras.random.SeedGenerator(0))
    try:
        yield
    finally:
        keras_internals.set_global(name, seeds)
        random.setstate(python)
        np.random.set_state(numpy)


def _declared_inputs(model: Any) -> Any:
    """``None`` for a subclassed model."""
    flat = getattr(model, "inputs", None)
    if not flat:
        return None
    try:
        return model.input
    except (AttributeError, ValueError):  # a Sequential model of Keras 3
        return flat[0] if len(flat) == 1 else flat


def _tensors(given: Any, declared: Any) -> Any:
    """In the structure, types and ranks that the model declares."""
    if isinstance(declared, Mapping):
        values = given if isinstance(given, Mapping) else _keyed(given, sorted(declared))
        return {key: _tensors(values[key], each) for key, each in declared.items()}
    if isinstance(declared, list | tuple):
        if isinstance(given, Mapping):
            given = [given[each.name] for each in declared]
        values = _keyed(given, range(len(declared)))
        return type(declared)(_tensors(values[n], each) for n, each in enumerate(declared))
    if isinstance(given, Mapping):
        if declared is None:
            return {key: _tensors(value, None) for key, value in given.items()}
        return _tensors(given[declared.name], declared)
    if _holds_arrays(given) and declared is None:
        return type(given)(_tensors(value, None) for value in given)
    if _holds_arrays(given) and len(given) == 1 and len(given[0].shape) >= len(declared.shape):
        given = given[0]
    return _tensor(given, declared)


def _holds_arrays(given: Any) -> bool:
    return isinstance(given, list | tuple) and any(
        len(getattr(item, "shape", ())) for item in tf.nest.flatten(given)
    )


def _keyed(given: Any, keys: Sequence[Any]) -> dict[Any, Any]:
    if len(keys) == 1 and not (_holds_arrays(given) and len(given) == 1):
        given = [given]
    if not isinstance(given, list | tuple) or len(given) != len(keys):
        raise ValueError(f"The model takes {len(keys)} inputs.")
    return dict(zip(keys, given, strict=True))


def _tensor(given: Any, declared: Any) -> Any:
    if not tf.is_tensor(given):
        array = np.asarray(given)
        # NumPy's own strings would lose the zero bytes at the end of a serialized example.
        given = tf.constant(np.asarray(given, object) if array.dtype.kind in "SU" else array)
    if declared is None:
        return tf.cast(given, tf.float32) if given.dtype == tf.float64 else given
    shape = tf.TensorShape(declared.shape)
    if shape.rank == given.shape.rank + 1 and shape[-1] == 1:
        given = tf.expand_dims(given, -1)
    shape[1:].assert_is_compatible_with(given.shape[1:])
    return tf.cast(given, declared.dtype)


def _parts(structure: Any) -> list[Any]:
    parts = tf.nest.flatten(structure, expand_composites=True)
    return [np.asarray(part, object if part.dtype == tf.string else None) for part in parts]


def _input_names(model: Any, declared: Any, given: Any) -> list[list[str]]:
    flat = tf.nest.flatten(given)
    if declared is None:
        ours = ["x"] * len(flat) if isinstance(model, keras.Model) else _paths(given, "input_")
        namings = [ours]
    else:
        inputs = tf.nest.flatten(declared)
        namings = [[each.name for each in inputs]]
        if hasattr(keras, "tree") and (renamed := input_names(model)):  # Keras 3.0 has none
            namings.insert(0, [renamed[id(each)] for each in inputs])
    return [
        anatomy.numbered(
            name if isinstance(tensor, tf.Tensor) else _UNNAMED
            for name, tensor in zip(names, flat, strict=True)
            for _ in tf.nest.flatten(tensor, expand_composites=True)
        )
        for names in [*namings, [_UNNAMED] * len(flat)]
    ]


def _output_names(model: Any, outputs: Any) -> list[list[str]]:
    flat = tf.nest.flatten(outputs)
    namings = [[f"output_{number}" for number in range(len(flat))]]
    if isinstance(outputs, Mapping):
        namings.insert(0, _paths(outputs, "output_"))
    if not isinstance(model, keras.Model):
        namings.insert(0, model.output_names or _paths(outputs, "output_"))
    return [
        [part for name, tensor in zip(names, flat, strict=True) for part in _keys(name, tensor)]
        for names in namings
    ]


def _keys(name: str, output: Any) -> list[str]:
    if isinstance(output, tf.Tensor):
        return [name]
    if isinstance(output, tf.SparseTensor):
        return [f"{name}_{part}" for part in ("indices", "values", "dense_shape")]
    return [f"{name}_component_{number}" for number in range(output.ragged_rank + 1)]


def _paths(structure: Any, prefix: str) -> list[str]:
    """As tf-keras names a subclassed model's tensors: by key, or by position from 1."""
    if isinstance(structure, Mapping):
        items = [(str(key), structure[key]) for key in sorted(structure)]
    else:
        values = structure if isinstance(structure, list | tuple) else [structure]
        items = [(f"{prefix}{number}", value) for number, value in enumerate(values, 1)]
    return [
        path
        for key, value in items
        for path in (
            [f"{key}_{p}" for p in _paths(value, "")] if tf.nest.is_nested(value) else [key]
        )
    ]
