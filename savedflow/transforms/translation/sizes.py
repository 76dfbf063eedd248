"""Arithmetic on sizes and indices. A size stays a Python number for as long as it is known."""

import functools
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.builder import Builder, Size
from savedflow.transforms.translation.values import UNKNOWN, Value

END = 2**63 - 1  # as a slice's bound, the end of any axis; as an index, outside any axis

_ARITHMETIC: dict[str, Any] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.floordiv,
    "Min": min,
}


def calc(g: Builder, op: str, a: Size, b: Size) -> Size:
    if isinstance(a, int) and isinstance(b, int):
        return int(_ARITHMETIC[op](a, b))
    return g.op(op, a, b)


def product(g: Builder, sizes: Iterable[Size]) -> Size:
    factors = [size for size in sizes if size != 1] or [1]
    return functools.reduce(functools.partial(calc, g, "Mul"), factors)


def known(sizes: Iterable[Size]) -> tuple[int | None, ...]:
    return tuple(size if isinstance(size, int) else None for size in sizes)


def dims(g: Builder, x: Value) -> list[Size]:
    return [g.size(x, axis) for axis in range(x.rank)]


def items(g: Builder, x: Value) -> list[Size]:
    """The items of an integer tensor, whose shape must be known, in row-major order."""
    count = int(np.prod([x.size(axis) for axis in range(x.rank)]))
    sketch = [UNKNOWN] * count if x.sketch is None else x.sketch.ravel().tolist()
    flat = g.int64(x if x.rank == 1 else g.reshape(x, [count]))
    return [g.op("Gather", flat, n) if item == UNKNOWN else item for n, item in enumerate(sketch)]


def number(g: Builder, x: Value) -> Size:
    """The only item of an integer tensor."""
    if x.constant is not None:
        return int(x.constant.item())
    return g.int64(x if x.shape == () else g.reshape(x, []))


def axis_of(x: Value, axis: Value | int) -> int:
    """Counted from the front if the rank is known."""
    along = axis if isinstance(axis, int) else int(np.ravel(axis.fixed("axis"))[0])
    return along % x.rank if x.shape else along


def with_rank(g: Builder, x: Value, rank: int) -> Value:
    """``x``, which its op takes only in this rank."""
    return g.op("Identity", x, shape=(None,) * rank) if x.shape is None else x


def arange(g: Builder, count: Size, trailing: int = 0) -> Value:
    """The positions along an axis that ``trailing`` axes of size 1 follow."""
    steps = g.op("Range", 0, count, 1, shape=known([count]))
    return g.op("Unsqueeze", steps, list(range(1, trailing + 1))) if trailing else steps


def zero(g: Builder, dtype: DType) -> Value:
    return g.constant(b"" if dtype is DType.string else 0, dtype)


def spread(g: Builder, x: Value, shape: Value | list[Size]) -> Value:
    """``x`` broadcast to ``shape``."""
    sizes = g.int64(shape) if isinstance(shape, Value) else g.vector(shape)
    if sizes.constant is not None and 0 in sizes.constant:  # onnxruntime would drop the op
        return g.constant(np.empty(sizes.constant, x.dtype.numpy), x.dtype)
    return g.op("Expand", x, sizes, shape=sizes.sizes())


def unwrapped(g: Builder, indices: Value) -> Value:
    """ONNX counts a negative index from the end. This makes it an error, as in TensorFlow."""
    if indices.constant is not None and (indices.constant >= 0).all():
        return g.int64(indices)
    indices = g.int64(indices)
    return g.op("Where", g.op("Less", indices, 0), END, indices)


def zeros_like(g: Builder, x: Value) -> Value:
    return spread(g, zero(g, x.dtype), g.shape(x))


def strides(g: Builder, sizes: list[Size]) -> Value:
    """For each axis, how far apart its items lie in row-major order."""
    return g.vector([product(g, sizes[axis + 1 :]) for axis in range(len(sizes))])
