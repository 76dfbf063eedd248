"""Activations, and the losses that are built on softmax."""

from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.rules.arithmetic import same_as
from savedflow.transforms.translation.values import Value

for _op in ("LogSoftmax", "Sigmoid", "Softmax"):
    rule(_op)(same_as(_op))


@rule("Relu")
def _relu(g: Builder, x: Value) -> Value:
    return g.op("Relu", g.widen(x)) if x.kind == "f" else g.op("Max", x, 0)


@rule("Relu6")
def _relu6(g: Builder, x: Value) -> Value:
    return g.op("Clip", x, 0, 6)
