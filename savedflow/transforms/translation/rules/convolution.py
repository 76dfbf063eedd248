"""Convolutions, their transposes and pooling, which ONNX has only with the channels first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.windows import AxisOrder, slide
from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.builder import Builder, Size
from savedflow.transforms.translation.layouts import channels_first, channels_last
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.sizes import calc, dims, with_rank
from savedflow.transforms.translation.values import UntranslatableError, Value

_TOO_SMALL = "An image that is smaller than the window is an error, and not an empty result."


@dataclass(frozen=True)
class _Window:
    """Each sequence has an item for each spatial axis."""

    order: AxisOrder
    taps: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    padding: bytes
    explicit: Sequence[tuple[int, int]]

    @classmethod
    def of(
        cls,
        taps: Sequence[int],
        strides: Sequence[int],
        padding: bytes,
        data_format: bytes,
        dilations: Sequence[int] = (),
        explicit: Sequence[int] = (),
    ) -> "_Window":
        order = AxisOrder(data_format)
        rates = _spatial(order, dilations or [1] * len(strides))
        pads = order.paddings(explicit)[1:-1] or [(0, 0)] * len(taps)
        return cls(order, taps, _spatial(order, strides), rates, padding, pads)

    @property
    def spans(self) -> list[int]:
        return [(n - 1) * rate + 1 for n, rate in zip(self.taps, self.dilations, strict=True)]

    @property
    def attrs(self) -> dict[str, Any]:
        return {"kernel_shape": list(self.taps), "strides": list(self.strides)}

    def enter(self, g: Builder, x: Value) -> Value:
        rank = len(self.taps) + 2
        x = with_rank(g, x, rank)
        return x if self.order.channels_first else channels_first(g, x, rank)

    def leave(self, g: Builder, y: Value) -> Value:
        return y if self.order.channels_first else channels_last(g, y)

    def padded(self, g: Builder, x: Value, fill: float | None) -> tuple[Value, dict[str, Any]]:
        """The input and the attributes that pad as TensorFlow does."""
        if self.padding != b"SAME":
            return x, {"pads": [pair[side] for side in (0, 1) for pair in self.explicit]}
        axes = list(zip(x.dims[2:], self.spans, self.strides, strict=True))
        if all(size is not None or 1 in (span, stride) for size, span, stride in axes):
            totals = [max(span - 1 - ((size or 1) - 1) % step, 0) for size, span, step in axes]
            return x, {"pads": [n // 2 for n in totals] + [n - n // 2 for n in totals]}
        if max(self.dilations) == 1 and all(span >= stride for _, span, stride in axes):
            return x, {"auto_pad": "SAME_UPPER"}
        if fill is None:
            raise UntranslatableError("its stride exceeds its window, and its sizes are unknown")
        last = g.op("Mod", g.op("Sub", g.op("Shape", x, start=2), 1), list(self.strides))
        total = g.op("Max", g.op("Sub", [span - 1 for span in self.spans], last), 0)
        before = g.op("Div", total, 2)
        return _pad(g, x, before, g.op("Sub", total, before), fill), {}


def _spatial(order: AxisOrder, items: Sequence[int]) -> Sequence[int]:
    try:
        return order.spatial(items)
    except ValueError as error:
        raise UntranslatableError("its window moves along the batch or the channels") from error


def _pad(g: Builder, x: Value, before: Value, after: Value, fill: float) -> Value:
    pads = g.op("Concat", [0, 0], before, [0, 0], after, axis=0)
    return g.op("Pad", x, pads, fill, shape=(*x.dims[:2], *[None] * (x.rank - 2)))


def _in_float32(g: Builder, x: Value) -> Value:
    if x.dtype not in (DType.float32, DType.float16, DType.bfloat16):
        raise UntranslatableError(f"onnxruntime has it for no {x.dtype}")
    return g.cast(x, DType.float32) if x.dtype is DType.bfloat16 else x


def _filters(g: Builder, weights: Value, *, depthwise: bool) -> Value:
    """From (*taps, in, out) to (out, in, *taps). Depthwise, each channel is a group."""
    *taps, depth, count = (weights.size(axis) for axis in range(weights.rank))
    if depthwise:
        shape = (*taps, 1, depth * count)
        weights = g.derived(weights, methodcaller("reshape", shape), shape) or g.reshape(
            weights, shape
        )
    return _in_float32(g, g.transpose(weights, [len(taps) + 1, len(taps), *range(len(taps))]))


def _convolution(*, depthwise: bool) -> Any:
    def convolve(
        g: Builder,
        x: Value,
        weights: Value,
        *,
        strides: Sequence[int],
        padding: bytes,
        data_format: bytes,
        dilations: Sequence[int],
        explicit_paddings: Sequence[int] = (),
        batch_dims: int = 1,
    ) -> Value:
        filters, outer = _filters(g, weights, depthwise=depthwise), x
        taps = [filters.size(axis) for axis in range(2, filters.rank)]
        window = _Window.of(taps, strides, padding, data_format, dilations, explicit_paddings)
        if batch_dims != 1:
            x = g.reshape(x, [-1, *dims(g, x)[batch_dims:]])
        x = window.enter(g, _in_float32(g, x))
        depth = weights.size(-2)  # if the graph does not say that there are groups, there are none
        groups = depth if depthwise else (x.dims[1] or depth) // depth
        x, pads = window.padded(g, x, 0)
        attrs = {**window.attrs, **pads, "dilations": list(window.dilations), "group": groups}
        y = window.leave(g, g.op("Conv", x, filters, **attrs))
        if batch_dims == 1:
            return y
        return g.reshape(y, [*dims(g, outer)[:batch_dims], *dims(g, y)[1:]])

    return convolve


rule("Conv", "Conv2D", "Conv3D", differs=_TOO_SMALL)(_convolution(depthwise=False))
rule("DepthwiseConv2dNative", differs=_TOO_SMALL)(_convolution(depthwise=True))


def _transposed(*, depthwise: bool) -> Any:
    def transpose(
        g: Builder,
        sizes: Value,
        weights: Value,
        y: Value,
        *,
        strides: Sequence[int],
        padding: bytes,
        dilations: Sequence[int],
        data_format: bytes = b"NDHWC",
        explicit_paddings: Sequence[int] = (),
    ) -> Value:
        """ONNX spreads ``y`` over all that the windows reach, which is then cut or padded."""
        filters = _filters(g, weights, depthwise=depthwise)
        taps = [filters.size(axis) for axis in range(2, filters.rank)]
        window = _Window.of(taps, strides, padding, data_format, dilations, explicit_paddings)
        y, start = window.enter(g, _in_float32(g, y)), 1 + window.order.channels_first
        start = 0 if sizes.size(0) == len(taps) else start
        wanted = (sizes.sizes() or ())[start : start + len(taps)]
        groups = weights.size(-2) if depthwise else 1
        attrs = {**window.attrs, "dilations": list(window.dilations), "group": groups}
        x = g.op("ConvTranspose", y, filters, **attrs)
        if None not in (*wanted, *x.dims[2:]):
            extra = np.subtract(x.dims[2:], wanted)  # type: ignore[arg-type]
            first = (
                np.maximum(extra, 0) // 2 if padding == b"SAME" else np.array(window.explicit)[:, 0]
            )
            pads = [*first.tolist(), *np.maximum(extra - first, 0).tolist()]
            short = np.maximum(first - extra, 0).tolist()
            x = g.op("ConvTranspose", y, filters, pads=pads, output_padding=short, **attrs)
            return window.leave(g, x)
        lengths = g.op("Slice", g.int64(sizes), [start], [start + len(taps)])
        lacking = g.op("Sub", lengths, g.op("Shape", x, start=2))
        before = g.constant([-pair[0] for pair in window.explicit])
        if padding == b"SAME":
            before = g.op("Neg", g.op("Div", g.op("Max", g.op("Neg", lacking), 0), 2))
        x = _pad(g, x, before, g.op("Sub", lacking, before), 0)
        x.shape = (*x.dims[:2], *wanted)
        return window.leave(g, x)

    return transpose


rule("Conv2DBackpropInput", "Conv3DBackpropInputV2")(_transposed(depthwise=False))
rule("DepthwiseConv2dNativeBackpropInput")(_transposed(depthwise=True))


@rule("ExtractImagePatches", "ExtractVolumePatches", differs=_TOO_SMALL)
def _patches(
    g: Builder,
    x: Value,
    *,
    ksizes: Sequence[int],
    strides: Sequence[int],
    padding: bytes,
    rates: Sequence[int] = (),
) -> Value:
    """Each spatial axis is gathered into (stops, taps), and the taps then join the channels."""
    window = _Window.of(ksizes[1:-1], strides, padding, b"NHWC", rates)
    count, channels, stops = len(window.taps), g.size(x, -1), list[Size]()
    for axis in range(count, 0, -1):
        span, step, size = window.spans[axis - 1], window.strides[axis - 1], x.size(axis)
        (along,) = slide([size], [ksizes[axis]], [step], padding, [window.dilations[axis - 1]])
        x = g.op("Pad", x, [along.before, max(along.reach - size - along.before, 0)], None, [axis])
        places = np.add.outer(np.arange(along.count) * step, np.arange(0, span, along.dilation))
        x = g.op("Gather", x, places, axis=axis)
        stops.insert(0, along.count)
    x = g.transpose(x, [0, *range(1, 2 * count, 2), *range(2, 2 * count + 1, 2), 2 * count + 1])
    depth = calc(g, "Mul", channels, math.prod(window.taps))
    return g.reshape(x, [g.size(x, 0), *stops, depth])


def _with_zeros_kept(g: Builder, x: Value) -> Value:
    """onnxruntime 1.22 merges a ``Pad`` of 0 into ``MaxPool``, which ignores it, but none of -0."""
    if not (x.step and x.step.op == "Pad" and len(x.step.inputs) == 3):
        return x
    bare, pads, fill = x.step.inputs
    is_zero = fill is not None and fill.constant == 0
    return g.op("Pad", bare, pads, -0.0, shape=x.shape) if is_zero else x


@rule("MaxPool", "MaxPool3D", differs=_TOO_SMALL)
def _max_pool(
    g: Builder,
    x: Value,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: bytes,
    data_format: bytes,
    explicit_paddings: Sequence[int] = (),
) -> Value:
    taps = _spatial(AxisOrder(data_format), ksize)
    window = _Window.of(taps, strides, padding, data_format, (), explicit_paddings)
    if x.dtype not in (DType.float16, DType.float32, DType.float64):
        x = g.cast(x, DType.float32 if x.dtype.numpy.itemsize < 4 else DType.float64)
    x, pads = window.padded(g, _with_zeros_kept(g, window.enter(g, x)), -np.inf)
    return window.leave(g, g.op("MaxPool", x, **window.attrs, **pads))


@rule("MaxPoolV2", differs=_TOO_SMALL)
def _max_pool_v2(
    g: Builder, x: Value, ksize: Value, strides: Value, *, padding: bytes, data_format: bytes
) -> Value:
    taps, steps = ksize.fixed("window"), strides.fixed("stride")
    return _max_pool(g, x, ksize=taps, strides=steps, padding=padding, data_format=data_format)


@rule("AvgPool", "AvgPool3D", differs=_TOO_SMALL)
def _average_pool(
    g: Builder,
    x: Value,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: bytes,
    data_format: bytes,
) -> Value:
    """In both standards, padding does not count."""
    window = _Window.of(_spatial(AxisOrder(data_format), ksize), strides, padding, data_format)
    x, pads = window.padded(g, window.enter(g, _in_float32(g, x)), None)
    return window.leave(g, g.op("AveragePool", x, **window.attrs, **pads))
