"""Rearranging sparse tensors, each of which is given as indices, values and a dense shape."""

import math
from collections.abc import Sequence

import numpy as np

from savedflow.engine.runtime.kernels.operands import (
    axis_of,
    count,
    require_indices,
    require_rank,
    require_shape,
    scalar,
    sizes,
    vector,
)
from savedflow.engine.runtime.kernels.sorting import bin_counts
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array

Sparse = tuple[Array, Array, Array]


def check_sparse(indices: Array, values: Array, shape: Array) -> None:
    require_rank(values, 1, "values")
    require_shape(indices, (len(values), len(sizes(shape))), "indices")


def check_bounds(indices: Array, shape: Array | Sequence[int]) -> None:
    outside = (indices < 0) | (indices >= shape)
    if outside.any():
        index = indices[outside.any(1)][0]
        raise ValueError(f"index {index.tolist()} is outside the shape {list(map(int, shape))}")


def check_bounded(indices: Array, values: Array, shape: Array) -> None:
    check_sparse(indices, values, shape)
    check_bounds(indices, shape)


def check_order(indices: Array) -> None:
    """Refuse indices that repeat, or are not in row-major order."""
    steps = np.diff(indices, axis=0)
    if steps.size:
        wrong = np.take_along_axis(steps, (steps != 0).argmax(1)[:, None], 1) <= 0
        if wrong.any():
            raise ValueError(
                f"index {indices[wrong.argmax() + 1].tolist()} is repeated or out of order; "
                "sort the indices in row-major order"
            )


def row_major(indices: Array) -> Array:
    """The stable order that sorts ``indices``."""
    return np.lexsort(indices.T[::-1]) if indices.size else np.arange(len(indices))


@kernel("SparseToDense")
def _to_dense(
    indices: Array, shape: Array, values: Array, default: Array, *, validate_indices: bool
) -> Array:
    indices = indices if indices.ndim > 1 else indices.reshape(-1, 1)
    check_sparse(indices, values if values.ndim else np.broadcast_to(values, len(indices)), shape)
    require_rank(default, 0, "default_value")
    check_bounds(indices, shape)
    if validate_indices:
        check_order(indices)
    dense = np.full(sizes(shape), default, values.dtype)
    dense[tuple(indices.T)] = values
    return dense


@kernel("SparseReorder")
def _reorder(indices: Array, values: Array, shape: Array) -> tuple[Array, Array]:
    check_sparse(indices, values, shape)
    order = row_major(indices)
    return indices[order], values[order]


def _strides(dims: Sequence[int]) -> Array:
    return np.array([math.prod(dims[axis + 1 :]) for axis in range(len(dims))], np.int64)


@kernel("SparseReshape")
def _reshape(indices: Array, shape: Array, new_shape: Array) -> tuple[Array, Array]:
    old, new = sizes(shape), vector(new_shape, "new_shape")
    require_shape(indices, (len(indices), len(old)), "indices")
    total, known = math.prod(old), math.prod(size for size in new if size != -1)
    if new.count(-1) == 1 and known:
        new[new.index(-1)] = total // known
    if min(new, default=0) < 0 or math.prod(new) != total or (len(indices) and not total):
        raise ValueError(f"a sparse tensor of shape {old} cannot have shape {new_shape.tolist()}")
    if new != old:
        rest, indices = indices @ _strides(old), np.empty((len(indices), len(new)), np.int64)
        for axis, stride in enumerate(_strides(new)):
            indices[:, axis], rest = np.divmod(rest, stride)
    return indices, np.array(new, np.int64)


@kernel("SparseFillEmptyRows")
def _fill_empty_rows(
    indices: Array, values: Array, shape: Array, default: Array
) -> tuple[Array, Array, Array, Array]:
    check_sparse(indices, values, shape)
    require_rank(default, 0, "default_value")
    require_indices(indices[:, 0], shape[0], "rows")
    empty = np.bincount(indices[:, 0], minlength=shape[0]) == 0
    added = np.zeros((np.count_nonzero(empty), len(shape)), np.int64)
    added[:, 0] = np.flatnonzero(empty)
    merged = np.concatenate([indices, added])
    order = np.argsort(merged[:, 0], kind="stable")
    filled = np.concatenate([values, np.broadcast_to(default, len(added))])
    return merged[order], filled[order], empty, np.argsort(order, kind="stable")[: len(values)]


@kernel("RaggedFillEmptyRows")
def _fill_empty_ragged_rows(
    rows: Array, values: Array, nrows: Array, default: Array
) -> tuple[Array, ...]:
    indices, *rest = _fill_empty_rows(rows[:, None], values, nrows[None], default)
    return indices[:, 0], *rest


@kernel("SparseSlice")
def _slice(indices: Array, values: Array, shape: Array, start: Array, size: Array) -> Sparse:
    check_sparse(indices, values, shape)
    require_shape(start, shape.shape, "start")
    require_shape(size, shape.shape, "size")
    moved = indices - start
    kept = ((moved >= 0) & (moved < size)).all(1)
    return moved[kept], values[kept], np.minimum(np.maximum(shape - start, 0), sizes(size, "size"))


@kernel("SparseSplit")
def _split(
    axis: Array, indices: Array, values: Array, shape: Array, *, num_split: int
) -> tuple[list[Array], ...]:
    along = axis_of(scalar(axis, "split_dim"), len(shape))
    if not 1 <= num_split <= shape[along]:
        raise ValueError(f"an axis of length {shape[along]} cannot be split in {num_split}")
    least, longer = divmod(shape[along], num_split)
    start, size, parts = np.zeros_like(shape), shape.copy(), []
    for number in range(num_split):
        size[along] = least + (number < longer)
        parts.append(_slice(indices, values, shape, start, size))
        start[along] += size[along]
    return tuple(map(list, zip(*parts, strict=True)))


@kernel("SparseConcat")
def _concat(
    indices: list[Array], values: list[Array], shapes: list[Array], *, concat_dim: int
) -> Sparse:
    along = axis_of(concat_dim, len(shapes[0]))
    step = np.arange(len(shapes[0])) == along
    offset, moved = 0, []
    for part, items, shape in zip(indices, values, shapes, strict=True):
        check_sparse(part, items, shape)
        if shape.shape != step.shape or ((shape != shapes[0]) & ~step).any():
            raise ValueError(f"shapes {shapes[0]} and {shape} differ outside axis {along}")
        moved.append(part + offset * step)
        offset += shape[along]
    shape = np.where(step, offset, shapes[0])
    return *_reorder(np.concatenate(moved), np.concatenate(values), shape), shape


@kernel("SparseBincount")
def _bincount(
    indices: Array, values: Array, shape: Array, size: Array, weights: Array, *, binary_output: bool
) -> Array:
    check_bounded(indices, values, shape)
    bins = count(size, "size")
    if len(shape) == 1:
        return bin_counts(values, 0, (bins,), weights, binary_output)
    return bin_counts(values, indices[:, 0], (int(shape[0]), bins), weights, binary_output)
