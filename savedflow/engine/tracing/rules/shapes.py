"""Asking for a shape, and the same elements in another shape or order."""

import math
import operator
from collections import Counter
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from savedflow.engine.tracing import dims
from savedflow.engine.tracing.engine import Traced, lowers, op, tensor, vector
from savedflow.engine.tracing.rules.primitives import axes_of, replaced
from savedflow.engine.tracing.tracer import Tracer
from savedflow.serializer.dtypes import DType


@lowers(np.ndim)
def _ndim(a: Traced) -> int:
    return len(a.dims)


@lowers(np.shape)
def _shape(a: Traced) -> tuple[Any, ...]:
    def size(axis: int) -> Tracer:
        sizes = op("Shape", a, shape=[len(a.dims)], out_type=DType.int64)
        return Tracer(sizes[axis].value, weak=True, factors=(a.dims[axis],))

    return tuple(dim if isinstance(dim, int) else size(axis) for axis, dim in enumerate(a.dims))


@lowers(np.size)
def element_count(a: Traced, axis: Any = None) -> Any:
    shape = a.shape
    return reduce(operator.mul, [shape[i] for i in axes_of(a, axis)] or [1])


def sizes_of(shape: Any) -> list[Any]:
    """A shape argument as a list of Python integers and traced scalars."""
    sizes = list(shape) if isinstance(shape, list | tuple) or np.ndim(shape) else [shape]
    for size in sizes:
        if isinstance(size, Tracer) and (size.ndim or size.dtype.kind not in "iu"):
            raise TypeError(f"a size must be an integer, not {size.spec}")
    return [size if isinstance(size, Tracer) else operator.index(size) for size in sizes]


def _factors(sizes: Any) -> tuple[int, Counter[Any]]:
    """A product of sizes as its fixed part and its unknown factors."""
    parts = [
        part
        for size in sizes
        for part in ((size.factors or [dims.Size()]) if isinstance(size, Tracer) else [size])
    ]
    unknown = Counter(part for part in parts if not isinstance(part, int))
    return math.prod(part for part in parts if isinstance(part, int)), unknown


