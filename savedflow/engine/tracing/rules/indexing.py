"""Basic, integer-array and boolean indexing, and assignment through them."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from savedflow.engine.tracing import dims
from savedflow.engine.tracing.engine import Traced, lowers, op, tensor, vector
from savedflow.engine.tracing.rules.joining import along
from savedflow.engine.tracing.rules.primitives import constant_of, positions, replaced
from savedflow.engine.tracing.rules.shapes import element_count
from savedflow.engine.tracing.tracer import Tracer

_WHOLE = slice(None)


def _index(item: Any) -> Any:
    """One part of a key as None, ``...``, a slice, a Python integer or a traced array."""
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    array = tensor(item, np.int64 if isinstance(item, list | tuple) and not item else None)
    if array.dtype.kind not in "biu":
        raise IndexError(f"an index must be integers or booleans, not {array.spec.type}")
    if array.dtype == bool:
        return array
    fixed = constant_of(array)
    return int(fixed) if fixed is not None and not fixed.ndim else tensor(array, np.int64)


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tracer) and item.dtype == bool


def _axes_used(item: Any) -> int:
    return 0 if item is None or item is Ellipsis else item.ndim if _is_mask(item) else 1


def _spelled_out(x: Any, items: list[Any]) -> tuple[Any, list[Any]]:
    """The key with a part for every axis, and masks as the positions of their true cells."""
    spare = x.ndim - sum(map(_axes_used, items))
    ellipses = sum(item is Ellipsis for item in items)
    if spare < 0 or ellipses > 1:
        raise IndexError(f"too many indices for an array of {x.ndim} axes")
    parts: list[Any] = []
    for item in items if ellipses else [*items, ...]:
        axis = sum(part is not None for part in parts)
        if item is Ellipsis:
            parts += [_WHOLE] * spare
        elif _is_mask(item):
            if not item.ndim:
                x, item = np.expand_dims(x, axis), item[None]
            parts += _true_cells(item, x, axis)
        else:
            parts.append(item)
    return x, parts


def _fitted(mask: Any, x: Any, axis: int) -> Any:
    """``mask``, which fails now or when the graph runs unless it is as large as its axes."""
    covered = x.dims[axis : axis + mask.ndim]
    for pair in zip(mask.dims, covered, strict=True):
        dims.same(pair)
    return mask if mask.dims == covered else mask.reshape(x.shape[axis : axis + mask.ndim])


def _true_cells(mask: Any, x: Any, axis: int) -> Any:
    fitted, fixed = _fitted(mask, x, axis), constant_of(mask)
    if fixed is not None and mask.dims == x.dims[axis : axis + mask.ndim]:
        return [tensor(cells) for cells in np.nonzero(fixed)]
    return np.nonzero(fitted)


def _check_bounds(index: Any, dim: dims.Dim) -> None:
    fixed = constant_of(index)
    if fixed is not None and isinstance(dim, int) and ((fixed < -dim) | (fixed >= dim)).any():
        raise IndexError(f"the index {fixed} is out of bounds for an axis of length {dim}")


def _slice_length(part: slice, dim: dims.Dim) -> Any:
    if any(isinstance(bound, Tracer) for bound in (part.start, part.stop, part.step)):
        return None
    if isinstance(dim, int):
        return len(range(dim)[part])
    return dim if part in (_WHOLE, slice(None, None, -1)) else None


def _bound(bound: Any, default: int) -> Any:
    index = default if bound is None else _index(bound)
    if not isinstance(index, int) and (index.ndim or _is_mask(index)):
        raise IndexError("a slice's bounds must be single integers")
    return index


def _mask_of(flags: Sequence[bool]) -> int:
    return sum(flag << place for place, flag in enumerate(flags))


def _sliced(x: Any, parts: list[Any]) -> Any:
    """Apply slices, new axes and single integers."""
    if all(
        isinstance(part, slice) and all(b is None for b in (part.start, part.stop, part.step))
        for part in parts
    ):
        return x
    shape, bounds, axes = [], [], iter(x.dims)
    for part in parts:
        if part is None:
            shape.append(1)
            bounds.append((0, 0, 1))
        elif isinstance(part, slice):
            shape.append(_slice_length(part, next(axes)))
            bounds.append((_bound(part.start, 0), _bound(part.stop, 0), _bound(part.step, 1)))
        else:
            _check_bounds(part, next(axes))
            bounds.append((part, part + 1, 1))
    return op(
        "StridedSlice",
        x,
        *(vector(column, np.int64) for column in zip(*bounds, strict=True)),
        shape=shape,
        begin_mask=_mask_of([isinstance(p, slice) and p.start is None for p in parts]),
        end_mask=_mask_of([isinstance(p, slice) and p.stop is None for p in parts]),
        new_axis_mask=_mask_of([p is None for p in parts]),
        shrink_axis_mask=_mask_of([isinstance(p, int | Tracer) for p in parts]),
    )


def _from_start(x: Any, axis: int, index: Any) -> Any:
    """Negative positions counted from the front. One out of range stays so, and fails when run."""
    index = tensor(index, np.int64)
    _check_bounds(index, x.dims[axis])
    fixed = constant_of(index)
    if fixed is not None and (fixed >= 0).all():
        return index
    return np.where(index < 0, index + x.shape[axis], index)


def _gathered(x: Any, indices: dict[int, Any], adjacent: bool) -> Any:
    """The indices' axes take their place if they stood side by side, and otherwise come first."""
    axes = list(indices)
    wanted = [_from_start(x, axis, index) for axis, index in indices.items()]
    if len(axes) == 1:
        shape = replaced(x.dims, axes[0], *wanted[0].dims)
        return op("GatherV2", x, wanted[0], np.int32(axes[0]), shape=shape)
    # GatherNd refuses empty arrays, so the axes are folded into one. -1 fails when run.
    cells: Any = 0
    valid: Any = True
    for axis, index in zip(axes, wanted, strict=True):
        cells = cells * x.shape[axis] + index
        valid = valid & (index >= 0) & (index < x.shape[axis])
    cells = np.where(valid, cells, -1)
    moved = np.moveaxis(x, axes, range(len(axes)))
    rows = moved.reshape(element_count(x, axes), *moved.shape[len(axes) :])
    result = op("GatherV2", rows, cells, np.int32(0), shape=(*cells.dims, *rows.dims[1:]))
    first = axes[0] if adjacent else 0
    return np.moveaxis(result, range(cells.ndim), range(first, first + cells.ndim))


