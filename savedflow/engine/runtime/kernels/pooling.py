"""Maximum and average pooling."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from savedflow.engine.runtime.kernels.operands import require_shape, sizes
from savedflow.engine.runtime.kernels.precision import lowest, widen
from savedflow.engine.runtime.kernels.windows import Axis, AxisOrder, counts, overlaps, slide
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType


def _pool(x: Array, axes: Sequence[Axis], combine: np.ufunc, start: float) -> Array:
    """A box is reduced one axis after another, which touches far fewer items than tap by tap."""
    for number, axis in enumerate(axes):
        if (axis.taps, axis.stride, axis.count) == (1, 1, axis.length):
            continue
        lead = (slice(None),) * number
        out = np.full((*x.shape[:number], axis.count, *x.shape[number + 1 :]), start, x.dtype)
        for stops, items in map(axis.overlap, range(axis.taps)):
            target = out[(*lead, stops)]
            combine(target, x[(*lead, items)], out=target)
        x = out
    return x


@kernel("MaxPool", "MaxPool3D")
def _max_pool(
    x: Array,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: bytes,
    data_format: bytes,
    explicit_paddings: Sequence[int] = (),
) -> Array:
    layout = AxisOrder(data_format)
    images = layout.enter(widen(x), len(ksize))
    explicit = layout.paddings(explicit_paddings)
    axes = slide(images.shape, layout.order(ksize), layout.order(strides), padding, (), explicit)
    return layout.leave(_pool(images, axes, np.maximum, lowest(x.dtype))).astype(
        x.dtype, copy=False
    )


@kernel("MaxPoolV2")
def _max_pool_v2(
    x: Array, ksize: Array, strides: Array, *, padding: bytes, data_format: bytes
) -> Array:
    return _max_pool(
        x, ksize=ksize.tolist(), strides=strides.tolist(), padding=padding, data_format=data_format
    )


def _window_sizes(axes: Sequence[Axis], like: Array) -> Array:
    """How many items each window holds. Padding does not count."""
    lengths = [_pool(np.ones(axis.length, like.dtype), [axis], np.add, 0) for axis in axes]
    return functools.reduce(np.multiply.outer, lengths)[..., None]


@kernel("AvgPool", "AvgPool3D")
def _average_pool(
    x: Array, *, ksize: Sequence[int], strides: Sequence[int], padding: bytes, data_format: bytes
) -> Array:
    layout = AxisOrder(data_format)
    images = layout.enter(widen(x), len(ksize))
    axes = slide(images.shape, layout.order(ksize), layout.order(strides), padding)
    divisor = _window_sizes(axes[1:-1], images)
    return layout.leave(_pool(images, axes, np.add, 0) / divisor).astype(x.dtype, copy=False)


@kernel("MaxPoolWithArgmax")
def _max_pool_with_argmax(
    x: Array,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: bytes,
    include_batch_in_index: bool,
    Targmax: DType,
) -> tuple[Array, Array]:
    layout = AxisOrder(b"NHWC")
    x = layout.enter(x, 4)
    axes = slide(x.shape[1:3], layout.spatial(ksize), layout.spatial(strides), padding)
    numbered = x.shape if include_batch_in_index else (1, *x.shape[1:])
    places = np.arange(math.prod(numbered), dtype=Targmax.numpy).reshape(numbered)
    best = np.zeros((len(x), *counts(axes), x.shape[3]), x.dtype)
    where = np.full(best.shape, -1, Targmax.numpy)
    for _, stops, items in overlaps(axes):
        better = (x[items] > best[stops]) | (where[stops] < 0)
        np.copyto(best[stops], x[items], where=better)
        np.copyto(where[stops], places[items], where=better)
    return best, where


@kernel("AvgPoolGrad", "AvgPool3DGrad")
def _average_pool_grad(
    shape: Array,
    dy: Array,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: bytes,
    data_format: bytes,
) -> Array:
    layout = AxisOrder(data_format)
    dims, slopes = layout.order(sizes(shape)), layout.enter(widen(dy), len(ksize))
    axes = slide(dims[1:-1], layout.spatial(ksize), layout.spatial(strides), padding)
    require_shape(slopes, (dims[0], *counts(axes), dims[-1]), "grad")
    dx, shares = np.zeros(dims, slopes.dtype), slopes / _window_sizes(axes, slopes)
    for _, stops, items in overlaps(axes):
        dx[items] += shares[stops]
    return layout.leave(dx).astype(dy.dtype, copy=False)


@kernel("MaxPoolGrad")
def _max_pool_grad(
    x: Array,
    y: Array,
    dy: Array,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: bytes,
    data_format: bytes,
    explicit_paddings: Sequence[int],
) -> Array:
    """Of equal items in a window, the first gets the gradient."""
    layout = AxisOrder(data_format)
    x, y, slopes = (layout.enter(widen(each), 4) for each in (x, y, dy))
    explicit = layout.paddings(explicit_paddings)[1:-1]
    taps, steps = layout.spatial(ksize), layout.spatial(strides)
    axes = slide(x.shape[1:-1], taps, steps, padding, (), explicit)
    require_shape(slopes, (len(x), *counts(axes), x.shape[-1]), "grad")
    dx, waiting = np.zeros_like(x), np.ones(y.shape, bool)
    for _, stops, items in overlaps(axes):
        chosen = waiting[stops] & (x[items] == y[stops])
        dx[items] += np.where(chosen, slopes[stops], 0)
        waiting[stops] &= ~chosen
    return layout.leave(dx).astype(dy.dtype, copy=False)
