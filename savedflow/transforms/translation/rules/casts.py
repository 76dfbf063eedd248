"""Conversions between types."""

from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.values import UntranslatableError, Value


@rule("Cast")
def _cast(g: Builder, x: Value, *, DstT: DType, Truncate: bool) -> Value:
    if Truncate and x.kind == "f" and "float" in DstT.name:
        raise UntranslatableError("ONNX rounds a float that it narrows, and does not truncate it")
    return g.cast(x, DstT)
