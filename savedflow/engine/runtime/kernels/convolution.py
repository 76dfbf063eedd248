"""Convolutions, their transposes, and the other ops that slide a filter over an image."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from savedflow.engine.runtime.kernels.operands import require_shape
from savedflow.engine.runtime.kernels.precision import lowest, widen
from savedflow.engine.runtime.kernels.windows import (
    Axis,
    AxisOrder,
    counts,
    overlaps,
    slide,
    windows,
)
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array

SCRATCH_BYTES = 8 << 20  # patches are copied out for BLAS in blocks of about this size
_SIGNAL_TAPS = 128


def _axes(
    shape: Sequence[int],
    weights: Array,
    layout: AxisOrder,
    strides: Sequence[int],
    padding: bytes,
    dilations: Sequence[int],
    explicit_paddings: Sequence[int],
) -> list[Axis]:
    if weights.ndim != len(shape):
        raise ValueError(f"the filter must have rank {len(shape)}, but has shape {weights.shape}")
    return slide(
        shape[1:-1],
        weights.shape[:-2],
        layout.spatial(strides),
        padding,
        layout.spatial(dilations) if dilations else (),
        layout.paddings(explicit_paddings)[1:-1],
    )


def _groups(channels: int, weights: Array) -> int:
    depth, filters = weights.shape[-2:]
    if not weights.size or not channels or channels % depth or filters % (channels // depth):
        raise ValueError(f"a filter of shape {weights.shape} does not fit {channels} channels")
    return int(channels // depth)


def _multiply_patches(patches: Array, weights: Array, out: Array) -> None:
    """Fill ``out`` with each patch times the matrix ``weights``, a block of patches at a time."""
    size = patches[0].size * patches.itemsize
    if size > SCRATCH_BYTES and out.ndim > 2:
        for part, target in zip(patches, out, strict=True):
            _multiply_patches(part, weights, target)
        return
    step = math.ceil(len(out) / math.ceil(len(out) * size / SCRATCH_BYTES))
    scratch = np.empty((step, *patches.shape[1:]), patches.dtype)
    for start in range(0, len(out), step):
        target = out[start : start + step]
        block = scratch[: len(target)]
        block[...] = patches[start : start + step]
        np.matmul(block.reshape(-1, len(weights)), weights, out=target.reshape(-1, out.shape[-1]))


def _dense(x: Array, weights: Array, axes: Sequence[Axis]) -> Array:
    groups = _groups(x.shape[-1], weights)
    depth, filters = weights.shape[-2:]
    if groups > 1 and depth == 1:
        return _depthwise(x, weights.reshape(*weights.shape[:-2], groups, -1), axes)
    if x.shape[-1] == 1 and x.dtype == np.float32 and weights.size >= _SIGNAL_TAPS * filters:
        # A filter bank's long sums nearly cancel, and audio models go on to take their logarithm.
        return _dense(x.astype(np.float64), weights.astype(np.float64), axes).astype(x.dtype)
    shape = (len(x), *counts(axes), filters // groups)
    if 0 in shape:
        return np.empty((*shape[:-1], filters), x.dtype)
    patches, matrix = windows(x, axes), weights.reshape(-1, filters)
    if groups == 1 and patches.flags.c_contiguous:
        product: Array = patches.reshape(-1, len(matrix)) @ matrix
        return product.reshape(shape)
    outs = [np.empty(shape, x.dtype) for _ in range(groups)]
    for group, (out, columns) in enumerate(zip(outs, np.split(matrix, groups, 1), strict=True)):
        _multiply_patches(patches[..., group * depth : (group + 1) * depth], columns, out)
    return outs[0] if groups == 1 else np.concatenate(outs, -1)


def _check_depthwise(channels: int, weights: Array) -> None:
    if weights.shape[-2] != channels:
        raise ValueError(f"a filter of shape {weights.shape} does not fit {channels} channels")


def _depthwise(x: Array, weights: Array, axes: Sequence[Axis]) -> Array:
    _check_depthwise(x.shape[-1], weights)
    channels, multiplier = weights.shape[-2:]
    shape = (len(x), *counts(axes), channels * multiplier)
    if 0 in shape:
        return np.empty(shape, x.dtype)
    x = np.repeat(x, multiplier, -1) if multiplier > 1 else np.ascontiguousarray(x)
    patches, factors = windows(x, axes), weights.reshape(*weights.shape[:-2], -1)
    if axes[-1].stride == 1:
        # Neighbouring patches are contiguous, so the innermost loop can run over a whole row.
        patches = np.moveaxis(patches, len(axes), -2)
        patches = patches.reshape(*patches.shape[:-2], -1)
        factors = np.tile(factors, shape[-2])
    *taps, item = range(factors.ndim)
    result: Array = np.einsum(patches, [..., *taps, item], factors, [*taps, item], [..., item])
    return result.reshape(shape)


def _forward(compute: Callable[[Array, Array, Sequence[Axis]], Array]) -> Callable[..., Array]:
    def convolve(
        x: Array,
        weights: Array,
        *,
        strides: Sequence[int],
        padding: bytes,
        data_format: bytes,
        dilations: Sequence[int],
        explicit_paddings: Sequence[int] = (),
        batch_dims: int = 1,
    ) -> Array:
        layout, batch = AxisOrder(data_format), x.shape[:batch_dims]
        images = widen(x).reshape(math.prod(batch), *x.shape[batch_dims:])
        images = layout.enter(images, len(strides))
        axes = _axes(images.shape, weights, layout, strides, padding, dilations, explicit_paddings)
        out = layout.leave(compute(images, widen(weights), axes))
        return out.reshape(*batch, *out.shape[1:]).astype(x.dtype, copy=False)

    return convolve


kernel("Conv", "Conv2D", "Conv3D")(_forward(_dense))
kernel("DepthwiseConv2dNative")(_forward(_depthwise))


def _spread_dense(y: Array, tap: Array, channels: int) -> Array:
    groups = _groups(channels, tap)
    rows = y.reshape(-1, groups, tap.shape[1] // groups).swapaxes(0, 1)
    product: Array = rows @ tap.T.reshape(groups, -1, len(tap))
    return product.swapaxes(0, 1).reshape(*y.shape[:-1], channels)


def _spread_depthwise(y: Array, tap: Array, channels: int) -> Array:
    _check_depthwise(channels, tap)
    result: Array = np.einsum("...cm,cm->...c", y.reshape(*y.shape[:-1], *tap.shape), tap)
    return result


def _transposed(*, depthwise: bool = False) -> Callable[..., Array]:
    spread = _spread_depthwise if depthwise else _spread_dense

    def transpose(
        sizes: Array,
        weights: Array,
        y: Array,
        *,
        strides: Sequence[int],
        padding: bytes,
        dilations: Sequence[int],
        data_format: bytes = b"NDHWC",
        explicit_paddings: Sequence[int] = (),
    ) -> Array:
        layout = AxisOrder(data_format)
        source = layout.enter(widen(y), len(strides))
        given = sizes.tolist()
        shape = (len(y), *given, weights.shape[-2]) if len(given) == 2 else layout.order(given)
        axes = _axes(shape, weights, layout, strides, padding, dilations, explicit_paddings)
        filters = weights.shape[-1] * (weights.shape[-2] if depthwise else 1)
        if source.shape != (expected := (shape[0], *counts(axes), filters)):
            raise ValueError(f"an output of shape {shape} needs {expected}, not {source.shape}")
        out, weights = np.zeros(shape, source.dtype), widen(weights)
        for tap, stops, items in overlaps(axes):
            out[items] += spread(source, weights[tap], shape[-1])[stops]
        return layout.leave(out).astype(y.dtype, copy=False)

    return transpose


kernel("Conv2DBackpropInput", "Conv3DBackpropInputV2")(_transposed())
kernel("DepthwiseConv2dNativeBackpropInput")(_transposed(depthwise=True))


@kernel("Conv2DBackpropFilter")
def _filter_gradient(
    x: Array,
    sizes: Array,
    dy: Array,
    *,
    strides: Sequence[int],
    padding: bytes,
    dilations: Sequence[int],
    data_format: bytes,
    explicit_paddings: Sequence[int],
) -> Array:
    layout = AxisOrder(data_format)
    images, slopes = (layout.enter(widen(each), 4) for each in (x, dy))
    out = np.zeros(sizes.tolist(), images.dtype)
    axes = _axes(images.shape, out, layout, strides, padding, dilations, explicit_paddings)
    require_shape(slopes, (len(x), *counts(axes), out.shape[-1]), "out_backprop")
    groups = _groups(images.shape[-1], out)
    for tap, stops, items in overlaps(axes):
        pairs = zip(*(np.split(a, groups, -1) for a in (images[items], slopes[stops])), strict=True)
        out[tap] = np.hstack([np.tensordot(a, b, (range(3), range(3))) for a, b in pairs])
    return out.astype(x.dtype, copy=False)


_CHANNELS_LAST = AxisOrder(b"NHWC")


@kernel("ExtractImagePatches", "ExtractVolumePatches")
def _extract_patches(
    x: Array,
    *,
    ksizes: Sequence[int],
    strides: Sequence[int],
    padding: bytes,
    rates: Sequence[int] = (1, 1, 1, 1, 1),
) -> Array:
    x = _CHANNELS_LAST.enter(x, len(ksizes))
    taps, steps, dilations = map(_CHANNELS_LAST.spatial, (ksizes, strides, rates))
    axes = slide(x.shape[1:-1], taps, steps, padding, dilations)
    return windows(x, axes).reshape(len(x), *counts(axes), math.prod(taps) * x.shape[-1])


@kernel("Dilation2D")
def _dilation(
    x: Array, weights: Array, *, strides: Sequence[int], rates: Sequence[int], padding: bytes
) -> Array:
    x = _CHANNELS_LAST.enter(x, 4)
    if weights.shape[2:] != x.shape[3:]:
        raise ValueError(f"a filter of shape {weights.shape} does not fit {x.shape[3]} channels")
    steps, dilations = map(_CHANNELS_LAST.spatial, (strides, rates))
    axes = slide(x.shape[1:3], weights.shape[:2], steps, padding, dilations)
    out = np.full((len(x), *counts(axes), x.shape[3]), lowest(x.dtype), x.dtype)
    for tap, stops, items in overlaps(axes):
        np.fmax(out[stops], x[items] + weights[tap], out=out[stops])
    return out
