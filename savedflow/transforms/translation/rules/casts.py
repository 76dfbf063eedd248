"""Conversions between types."""

import numpy as np

from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.rules.fourier import complex_of, parts_of
from savedflow.transforms.translation.rules.logic import shifted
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


@rule("Bitcast")
def _bitcast(g: Builder, x: Value, *, type: DType) -> Value:
    """The narrower type has one more axis, with the lowest bits first."""
    if x.dtype is not type and (x.kind not in "iu" or type.numpy.kind not in "iu"):
        raise UntranslatableError("ONNX reaches the bits of integers only")
    have, want = 8 * x.dtype.numpy.itemsize, 8 * type.numpy.itemsize
    if have == want:
        return x
    places = g.constant(np.arange(0, max(have, want), min(have, want)))
    if have > want:
        return shifted(g, g.op("Unsqueeze", x, [-1]), places, "RIGHT")
    pieces = shifted(g, g.op("BitwiseAnd", g.int64(x), 2**have - 1), places, "LEFT")
    return g.op("Gather", g.op("CumSum", pieces, -1), -1, axis=-1)
