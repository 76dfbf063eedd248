"""Gathering, scattering and selecting by index or by mask."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from savedflow.engine.runtime.cells import Value, with_rows
from savedflow.engine.runtime.kernels.operands import (
    axis_of,
    require_indices,
    require_min_rank,
    require_rank,
    require_shape,
    sizes,
    zeros,
)
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array
from savedflow.serializer.graph.ir import Node


@kernel("GatherV2")
def gather(params: Value, indices: Array, axis: Array | int = 0, *, batch_dims: int = 0) -> Array:
    along = axis_of(axis, params.ndim)
    params = with_rows(params, None if along else indices)
    batch = batch_dims + indices.ndim if batch_dims < 0 else batch_dims
    if not 0 <= batch <= min(along, indices.ndim):
        raise ValueError(f"batch_dims {batch_dims} does not suit axis {along} and the indices")
    require_shape(indices, params.shape[:batch] + indices.shape[batch:], "indices")
    before, after = params.shape[:along], params.shape[along + 1 :]
    shape = before + indices.shape[batch:] + after
    if 0 in shape:
        return np.empty(shape, params.dtype)
    require_indices(indices, params.shape[along])
    if not batch:
        index: tuple[Any, ...] = (*[slice(None)] * along, indices, ...)
        return np.asarray(params[index])
    rows = math.prod(before[:batch])
    grouped = params.reshape(rows, -1, *params.shape[along:])
    picked = grouped[np.arange(rows)[:, None], :, indices.reshape(rows, -1)]
    return picked.swapaxes(1, 2).reshape(shape)


@kernel("Gather")
def _gather_rows(params: Value, indices: Array) -> Array:
    return gather(params, indices)


def _coordinates(indices: Array, shape: tuple[int, ...], policy: bytes) -> tuple[Array, Array]:
    """The indices with one row for each slice that they address, and which rows are in range."""
    require_min_rank(indices, 1, "indices")
    depth = indices.shape[-1]
    if depth > len(shape):
        raise ValueError(f"indices of length {depth} are too long for shape {list(shape)}")
    rows = indices.reshape(math.prod(indices.shape[:-1]), depth)
    valid = np.asarray(((rows >= 0) & (rows < shape[:depth])).all(1))
    if policy != b"IGNORE" and not valid.all():
        raise ValueError(f"index {rows[~valid][0].tolist()} is outside shape {list(shape)}")
    return rows, valid


def _index(rows: Array) -> tuple[Array, ...]:
    """An index into ``x[None]``, whose extra axis lets rows of no length address all of ``x``."""
    return (np.zeros(len(rows), np.intp), *rows.T)


@kernel("GatherNd")
def gather_nd(params: Value, indices: Array, *, bad_indices_policy: bytes = b"") -> Array:
    rows, valid = _coordinates(indices, params.shape, bad_indices_policy)
    params = with_rows(params, rows[:, 0] if rows.shape[1] else None)
    require_min_rank(params, 1, "params")
    inner = params.shape[rows.shape[1] :]
    if valid.all():
        result = params[None][_index(rows)]
    else:
        result = zeros((len(rows), *inner), params.dtype)
        result[valid] = params[None][_index(rows[valid])]
    return result.reshape(indices.shape[:-1] + inner)


def _scattered(x: Array, index: Any, updates: Array, combine: np.ufunc | None) -> Array:
    result = x.copy()
    if combine is None:
        result[index] = updates
    else:
        combine.at(result, index, updates)
    return result


def scatter(x: Array, indices: Array, updates: Array, combine: np.ufunc | None = None) -> Array:
    """A copy of ``x`` whose rows at ``indices`` are replaced by, or combined with, ``updates``."""
    require_min_rank(x, 1, "params")
    if updates.ndim:
        require_shape(updates, indices.shape + x.shape[1:], "updates")
    require_indices(indices, len(x))
    return _scattered(x, (indices, ...), updates, combine)


def scatter_nd(
    x: Array,
    indices: Array,
    updates: Array,
    combine: np.ufunc | None = None,
    bad_indices_policy: bytes = b"",
) -> Array:
    """Like ``scatter``, where the last axis of ``indices`` holds coordinates."""
    require_min_rank(x, 1, "the target")
    if not indices.size and not updates.size:
        return x
    if indices.ndim == 1:  # TensorFlow reads a vector as one row number for each update
        indices = indices[:, None]
    rows, valid = _coordinates(indices, x.shape, bad_indices_policy)
    inner = x.shape[rows.shape[1] :]
    require_shape(updates, indices.shape[:-1] + inner, "updates")
    updates = updates.reshape(len(rows), *inner)
    if not valid.all():
        rows, updates = rows[valid], updates[valid]
    return _scattered(x[None], _index(rows), updates, combine)[0, ...]


def _require_coordinates(indices: Array) -> None:
    """Only the ops on variables accept a vector of row numbers."""
    require_min_rank(indices, 2 if indices.size else 1, "indices")


def _tensor_scatter(combine: np.ufunc | None) -> Callable[..., Array]:
    def run(x: Array, indices: Array, updates: Array, *, bad_indices_policy: bytes) -> Array:
        _require_coordinates(indices)
        return scatter_nd(x, indices, updates, combine, bad_indices_policy)

    return run


kernel("TensorScatterUpdate")(_tensor_scatter(None))
kernel("TensorScatterAdd", "ScatterNdNonAliasingAdd")(_tensor_scatter(np.add))
kernel("TensorScatterSub")(_tensor_scatter(np.subtract))
kernel("TensorScatterMax")(_tensor_scatter(np.maximum))
kernel("TensorScatterMin")(_tensor_scatter(np.minimum))


@kernel("ScatterNd")
def _scatter_nd(
    indices: Array, updates: Array, shape: Array, *, bad_indices_policy: bytes
) -> Array:
    _require_coordinates(indices)
    blank = zeros(sizes(shape), updates.dtype)
    return scatter_nd(blank, indices, updates, np.add, bad_indices_policy)


@kernel("DynamicPartition")
def _dynamic_partition(data: Array, partitions: Array, *, num_partitions: int) -> list[Array]:
    require_shape(partitions, data.shape[: partitions.ndim], "partitions")
    require_indices(partitions, num_partitions, "partitions")
    return [data[partitions == number] for number in range(num_partitions)]


@kernel("DynamicStitch", "ParallelDynamicStitch")
def _dynamic_stitch(indices: list[Array], data: list[Array]) -> Array:
    inner = data[0].shape[indices[0].ndim :]
    length = max(int(rows.max(initial=-1)) for rows in indices) + 1
    result = zeros((length, *inner), data[0].dtype)
    for rows, values in zip(indices, data, strict=True):
        require_shape(values, rows.shape + inner, "data")
        require_indices(rows, length)
        result[rows, ...] = values
    return result


@kernel("Where")
def _where(condition: Array) -> Array:
    return np.argwhere(condition).astype(np.int64, copy=False)


@kernel("SelectV2")
def _select_v2(condition: Array, t: Array, e: Array) -> Array:
    return np.where(condition, t, e)


@kernel("Select")
def _select(condition: Array, t: Array, e: Array) -> Array:
    require_shape(e, t.shape, "the else value")
    if condition.ndim and condition.shape != t.shape:
        require_rank(condition, 1, "a condition that picks rows")
        require_shape(condition, t.shape[:1], "a condition that picks rows")
        condition = condition.reshape(len(t), *[1] * (t.ndim - 1))
    return np.where(condition, t, e)


@kernel("InplaceAdd", "InplaceSub", "InplaceUpdate")
def _change_rows(x: Array, rows: Array, values: Array, *, node: Node) -> Array:
    """Despite their names, these give a new tensor. Row numbers wrap around."""
    require_shape(values, (*rows.shape, *x.shape[1:]), "v")
    result, places = x.copy(), rows % max(len(x), 1)
    if node.op == "InplaceUpdate":
        result[places] = values
    else:
        (np.add if node.op == "InplaceAdd" else np.subtract).at(result, places, values)
    return result
