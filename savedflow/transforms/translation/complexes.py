"""Complex tensors, which ONNX does not compute with, as pairs of real ones."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.values import Value

# These do the same to either part.
_BY_PART = frozenset(
    "Add AddV2 ConcatV2 ExpandDims GatherV2 Neg Pack Pad Reshape ReverseV2 Slice Split Squeeze "  # noqa: SIM905
    "StridedSlice Sub Transpose Unpack".split()
)


class Parts(NamedTuple):
    """What a complex value holds. Any op that is not made for it refuses its type."""

    real: Value
    imag: Value


def parts_of(g: Builder, x: Value) -> Parts:
    if isinstance(x.held, Parts):
        return x.held
    if x.constant is not None:
        return Parts(g.constant(x.constant.real), g.constant(x.constant.imag))
    return Parts(x, g.full(g.shape(x), 0, x.dtype))


def complex_of(g: Builder, real: Value, imag: Value, dtype: DType) -> Value:
    part = DType.float32 if dtype is DType.complex64 else DType.float64
    return Value(dtype, real.shape, held=Parts(g.cast(real, part), g.cast(imag, part)))


def by_parts(
    g: Builder, op: str, inputs: Sequence[Value], apply: Callable[[Sequence[Value]], Sequence[Any]]
) -> Sequence[Any]:
    """``apply`` is the rule of ``op``, which need not know of complex numbers."""
    dtype = next((x.dtype for x in inputs if x.kind == "c"), None)
    if dtype is None or op not in {*_BY_PART, "Mul", "Shape"}:
        return apply(inputs)
    real, imag = zip(*(parts_of(g, x) if x.kind == "c" else (x, x) for x in inputs), strict=True)
    if op == "Shape":
        return apply(real)
    if op == "Mul":
        ac, ad, bc, bd = (g.op("Mul", x, y) for x in (real[0], imag[0]) for y in (real[1], imag[1]))
        return [complex_of(g, g.op("Sub", ac, bd), g.op("Add", ad, bc), dtype)]
    return [complex_of(g, x, y, dtype) for x, y in zip(apply(real), apply(imag), strict=True)]
