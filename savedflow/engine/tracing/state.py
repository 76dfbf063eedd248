"""Variables, other captures and loaded functions, used directly or from the active trace."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from savedflow.engine.runtime.cells import VariableCell
from savedflow.engine.tracing import engine
from savedflow.engine.tracing.arraylike import unwrap
from savedflow.engine.tracing.blame import refusal
from savedflow.engine.tracing.builder import active, is_tracing
from savedflow.engine.tracing.engine import op, ops, tensor
from savedflow.engine.tracing.session import HANDLE, Capture
from savedflow.engine.tracing.tracer import Tracer
from savedflow.engine.tracing.words import as_words
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.graph import nesting
from savedflow.serializer.graph.ir import FunctionRef, Shape
from savedflow.serializer.graph.library import Library
from savedflow.serializer.graph.specs import TensorSpec, fits
from savedflow.serializer.graph.tensors import to_array


def require_eager(what: str) -> None:
    if is_tracing():
        raise refusal(
            f"{what} cannot be used while tracing: its result would be frozen into the graph. "
            "Move it out of the traced function, or use the object itself as an array."
        )


def capture(source: object, spec: TensorSpec, value: Any = None) -> Any:
    """In a trace, the argument that stands for ``source``. Otherwise ``value``."""
    return Tracer(active().capture(Capture(source, spec))) if is_tracing() else value


def conform(spec: TensorSpec, value: Any, what: str = "The value") -> Any:
    """``spec.convert`` for traced values too. Sizes that are unknown now are checked when run."""
    value = unwrap(engine.read(value))
    if not any(isinstance(leaf, Tracer) for leaf in nesting.flatten(value)):
        return spec.convert(value, what)
    value = tensor(value)
    given = value.spec
    if not fits(spec.shape, given.shape):
        raise InvalidArgumentError(f"{what} must be {spec}, but is {given}.")
    if given.type is not spec.type:
        to_array(np.full(1, b"" if given.dtype == object else 0, given.dtype), spec.type, what)
        value = value.astype(spec.dtype)
    if spec.shape is None:
        return value
    dims = value.value.dims or (None,) * len(spec.shape)
    merged = tuple(d if size is None else size for d, size in zip(dims, spec.shape, strict=True))
    if merged == value.value.dims:
        return value
    return op("EnsureShape", value, shape=merged, shape_attr=Shape(spec.shape))


def read(cell: VariableCell) -> Any:
    if not is_tracing():
        return as_words(cell.read())
    return op("ReadVariableOp", capture(cell, HANDLE), shape=cell.shape, dtype=cell.dtype)


def _new_value(cell: VariableCell, value: Any, shape: Any) -> Any:
    try:
        return conform(TensorSpec(shape, cell.dtype), value, f"The value for {cell.name!r}")
    except InvalidArgumentError as error:
        if is_tracing():
            raise refusal(str(error)) from None
        raise


def assign(cell: VariableCell, value: Any) -> None:
    value = _new_value(cell, value, cell.shape)
    if is_tracing():
        ops("AssignVariableOp", capture(cell, HANDLE), value, shapes=[])
    else:
        cell.assign(value)


def assign_add(cell: VariableCell, value: Any) -> None:
    """``value`` is broadcast to the variable's shape. Concurrent additions all count."""
    if cell.dtype in (DType.bool, DType.string):
        raise InvalidArgumentError(f"{cell.name!r} is {cell.dtype}, so use assign() to change it.")
    value = _new_value(cell, value, None)
    if is_tracing():
        sizes: Any = read(cell).shape if cell.shape is None or None in cell.shape else cell.shape
        value = np.broadcast_to(tensor(value), sizes)
        ops("AssignAddVariableOp", capture(cell, HANDLE), value, shapes=[])
        return
    shape = cell.read().shape
    try:
        step = np.broadcast_to(value, shape)
    except ValueError:
        raise InvalidArgumentError(
            f"{cell.name!r} has shape {shape}, so a value of shape {value.shape} cannot be added."
        ) from None
    cell.update(lambda old: old + step)


def call(
    library: Library,
    name: str,
    arguments: Sequence[Any],
    captures: Sequence[Capture],
    results: Sequence[TensorSpec],
) -> list[Any]:
    """Call a function of another library from the active trace."""
    function = library.function(name)
    inputs = [
        conform(TensorSpec(None, parameter.dtype), value, f"The argument {parameter.name!r}")
        for parameter, value in zip(function.inputs, arguments, strict=False)
    ]
    return ops(
        "StatefulPartitionedCall",
        [*inputs, *(capture(each.source, each.spec) for each in captures)],
        shapes=[spec.shape for spec in results],
        Tout=tuple(output.dtype for output in function.outputs),
        f=FunctionRef(active().session.adopt(library, name)),
    )
