"""Conversions between types."""

import math

import numpy as np

from savedflow.engine.runtime.kernels.precision import float_info
from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.complexes import complex_of, parts_of
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.rules.logic import shifted
from savedflow.transforms.translation.rules.transcendental import has_minus
from savedflow.transforms.translation.values import UntranslatableError, Value


@rule("Cast", differs="Neither standard says which integer a NaN or a float out of range becomes.")
def _cast(g: Builder, x: Value, *, DstT: DType, Truncate: bool) -> Value:
    if Truncate and x.kind in "fc" and DstT.numpy.kind not in "iub":
        raise UntranslatableError("ONNX rounds a float that it narrows, and does not truncate it")
    if DstT.numpy.kind == "c":
        return complex_of(g, *parts_of(g, x), DstT)
    if x.kind == "c" and DstT is DType.bool:
        return g.op("Or", *(g.cast(part, DstT) for part in parts_of(g, x)))
    return parts_of(g, x)[0] if x.kind == "c" else x


def _bits_of(g: Builder, x: Value) -> Value:
    """A float's bits as an int64, worked out in float64. Keras' ``argmax`` reads the sign so."""
    info, x = float_info(x.dtype.numpy), g.cast(x, DType.float64)
    size = g.op("Min", g.op("Abs", x), 2.0**info.maxexp)  # which has the bits of infinity
    # For a power of two this may be one too low, which gives the same sum.
    exponent = g.op("Floor", g.op("Div", g.op("Log", size), math.log(2)))
    exponent = g.op("Max", exponent, info.minexp)
    digits = g.op("Div", size, g.op("Pow", np.float64(2), exponent))
    bits = g.op("Add", g.op("Sub", exponent, info.minexp), digits)
    bits = g.op("Where", g.op("IsNaN", x), 2**info.nexp - 0.5, bits)
    bits = g.int64(g.op("Mul", bits, 2**info.nmant))
    return g.op("Where", has_minus(g, x), g.op("Add", bits, 2 ** (info.bits - 1)), bits)


@rule("Bitcast", differs="Every NaN has the same bits.")
def _bitcast(g: Builder, x: Value, *, type: DType) -> Value:
    """The narrower type has one more axis, with the lowest bits first."""
    if x.dtype is type:
        return x
    if x.kind not in "iuf" or x.dtype is DType.float64 or type.numpy.kind not in "iu":
        raise UntranslatableError(f"ONNX cannot read the bits of {x.dtype} as {type}")
    have, want = 8 * x.dtype.numpy.itemsize, 8 * type.numpy.itemsize
    x = _bits_of(g, x) if x.kind == "f" else x
    if have == want:
        return x
    places = g.constant(np.arange(0, max(have, want), min(have, want)))
    if have > want:
        return shifted(g, g.op("Unsqueeze", x, [-1]), places, "RIGHT")
    pieces = shifted(g, g.op("BitwiseAnd", g.int64(x), 2**have - 1), places, "LEFT")
    return g.op("Gather", g.op("CumSum", pieces, -1), -1, axis=-1)
