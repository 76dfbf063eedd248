"""Cutting tensors apart and joining them."""

import itertools
from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.operands import axis_of, require_shape, scalar, vector
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array


@kernel("StridedSlice")
def strided_slice(
    x: Array,
    begin: Array,
    end: Array,
    strides: Array,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Array:
    """The slice, which is always a view of ``x``."""
    if not (begin.ndim == 1 and begin.shape == end.shape == strides.shape):
        raise ValueError("begin, end and strides must be vectors of one length")
    if ellipsis_mask & (ellipsis_mask - 1):
        raise ValueError("a slice may have only one ellipsis")
    index: list[Any] = []
    bit = 1
    for first, last, step in zip(begin.tolist(), end.tolist(), strides.tolist(), strict=True):
        if ellipsis_mask & bit:
            index.append(...)
        elif new_axis_mask & bit:
            index.append(None)
        elif shrink_axis_mask & bit:
            if step <= 0:
                raise ValueError(f"a single index needs a positive stride, not {step}")
            index.append(first)
        else:
            index.append(
                slice(None if begin_mask & bit else first, None if end_mask & bit else last, step)
            )
        bit <<= 1
    if not ellipsis_mask & (bit - 1):
        index.append(...)
    try:
        result: Array = x[tuple(index)]
    except IndexError as error:
        raise ValueError(f"cannot slice shape {list(x.shape)}: {error}") from None
    return result


@kernel("TensorStridedSliceUpdate", attrs_of=strided_slice)
def strided_slice_update(
    x: Array, begin: Array, end: Array, strides: Array, value: Array, **masks: int
) -> Array:
    """A copy of ``x`` with ``value`` broadcast into the slice."""
    result = x.copy()
    target = strided_slice(result, begin, end, strides, **masks)
    if target.size:
        target[...] = value
    return result


@kernel("Slice")
def _slice(x: Array, begin: Array, size: Array) -> Array:
    require_shape(begin, (x.ndim,), "begin")
    require_shape(size, (x.ndim,), "size")
    index: list[Any] = []
    for first, length, limit in zip(begin.tolist(), size.tolist(), x.shape, strict=True):
        end = limit if length == -1 else first + length
        if not 0 <= first <= end <= limit:
            raise ValueError(
                f"begin {begin.tolist()} and size {size.tolist()} do not fit shape {list(x.shape)}"
            )
        index.append(slice(first, end))
    return x[(*index, ...)]


@kernel("ConcatV2")
def _concat_v2(values: list[Array], axis: Array) -> Array:
    return np.concatenate(values, axis_of(axis, values[0].ndim))


@kernel("Concat")
def _concat(axis: Array, values: list[Array]) -> Array:
    return _concat_v2(values, axis)


@kernel("ConcatOffset")
def _concat_offset(axis: Array, shapes: list[Array]) -> list[Array]:
    stacked = np.stack(shapes)
    along = axis_of(axis, stacked.shape[1])
    if np.delete(stacked != stacked[0], along, 1).any():
        raise ValueError(f"shapes {stacked.tolist()} differ outside axis {along}")
    offsets = np.zeros_like(stacked)
    offsets[1:, along] = stacked[:-1, along].cumsum()
    return list(offsets)


@kernel("Pack")
def _pack(values: list[Array], *, axis: int) -> Array:
    first = values[0]
    if axis == 0 and first.dtype.kind != "O":  # several times quicker than stack on small values
        return np.array(values, first.dtype)
    return np.stack(values, axis)


@kernel("Unpack")
def _unpack(x: Array, *, num: int, axis: int) -> list[Array]:
    along = axis_of(axis, x.ndim)
    if x.shape[along] != num:
        raise ValueError(f"axis {axis} of shape {list(x.shape)} does not have size {num}")
    rows = np.moveaxis(x, along, 0) if along else x
    return [rows[position, ...] for position in range(num)]


def _pieces(x: Array, axis: int, lengths: list[int]) -> list[Array]:
    if min(lengths) < 0 or sum(lengths) != x.shape[axis]:
        raise ValueError(f"axis {axis} of shape {list(x.shape)} does not split into {lengths}")
    before = (slice(None),) * axis
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [x[(*before, slice(start, stop))] for start, stop in bounds]


@kernel("Split")
def _split(split_dim: Array, x: Array, *, num_split: int) -> list[Array]:
    axis = axis_of(scalar(split_dim, "split_dim"), x.ndim)
    return _pieces(x, axis, [x.shape[axis] // num_split] * num_split)


@kernel("SplitV")
def _split_v(x: Array, size_splits: Array, split_dim: Array, *, num_split: int) -> list[Array]:
    require_shape(size_splits, (num_split,), "size_splits")
    axis, lengths = axis_of(split_dim, x.ndim), vector(size_splits, "size_splits")
    if -1 in lengths:
        lengths[lengths.index(-1)] = x.shape[axis] - sum(lengths) - 1
    return _pieces(x, axis, lengths)


@kernel("ParallelConcat")
def _parallel_concat(values: list[Array]) -> Array:
    return np.concatenate(values)
