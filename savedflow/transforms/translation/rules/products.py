"""Matrix products and einsum."""

from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.values import Value


@rule("MatMul")
def _mat_mul(g: Builder, a: Value, b: Value, *, transpose_a: bool, transpose_b: bool) -> Value:
    a = g.transpose(a, [1, 0]) if transpose_a else a
    b = g.transpose(b, [1, 0]) if transpose_b else b
    return g.op("MatMul", a, b, shape=(None, None))