@lowers(operator.getitem)
def _getitem(x: Traced, key: Any) -> Any:
    items = [_index(item) for item in (key if isinstance(key, tuple) else (key,))]
    places = [i for i, item in enumerate(items) if isinstance(item, int | Tracer)]
    x, parts = _spelled_out(x, items)
    if not any(isinstance(part, Tracer) and part.ndim for part in parts):
        return _sliced(x, parts)
    indices = {axis: part for axis, part in enumerate(parts) if isinstance(part, int | Tracer)}
    x = _sliced(x, [_WHOLE if axis in indices else part for axis, part in enumerate(parts)])
    return _gathered(x, indices, adjacent=places[-1] - places[0] < len(places))


@lowers(operator.setitem)
def _setitem(x: Traced, key: Any, value: Any) -> Any:
    """The changed array. Indexing an array of cell numbers tells which cells any key means."""
    value = tensor(value, x.dtype)
    if _is_mask(key) and not value.ndim:
        return np.where(_fitted(key, x, 0)[(..., *[None] * (x.ndim - key.ndim))], value, x)
    cells = _getitem(positions(x.size).reshape(x.shape), key)
    value = np.squeeze(value, tuple(range(value.ndim - cells.ndim)))
    flat, updates = x.ravel(), np.broadcast_to(value, cells.shape).ravel()
    changed = op("TensorScatterUpdate", flat, cells.ravel()[:, None], updates, shape=flat.dims)
    return changed.reshape(x.shape)


@lowers(np.take)
def _take(a: Traced, indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    if axis is None:
        a, axis = a.ravel(), 0
    index = tensor(_index(indices), np.int64)
    if mode == "wrap":
        index = index % a.shape[axis]
    elif mode == "clip":
        index = np.clip(index, 0, a.shape[axis] - 1)
    elif mode != "raise":
        raise ValueError("mode must be 'raise', 'wrap' or 'clip'")
    return along(a, axis, index)


@lowers(np.take_along_axis)
def _take_along_axis(arr: Traced, indices: Traced, axis: Any = -1) -> Any:
    if axis is None:
        arr, axis = arr.ravel(), 0
    if indices.ndim != arr.ndim or indices.dtype.kind not in "iu":
        raise ValueError("the indices must be integers with as many axes as the array")
    grid = [positions(n)[(..., *[None] * (arr.ndim - 1 - i))] for i, n in enumerate(arr.shape)]
    return arr[replaced(grid, normalize_axis_index(axis, arr.ndim), indices)]


@lowers(np.compress)
def _compress(condition: Traced, a: Traced, axis: Any = None) -> Any:
    (kept,) = np.nonzero(condition)
    return _take(a, kept, axis)


@lowers(np.diagonal, view=True)
def _diagonal(a: Traced, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    a = np.moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    index = positions(np.minimum(*a.shape[-2:]))
    return a[..., index, index]


@lowers(np.argwhere)
def _argwhere(a: Traced) -> Any:
    cells = op("Where", np.atleast_1d(tensor(a, bool)), shape=(None, max(a.ndim, 1)))
    return cells if a.ndim else cells[:, :0]


@lowers(np.nonzero)
def _nonzero(a: Traced) -> Any:
    if not a.ndim:
        raise ValueError("a scalar has no positions. Use np.atleast_1d first")
    return np.unstack(_argwhere(a), axis=1)


@lowers(np.flatnonzero)
def _flatnonzero(a: Traced) -> Any:
    return _nonzero(a.ravel())[0]
