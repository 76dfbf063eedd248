"""Comparisons, logic, selection, and the bits of integers."""

import numpy as np

from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.rules.arithmetic import same_as
from savedflow.transforms.translation.rules.sampling import whatever_is_drawn
from savedflow.transforms.translation.values import Value

_UNEQUAL_SHAPES = "Shapes that do not broadcast are an error, and not just unequal."

for _op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Greater", "IsInf", "Less"):
    rule(_op)(same_as(_op))
for _op in ("And", "Not", "Or"):
    rule(f"Logical{_op}")(same_as(_op))
rule("Equal", differs=_UNEQUAL_SHAPES)(same_as("Equal"))
rule("LessEqual")(same_as("LessOrEqual"))
rule("Invert")(same_as("BitwiseNot"))
rule("IsNan")(same_as("IsNaN"))
rule("SelectV2")(same_as("Where"))


@rule("GreaterEqual")
def _greater_equal(g: Builder, x: Value, y: Value) -> Value:
    rate = y.constant if y.shape == () else None
    kept = None if rate is None else whatever_is_drawn(g, x, lambda ends: ends >= rate)
    return kept or g.op("GreaterOrEqual", x, y)


@rule("NotEqual", differs=_UNEQUAL_SHAPES)
def _not_equal(g: Builder, x: Value, y: Value) -> Value:
    return g.op("Not", g.op("Equal", x, y))


@rule("ApproximateEqual")
def _approximate_equal(g: Builder, x: Value, y: Value, *, tolerance: float) -> Value:
    return g.op("LessOrEqual", g.op("Abs", g.op("Sub", x, y)), tolerance)


@rule("IsFinite")
def _is_finite(g: Builder, x: Value) -> Value:
    return g.op("Less", g.op("Abs", x), np.inf)


@rule("Select")
def _select(g: Builder, condition: Value, t: Value, e: Value) -> Value:
    """A vector picks rows, so the condition's missing axes come last."""
    if condition.shape is None or (condition.shape and t.shape is None):
        sizes = g.shape(condition)
        lacking = g.op("Sub", g.op("Shape", g.shape(t)), g.op("Shape", sizes))
        sizes = g.op("Concat", sizes, g.full(lacking, 1, DType.int64), axis=0)
        condition = g.reshape(condition, sizes)
    elif condition.rank == 1 and t.rank > 1:
        condition = g.op("Unsqueeze", condition, list(range(1, t.rank)))
    return g.op("Where", condition, t, e, shape=t.shape)


def shifted(g: Builder, x: Value, places: Value, direction: str) -> Value:
    """As uint64, since ONNX shifts no signed type."""
    wide = g.cast(x, DType.uint64), g.cast(places, DType.uint64)
    return g.op("BitShift", *wide, direction=direction)


def _places(g: Builder, y: Value) -> Value:
    return g.op("Clip", y, 0, 8 * y.dtype.numpy.itemsize - 1)


@rule("LeftShift")
def _left_shift(g: Builder, x: Value, y: Value) -> Value:
    return shifted(g, x, _places(g, y), "LEFT")


@rule("RightShift")
def _right_shift(g: Builder, x: Value, y: Value) -> Value:
    """A negative number is inverted before and after, so that ones move in."""
    if x.kind == "u":
        return shifted(g, x, _places(g, y), "RIGHT")
    signs = g.op("Clip", x, -1, 0)
    moved = shifted(g, g.op("BitwiseXor", x, signs), _places(g, y), "RIGHT")
    return g.op("BitwiseXor", g.cast(moved, x.dtype), signs)


@rule("PopulationCount")
def _population_count(g: Builder, x: Value) -> Value:
    places = g.constant(np.arange(8 * x.dtype.numpy.itemsize))
    bits = g.op("BitwiseAnd", shifted(g, g.op("Unsqueeze", x, [-1]), places, "RIGHT"), 1)
    return g.op("ReduceSum", g.int64(bits), g.op("Shape", g.shape(x)), keepdims=0, shape=x.shape)
