"""Per-channel shifts and scales."""

from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.values import Value


@rule("BiasAdd", "BiasAddV1")
def _bias_add(g: Builder, x: Value, bias: Value, *, data_format: bytes = b"NHWC") -> Value:
    if data_format.startswith(b"NC"):
        bias = g.reshape(bias, [-1, *[1] * (x.rank - 2)])
    return g.op("Add", x, bias)
