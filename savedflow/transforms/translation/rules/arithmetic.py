"""Arithmetic, element by element."""

import functools
from collections.abc import Callable

from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.values import Value


def same_as(op: str) -> Callable[..., Value]:
    """The rule of an op that ONNX has as it is."""
    return lambda g, *inputs: g.op(op, *inputs)


for _op in ("Abs", "Ceil", "Floor", "Mul", "Neg", "Sqrt", "Sub", "Exp", "Log", "Tanh"):
    rule(_op)(same_as(_op))
rule("Maximum")(same_as("Max"))
rule("Minimum")(same_as("Min"))
rule("Div", "RealDiv")(same_as("Div"))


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
