"""Reductions and scans along axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.elementwise import divide
from savedflow.engine.runtime.kernels.operands import axis_of, scalar
from savedflow.engine.runtime.kernels.precision import (
    finite_range,
    is_integer,
    whole_range,
    widen,
    widened,
)
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType

_LONGEST_RUNNING_SUM = 4096


def _axes(x: Array, axes: Array) -> tuple[int, ...]:
    return tuple([axis_of(axis, x.ndim) for axis in axes.ravel().tolist()])


def total(x: Array, axes: tuple[int, ...], keep_dims: bool) -> Any:
    if x.dtype == np.float32 and x.size > _LONGEST_RUNNING_SUM:
        width = x.shape[-1]
        if axes == (x.ndim - 1,) and width <= _LONGEST_RUNNING_SUM and x.flags.c_contiguous:
            # NumPy starts its loop anew for each short row; BLAS does not.
            sums = x.reshape(-1, width) @ np.ones(width, x.dtype)
            return sums.reshape(x.shape[:-1] + (1,) * keep_dims)
        # NumPy adds pairwise only along contiguous memory; a long running sum drifts in float32.
        running = math.prod(x.shape[axis] for axis in axes if x.strides[axis] != x.itemsize)
        if running > _LONGEST_RUNNING_SUM:
            return x.sum(axes, np.float64, keepdims=keep_dims).astype(np.float32)
    return x.sum(axes, x.dtype, keepdims=keep_dims)


@kernel("Sum")
@widened
def _sum(x: Array, axes: Array, *, keep_dims: bool) -> Any:
    return total(x, _axes(x, axes), keep_dims)


@kernel("Prod")
@widened
def _prod(x: Array, axes: Array, *, keep_dims: bool) -> Any:
    return x.prod(_axes(x, axes), x.dtype, keepdims=keep_dims)


@kernel("Mean")
@widened
def _mean(x: Array, axes: Array, *, keep_dims: bool) -> Any:
    over = _axes(x, axes)
    count = math.prod([x.shape[axis] for axis in over])
    if not is_integer(x):
        return total(x, over, keep_dims) / count
    sums = x.sum(over, f"{x.dtype.kind}8", keepdims=keep_dims)
    return divide(sums, np.array(count or 1, sums.dtype)).astype(x.dtype)


@kernel("Max")
@widened
def _max(x: Array, axes: Array, *, keep_dims: bool) -> Any:
    return x.max(_axes(x, axes), keepdims=keep_dims, initial=whole_range(x.dtype)[0])


@kernel("Min")
@widened
def _min(x: Array, axes: Array, *, keep_dims: bool) -> Any:
    return x.min(_axes(x, axes), keepdims=keep_dims, initial=whole_range(x.dtype)[1])


@kernel("All")
def _all(x: Array, axes: Array, *, keep_dims: bool) -> Any:
    return x.all(_axes(x, axes), keepdims=keep_dims)


@kernel("Any")
def _any(x: Array, axes: Array, *, keep_dims: bool) -> Any:
    return x.any(_axes(x, axes), keepdims=keep_dims)


@kernel("EuclideanNorm")
@widened
def _euclidean_norm(x: Array, axes: Array, *, keep_dims: bool) -> Any:
    return np.sqrt(total(np.asarray(x * x.conj()), _axes(x, axes), keep_dims)).astype(x.dtype)


def _without_nan(x: Array, side: int) -> Array:
    """NumPy picks a NaN as the extreme, and TensorFlow never does."""
    return x if x.dtype.kind in "iub" else (np.fmax, np.fmin)[side](x, finite_range(x.dtype)[side])


@kernel("ArgMax")
def _arg_max(x: Array, dimension: Array, *, output_type: DType) -> Any:
    axis = axis_of(dimension, x.ndim)
    return _without_nan(widen(x), 0).argmax(axis).astype(output_type.numpy)


@kernel("ArgMin")
def _arg_min(x: Array, dimension: Array, *, output_type: DType) -> Any:
    axis = axis_of(dimension, x.ndim)
    return _without_nan(widen(x), 1).argmin(axis).astype(output_type.numpy)


def _scan(combine: np.ufunc) -> Callable[..., Any]:
    @widened
    def scan(x: Array, axis: Array, *, exclusive: bool, reverse: bool) -> Array:
        along = axis_of(scalar(axis, "axis"), x.ndim)
        result = np.empty(x.shape, x.dtype)
        source, target = x.swapaxes(0, along), result.swapaxes(0, along)
        if reverse:
            source, target = source[::-1], target[::-1]
        if exclusive:
            target[:1] = combine.identity
            source, target = source[:-1], target[1:]
        combine.accumulate(source, 0, x.dtype, target)
        return result

    return scan


kernel("Cumsum")(_scan(np.add))
kernel("Cumprod")(_scan(np.multiply))
kernel("CumulativeLogsumexp")(_scan(np.logaddexp))
