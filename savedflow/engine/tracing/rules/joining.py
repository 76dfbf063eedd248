"""Joining, splitting, repeating and padding."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from savedflow.engine.tracing import dims
from savedflow.engine.tracing.engine import Traced, lowers, op, promote, tensor, vector
from savedflow.engine.tracing.rules.primitives import constant_of, positions, replaced, require
from savedflow.engine.tracing.rules.shapes import sizes_of
from savedflow.engine.tracing.tracer import Tracer


def along(x: Any, axis: int, index: Any) -> Any:
    """``x`` indexed on one axis."""
    return x[(*[slice(None)] * normalize_axis_index(axis, x.ndim), index)]


def _alike(arrays: Any, dtype: Any) -> list[Any]:
    parts = promote(*(tensor(x, dtype) for x in arrays))
    if len({x.ndim for x in parts}) > 1:
        raise ValueError(f"the arrays differ in their number of axes: {parts}")
    return parts


@lowers(np.concatenate)
def _concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    if axis is None:
        return _concatenate([tensor(x).ravel() for x in arrays], dtype=dtype)
    parts = _alike(arrays, dtype)
    axis = normalize_axis_index(axis, parts[0].ndim)
    columns = list(zip(*(x.dims for x in parts), strict=True))
    total = sum(columns[axis]) if all(isinstance(d, int) for d in columns[axis]) else None
    shape = [total if i == axis else dims.same(column) for i, column in enumerate(columns)]
    return op("ConcatV2", parts, np.int32(axis), shape=shape) if len(parts) > 1 else parts[0]


@lowers(np.stack)
def _stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Any:
    parts = _alike(arrays, dtype)
    axis = normalize_axis_index(axis, parts[0].ndim + 1)
    shape = [dims.same(column) for column in zip(*(x.dims for x in parts), strict=True)]
    return op("Pack", parts, shape=[*shape[:axis], len(parts), *shape[axis:]], axis=axis)


@lowers(np.hstack)
def _hstack(tup: Any, *, dtype: Any = None) -> Any:
    parts = [np.atleast_1d(x) for x in tup]
    return _concatenate(parts, min(parts[0].ndim - 1, 1), dtype=dtype)


@lowers(np.vstack)
def _vstack(tup: Any, *, dtype: Any = None) -> Any:
    return _concatenate([np.atleast_2d(tensor(x)) for x in tup], dtype=dtype)


@lowers(np.dstack)
def _dstack(tup: Any) -> Any:
    return _concatenate([np.atleast_3d(tensor(x)) for x in tup], 2)


@lowers(np.column_stack)
def _column_stack(tup: Any) -> Any:
    return _concatenate([np.atleast_2d(x).T if x.ndim < 2 else x for x in map(tensor, tup)], 1)


@lowers(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    return _concatenate([arr, values], axis)


@lowers(np.unstack, view=True)
def _unstack(x: Traced, *, axis: int = 0) -> Any:
    return tuple(np.moveaxis(x, axis, 0))


@lowers(np.array_split, view=True)
def _array_split(ary: Traced, indices_or_sections: Any, axis: int = 0) -> Any:
    cuts = indices_or_sections
    if not isinstance(cuts, list | tuple) and np.ndim(cuts) == 0:
        if int(cuts) < 1:
            raise ValueError("there must be at least one section")
        each, extra = divmod(ary.shape[axis], cuts)
        cuts = [each * i + np.minimum(i, extra) for i in range(1, cuts)]
    return [along(ary, axis, slice(*bounds)) for bounds in pairwise([None, *cuts, None])]


@lowers(np.split, view=True)
def _split(ary: Traced, indices_or_sections: Any, axis: int = 0) -> Any:
    count = indices_or_sections
    if isinstance(count, list | tuple) or np.ndim(count) or int(count) < 1:
        return _array_split(ary, count, axis)
    axis, length = normalize_axis_index(axis, ary.ndim), ary.shape[axis]
    if isinstance(length, int) and length % count:
        raise ValueError(f"{length} does not split into {count} equal parts. Use np.array_split")
    shape = replaced(ary.shape, axis, count, length // int(count))
    return list(_unstack(ary.reshape(shape), axis=axis))


@lowers(np.hsplit, view=True)
def _hsplit(ary: Traced, indices_or_sections: Any) -> Any:
    return _split(ary, indices_or_sections, min(ary.ndim - 1, 1))


lowers(np.vsplit, view=True)(partial(_split, axis=0))


@lowers(np.tile)
def _tile(A: Traced, reps: Any) -> Any:
    counts = sizes_of(reps)
    x = A[(None,) * (len(counts) - A.ndim)]
    counts = [1] * (x.ndim - len(counts)) + counts
    shape = [size * count for size, count in zip(x.shape, counts, strict=True)]
    wide = tensor(x, np.int32) if x.dtype == np.uint16 else x  # the one type that Tile lacks
    return tensor(op("Tile", wide, vector(counts), shape=shape), x.dtype)


@lowers(np.repeat)
def _repeat(a: Traced, repeats: Traced, axis: Any = None) -> Any:
    if axis is None:
        return _repeat(a.ravel(), repeats, 0)
    axis, fixed = normalize_axis_index(axis, a.ndim), constant_of(repeats)
    if repeats.ndim == 0:
        count = repeats if fixed is None else int(fixed)
        copies = np.broadcast_to(
            np.expand_dims(a, axis + 1), replaced(a.shape, axis, a.shape[axis], count)
        )
        return copies.reshape(replaced(a.shape, axis, a.shape[axis] * count))
    if fixed is not None and isinstance(a.dims[axis], int):
        return along(a, axis, np.repeat(np.arange(a.dims[axis]), fixed))
    counts = np.broadcast_to(tensor(repeats, np.int64), a.shape[axis])
    require((counts >= 0).all(), "repeat's counts cannot be negative")
    return along(a, axis, np.searchsorted(np.cumsum(counts), positions(counts.sum()), "right"))


def _pairs(value: Any, rank: int) -> Any:
    """One (before, after) pair for each axis, from any of NumPy's shorthands."""
    items = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(items, Tracer) and items.ndim:
        items = [list(row) if row.ndim else row for row in items]
    rows = list(items) if isinstance(items, list | tuple) else [items]
    rows = rows if isinstance(rows[0], list | tuple) else [rows]
    pairs = [[*row, *row] if len(row) == 1 else row for row in rows]
    if len(pairs) not in (1, rank):
        raise ValueError(f"{value} has no pair for each of {rank} axes")
    return pairs * rank if len(pairs) == 1 else pairs