def _infer(a: Any, sizes: list[Any]) -> tuple[list[Any], list[Any]]:
    """The sizes to ask for and those that result, with -1 worked out where the unknowns cancel."""
    free = [i for i, size in enumerate(sizes) if isinstance(size, int) and size < 0]
    if len(free) > 1:
        raise ValueError("only one size can be -1")
    shape = replaced(sizes, free[0], None) if free else sizes
    if a.value.dims is None:
        return sizes, list(shape)
    have, unknown = _factors(a.dims)
    want, given = _factors(size for size in shape if size is not None)
    if unknown == given:
        if (not want or have % want) if free else have != want:
            raise ValueError(f"an array of shape {a.dims} cannot take the shape {tuple(sizes)}")
        sizes = list(replaced(sizes, free[0], have // want)) if free else sizes
        return sizes, sizes
    if free and have == want and (unknown - given).total() == 1 and not given - unknown:
        shape = replaced(sizes, free[0], next(iter(unknown - given)))
    return sizes, list(shape)


@lowers(np.reshape, view=True)
def _reshape(a: Traced, shape: Any, order: str = "C", *, copy: Any = None) -> Any:
    if order == "F":
        return _reshape(a.T, sizes_of(shape)[::-1]).T
    if order != "C":
        raise ValueError("a traced array has no memory order. Use order='C' or order='F'")
    sizes, result = _infer(a, sizes_of(shape))
    return op("Reshape", a, vector(sizes), shape=result)


@lowers(np.ravel, view=True)
def _ravel(a: Traced, order: str = "C") -> Any:
    return _reshape(a, -1, order)


@lowers(np.expand_dims, view=True)
def _expand_dims(a: Traced, axis: Any) -> Any:
    rank = a.ndim + (len(axis) if isinstance(axis, tuple | list) else 1)
    new = normalize_axis_tuple(axis, rank)
    return a[tuple(None if i in new else slice(None) for i in range(rank))]


@lowers(np.squeeze, view=True)
def _squeeze(a: Traced, axis: Any = None) -> Any:
    if axis is None and None in a.spec.shape:
        raise ValueError(f"which axes of {a.spec} have length 1 is not known yet. Pass axis=")
    axes = [i for i, dim in enumerate(a.dims) if dim == 1] if axis is None else axes_of(a, axis)
    for i in axes:
        dims.same([a.dims[i], 1])
    shape = [dim for i, dim in enumerate(a.dims) if i not in axes]
    return op("Squeeze", a, shape=shape, squeeze_dims=tuple(axes)) if axes else a


def _at_least(rank: int, *arys: Any) -> Any:
    results = []
    for x in map(tensor, arys):
        x = x[(None,) * (min(rank, 2) - x.ndim)]
        results.append(x[..., None] if x.ndim < rank else x)
    return results[0] if len(results) == 1 else tuple(results)


lowers(np.atleast_1d, view=True)(partial(_at_least, 1))
lowers(np.atleast_2d, view=True)(partial(_at_least, 2))
lowers(np.atleast_3d, view=True)(partial(_at_least, 3))


@lowers(np.transpose, view=True)
def _transpose(a: Traced, axes: Any = None) -> Any:
    order = axes_of(a, None)[::-1] if axes is None else axes_of(a, axes)
    if len(order) != a.ndim:
        raise ValueError(f"the axes {axes} do not match an array of {a.ndim} axes")
    if order == axes_of(a, None):
        return a
    return op("Transpose", a, vector(order), shape=[a.dims[i] for i in order])


@lowers(np.swapaxes, view=True)
def _swapaxes(a: Traced, axis1: int, axis2: int) -> Any:
    first, second = (normalize_axis_index(axis, a.ndim) for axis in (axis1, axis2))
    return _transpose(a, [{first: second, second: first}.get(i, i) for i in range(a.ndim)])


@lowers(np.matrix_transpose, np.linalg.matrix_transpose, view=True)
def _matrix_transpose(x: Traced) -> Any:
    return _swapaxes(x, -1, -2)


@lowers(np.moveaxis, view=True)
def _moveaxis(a: Traced, source: Any, destination: Any) -> Any:
    moved = dict(zip(axes_of(a, destination), axes_of(a, source), strict=True))
    others = (i for i in range(a.ndim) if i not in moved.values())
    return _transpose(a, [moved[i] if i in moved else next(others) for i in range(a.ndim)])


@lowers(np.broadcast_to, view=True)
def _broadcast_to(array: Traced, shape: Any) -> Any:
    sizes = sizes_of(shape)
    pairs = zip(reversed(array.value.dims or ()), reversed(sizes), strict=False)
    if (
        len(array.value.dims or ()) > len(sizes)
        or any(isinstance(a, int) and isinstance(b, int) and a not in (1, b) for a, b in pairs)
        or any(isinstance(size, int) and size < 0 for size in sizes)
    ):
        raise ValueError(f"{array.spec} cannot be broadcast to the shape {tuple(sizes)}")
    wanted = [size.factors if isinstance(size, Tracer) else (size,) for size in sizes]
    if array.value.dims is not None and wanted == [(dim,) for dim in array.dims]:
        return array
    return op("BroadcastTo", array, vector(sizes), shape=sizes)


@lowers(np.broadcast_arrays)
def _broadcast_arrays(*args: Any) -> Any:
    arrays = [tensor(x) for x in args]
    result = dims.broadcast(*(x.dims for x in arrays))
    sizes = {dim: size for x in arrays for dim, size in zip(x.dims, x.shape, strict=True)}
    if any(dim not in sizes for dim in result):
        shapes = [vector(x.shape, np.int64) for x in arrays]
        common = reduce(partial(op, "BroadcastArgs", shape=[None]), shapes)
        for axis, dim in enumerate(result):
            sizes.setdefault(dim, Tracer(common[axis].value, weak=True, factors=(dim,)))
    return tuple(_broadcast_to(x, [sizes[dim] for dim in result]) for x in arrays)


@lowers(np.flip, view=True)
def _flip(m: Traced, axis: Any = None) -> Any:
    axes = axes_of(m, axis)
    return m[tuple(slice(None, None, -1 if i in axes else None) for i in range(m.ndim))]


lowers(np.flipud, view=True)(partial(_flip, axis=0))
lowers(np.fliplr, view=True)(partial(_flip, axis=1))


@lowers(np.roll)
def _roll(a: Traced, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return _roll(a.ravel(), shift, 0).reshape(a.shape)
    axes = normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    shifts = sizes_of(shift)
    count = max(len(axes), len(shifts))
    by, along = (np.broadcast_to(vector(items, np.int64), count) for items in (shifts, axes))
    return op("Roll", a, by, along, shape=a.dims)
