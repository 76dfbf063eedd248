"""Exponentials, logarithms, trigonometry and the error function."""

import math

from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.rules.arithmetic import same_as, zero_where
from savedflow.transforms.translation.values import Value

NEAR_ZERO = "A float32 result is right to about 1e-7, so a smaller one may be 0."

for _op in ("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Erf", "Exp", "Log", "Sin"):
    rule(_op)(same_as(_op))
rule("Tanh")(same_as("Tanh"))


@rule("Log1p")
def log1p(g: Builder, x: Value) -> Value:
    """The logarithm of ``1 + x``, scaled by how much of ``x`` that sum has rounded away."""
    x = g.widen(x)
    total = g.op("Add", x, 1)
    kept, log = g.op("Sub", total, 1), g.op("Log", total)
    mended = g.op("Where", g.op("Equal", kept, 0), x, g.op("Mul", log, g.op("Div", x, kept)))
    return g.op("Where", g.op("Equal", kept, x), log, mended)


@rule("Expm1")
def expm1(g: Builder, x: Value) -> Value:
    """Near zero it is ``tanh(x / 2) * (exp(x) + 1)``, in which no digits cancel."""
    x = g.widen(x)
    power = g.op("Exp", x)
    near = g.op("Mul", g.op("Tanh", g.op("Mul", x, 0.5)), g.op("Add", power, 1))
    return g.op("Where", g.op("Less", g.op("Abs", x), 1), near, g.op("Sub", power, 1))


@rule("Xlogy")
def _x_log_y(g: Builder, x: Value, y: Value) -> Value:
    return zero_where(g, x, g.op("Mul", x, g.op("Log", y)))


@rule("Xlog1py")
def _x_log1p_y(g: Builder, x: Value, y: Value) -> Value:
    return zero_where(g, x, g.op("Mul", g.widen(x), log1p(g, y)))


@rule("Tan")
def _tan(g: Builder, x: Value) -> Value:
    if x.dtype is not DType.float64:
        return g.op("Tan", x)
    return g.op("Div", g.op("Sin", x), g.op("Cos", x))


@rule("Cosh")
def _cosh(g: Builder, x: Value) -> Value:
    if x.dtype is not DType.float64:
        return g.op("Cosh", x)
    halves = (g.op("Exp", g.op("Sub", side, math.log(2))) for side in (x, g.op("Neg", x)))
    return g.op("Add", *halves)


@rule("Sinh")
def _sinh(g: Builder, x: Value) -> Value:
    if x.dtype is not DType.float64:
        return g.op("Sinh", x)
    return g.op("Mul", g.op("Tanh", x), _cosh(g, x))


def has_minus(g: Builder, x: Value) -> Value:
    """Also of ``-0.0``, whose reciprocal is ``-inf``."""
    return g.op("Less", g.op("Add", x, g.op("Reciprocal", x)), 0)


@rule("Atan2")
def atan2(g: Builder, y: Value, x: Value) -> Value:
    y, x = g.widen(y), g.widen(x)
    rise, run = g.op("Abs", y), g.op("Abs", x)
    slope = g.op("Where", g.op("Equal", rise, run), g.op("Sign", rise), g.op("Div", rise, run))
    angle = g.op("Atan", slope)
    angle = g.op("Where", has_minus(g, x), g.op("Sub", math.pi, angle), angle)
    return g.op("Where", has_minus(g, y), g.op("Neg", angle), angle)


@rule("Erfc", differs=NEAR_ZERO)
def _erfc(g: Builder, x: Value) -> Value:
    return g.op("Sub", 1, g.op("Erf", g.widen(x)))