def _mirrored(index: Any, period: Any, shift: int) -> Any:
    return np.minimum(index % period, period - shift - index % period)


_SOURCES = {
    "edge": lambda index, n: np.clip(index, 0, n - 1),
    "reflect": lambda index, n: _mirrored(index, 2 * n - 2, 0),
    "symmetric": lambda index, n: _mirrored(index, 2 * n, 1),
    "wrap": lambda index, n: index % n,
}


@lowers(np.pad)
def _pad(array: Traced, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    if mode != "constant" and mode not in _SOURCES:
        raise ValueError(f"the mode {mode!r} cannot be traced. Use constant, {', '.join(_SOURCES)}")
    values = _pairs(constant_values, array.ndim)
    for axis, pair in enumerate(_pairs(pad_width, array.ndim)):
        widths = sizes_of(pair)
        if any(isinstance(width, int) and width < 0 for width in widths):
            raise ValueError("a width cannot be negative")
        if all(isinstance(width, int) and width == 0 for width in widths):
            continue
        if mode == "constant":
            before, after = (
                np.broadcast_to(tensor(value, array.dtype), replaced(array.shape, axis, width))
                for value, width in zip(values[axis], widths, strict=True)
            )
            array = _concatenate([before, array, after], axis)
        else:
            length = array.shape[axis]
            index = positions(length + sum(widths)) - widths[0]
            array = along(array, axis, _SOURCES[mode](index, length))
    return array


@lowers(np.diff)
def _diff(a: Traced, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError("the order cannot be negative")
    edge = replaced(a.shape, normalize_axis_index(axis, a.ndim), 1)
    if n:
        parts = [tensor(x) for x in (prepend, a, append) if x is not None]
        a = _concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in parts], axis)
    difference = np.not_equal if a.dtype == bool else np.subtract
    for _ in range(n):
        a = difference(along(a, axis, slice(1, None)), along(a, axis, slice(-1)))
    return a
