"""Rounding floats to levels, as a model that was trained for quantization does.

ONNX's ``QuantizeLinear`` has fewer widths and breaks ties otherwise, so this is plain arithmetic,
in TensorFlow's order.
"""

from typing import NamedTuple

import numpy as np

from savedflow.engine.runtime.kernels.quantization import integer_range
from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.rules.arithmetic import zero_where
from savedflow.transforms.translation.values import Value


def _clipped(g: Builder, x: Value, low: Value | int, high: Value | int) -> Value:
    return g.op("Min", g.op("Max", x, low), high)


def _round_half_up(g: Builder, x: Value) -> Value:
    return g.op("Floor", g.op("Add", x, 0.5))


class _Levels(NamedTuple):
    """``above`` is how far the clipped input lies above ``bottom``, the lowest level."""

    above: Value
    bottom: Value
    step: Value
    inverse: Value


def _nudged(g: Builder, x: Value, low: Value, high: Value, bits: int, first: int) -> _Levels:
    last, span = 2**bits - 1, g.op("Sub", high, low)
    step = g.op("Div", span, last - first)
    zero = _clipped(g, g.op("Sub", first, g.op("Div", low, step)), first, last)
    zero = _round_half_up(g, g.cast(zero, DType.float64))  # where adding a half is exact
    bottom, top = (g.op("Mul", g.op("Sub", n, g.cast(zero, x.dtype)), step) for n in (first, last))
    above = g.op("Sub", _clipped(g, x, bottom, top), bottom)
    return _Levels(above, bottom, step, g.op("Div", last - first, span))


@rule("FakeQuantWithMinMaxVarsPerChannel")
def _fake_quant(
    g: Builder, x: Value, low: Value, high: Value, *, num_bits: int, narrow_range: bool
) -> Value:
    above, bottom, step, inverse = _nudged(g, x, low, high, num_bits, int(narrow_range))
    zero = _round_half_up(g, g.op("Mul", g.op("Neg", bottom), inverse))
    levels = _round_half_up(g, g.op("Sub", g.op("Mul", above, inverse), zero))
    return zero_where(g, step, g.op("Mul", levels, step))


@rule("FakeQuantWithMinMaxArgs")
def _fake_quant_args(
    g: Builder, x: Value, *, min: float, max: float, num_bits: int, narrow_range: bool
) -> Value:
    low, high = g.constant(min, x.dtype), g.constant(max, x.dtype)
    return _fake_quant(g, x, low, high, num_bits=num_bits, narrow_range=narrow_range)


@rule("FakeQuantWithMinMaxVars")
def _fake_quant_vars(
    g: Builder, x: Value, low: Value, high: Value, *, num_bits: int, narrow_range: bool
) -> Value:
    above, bottom, step, _ = _nudged(g, x, low, high, num_bits, int(narrow_range))
    levels = _round_half_up(g, g.op("Div", above, step))
    return zero_where(g, step, g.op("Add", g.op("Mul", levels, step), bottom))


@rule("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4")
def _quantize_and_dequantize(
    g: Builder,
    x: Value,
    low: Value,
    high: Value,
    bits_input: Value | None = None,
    *,
    signed_input: bool,
    range_given: bool,
    narrow_range: bool,
    axis: int,
    num_bits: int = 0,
    round_mode: bytes = b"HALF_TO_EVEN",
) -> Value:
    bits = bits_input.fixed("number of bits") if bits_input else num_bits
    first, last = integer_range(bits, signed=signed_input, narrow=narrow_range)
    x, low, high = g.widen(x), g.widen(low), g.widen(high)
    if not range_given:
        others = None if axis == -1 else g.vector([n for n in range(x.rank) if n != axis])
        each = axis != -1
        low, high = (
            g.op(op, x, others, keepdims=each, noop_with_empty_axes=each)
            for op in ("ReduceMin", "ReduceMax")
        )
    elif axis != -1:
        low, high = (g.reshape(bound, [-1, *[1] * (x.rank - axis - 1)]) for bound in (low, high))

    def largest_factor(level: int, bound: Value) -> Value:
        is_limit = g.op("Greater", g.op("Mul", bound, level), 0)
        return g.op("Where", is_limit, g.op("Div", level, bound), np.finfo(x.dtype.numpy).max)

    scale = g.op("Min", largest_factor(first, low), largest_factor(last, high))
    levels = g.op("Mul", x, scale)
    levels = _clipped(g, levels, first, last) if range_given else levels
    levels = _round_half_up(g, levels) if round_mode == b"HALF_UP" else g.op("Round", levels)
    return g.op("Div", levels, scale)
