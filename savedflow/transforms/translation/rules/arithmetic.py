"""Arithmetic, element by element."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation import flow
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.rules.sampling import whatever_is_drawn
from savedflow.transforms.translation.values import Value


def same_as(op: str) -> Callable[..., Value]:
    """The rule of an op that ONNX has as it is."""
    return lambda g, *inputs: g.op(op, *inputs)


def zero_where(g: Builder, guard: Value, x: Value) -> Value:
    """``x``, but zero wherever ``guard`` is."""
    return g.op("Where", g.op("Equal", guard, 0), 0, x)


for _op in ("Ceil", "Mul", "Neg", "Sqrt", "Sub"):
    rule(_op)(same_as(_op))
rule("Maximum")(same_as("Max"))
rule("Minimum")(same_as("Min"))
rule("Inv", "Reciprocal")(same_as("Reciprocal"))


@rule("Abs")
def _abs(g: Builder, x: Value) -> Value:
    return x if x.kind == "u" else g.op("Abs", x)


@rule("Sign")
def _sign(g: Builder, x: Value) -> Value:
    """onnxruntime gives a NaN of 16 bits the sign 0."""
    return g.op("Sign", g.widen(x))


@rule("Floor")
def _floor(g: Builder, x: Value) -> Value:
    return whatever_is_drawn(g, x, np.floor) or g.op("Floor", x)


@rule("Rint", "Round")
def _round(g: Builder, x: Value) -> Value:
    return x if x.kind in "iu" else g.op("Round", x)


@rule("Add", "AddV2")
def _add(g: Builder, x: Value, y: Value) -> Value:
    return g.op("StringConcat" if x.dtype is DType.string else "Add", x, y)


@rule("AddN", "AccumulateNV2")
def _add_n(g: Builder, inputs: list[Value]) -> Value:
    return functools.reduce(functools.partial(g.op, "Add"), map(g.widen, inputs))


@rule("Square")
def _square(g: Builder, x: Value) -> Value:
    return g.op("Mul", x, x)


@rule("SquaredDifference")
def _squared_difference(g: Builder, x: Value, y: Value) -> Value:
    return _square(g, g.op("Sub", x, y))


@rule("Rsqrt")
def _rsqrt(g: Builder, x: Value) -> Value:
    return g.op("Reciprocal", g.op("Sqrt", g.widen(x)))


@rule("ClipByValue")
def _clip_by_value(g: Builder, x: Value, low: Value, high: Value) -> Value:
    """ONNX's ``Clip`` takes only scalars, and lets the other bound win where they cross."""
    return g.op("Max", g.op("Min", x, high), low)


@rule("Div", "RealDiv")
def _divide(g: Builder, x: Value, y: Value) -> Value:
    """Integers round toward zero. The lowest one over -1 would end onnxruntime's process."""
    if x.kind != "i" or (y.constant is not None and -1 not in y.constant):
        return g.op("Div", x, y)
    sign = g.op("Where", g.op("Equal", y, -1), y, 1)
    return g.op("Div", g.op("Mul", x, sign), g.op("Mul", y, sign))


def _rounded_ratio(g: Builder, x: Value, y: Value) -> Value:
    """Rounded to the inputs' type, which onnxruntime skips for float16 unless it is asked to."""
    return g.widen(g.cast(g.op("Div", g.widen(x), g.widen(y)), x.dtype))


@rule("TruncateDiv")
def _truncate_div(g: Builder, x: Value, y: Value) -> Value:
    if x.kind in "iu":
        return _divide(g, x, y)
    ratio = _rounded_ratio(g, x, y)
    return g.op("Where", g.op("Less", ratio, 0), g.op("Ceil", ratio), g.op("Floor", ratio))


@rule("Mod", "TruncateMod")
def _truncate_mod(g: Builder, x: Value, y: Value) -> Value:
    """With ``fmod``, onnxruntime rounds integers to floats."""
    if x.kind in "iu":
        return g.op("Sub", x, g.op("Mul", _divide(g, x, y), y))
    return g.op("Mod", g.widen(x), g.widen(y), fmod=1)


def _was_rounded_up(g: Builder, rest: Value, y: Value) -> Value:
    """Whether the truncating division by ``y`` that left ``rest`` gave more than the floor."""
    return g.op("Less", g.op("Mul", _sign(g, rest), _sign(g, y)), 0)


@rule("FloorDiv")
def _floor_div(g: Builder, x: Value, y: Value) -> Value:
    if x.kind != "i":
        return g.op("Div", x, y) if x.kind == "u" else g.op("Floor", _rounded_ratio(g, x, y))
    ratio = _divide(g, x, y)
    rest = g.op("Sub", x, g.op("Mul", ratio, y))
    return g.op("Sub", ratio, g.cast(_was_rounded_up(g, rest, y), x.dtype))


@rule("FloorMod")
def _floor_mod(g: Builder, x: Value, y: Value) -> Value:
    if x.kind in "iu":
        return g.op("Mod", x, y)
    rest = _truncate_mod(g, x, y)
    return g.op("Where", _was_rounded_up(g, rest, y), g.op("Add", rest, g.widen(y)), rest)


@rule("DivNoNan")
def _div_no_nan(g: Builder, x: Value, y: Value) -> Value:
    return zero_where(g, y, g.op("Div", x, y))


@rule("MulNoNan")
def _mul_no_nan(g: Builder, x: Value, y: Value) -> Value:
    return zero_where(g, y, g.op("Mul", x, y))


@rule("Xdivy")
def _x_div_y(g: Builder, x: Value, y: Value) -> Value:
    return zero_where(g, x, g.op("Div", x, y))


@rule("Pow")
def _pow(g: Builder, x: Value, y: Value) -> Value:
    """onnxruntime raises integers as floats, so they are squared for each bit of the exponent."""
    if x.kind not in "iu":
        return g.op("Pow", x, y)

    def has_bits(values: Sequence[Value]) -> Value:
        return g.op("Greater", g.op("ReduceMax", values[2], keepdims=0), 0)

    def take_a_bit(values: Sequence[Value]) -> list[Value]:
        power, base, bits = values
        factor = g.op("Where", g.cast(g.op("Mod", bits, 2), DType.bool), base, 1)
        return [g.op("Mul", power, factor), _square(g, base), g.op("Div", bits, 2)]

    ones = g.full(g.shape(g.op("Add", x, y)), 1, DType.int64)
    return flow.loop(g, [ones, g.int64(x), g.int64(y)], has_bits, take_a_bit)[0]
