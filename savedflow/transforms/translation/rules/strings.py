"""The few string ops that standard ONNX has."""

import functools

from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.values import UntranslatableError, Value


@rule("StringJoin")
def _join(g: Builder, inputs: list[Value], *, separator: bytes) -> Value:
    def joined(left: Value, right: Value) -> Value:
        return g.op("StringConcat", g.op("StringConcat", left, separator), right)

    return functools.reduce(joined, inputs)


@rule("StaticRegexFullMatch")
def _static_full_match(g: Builder, x: Value, *, pattern: bytes) -> Value:
    """Both standards use RE2."""
    return g.op("RegexFullMatch", x, pattern=pattern)


@rule("RegexFullMatch")
def _full_match(g: Builder, x: Value, pattern: Value) -> Value:
    return _static_full_match(g, x, pattern=pattern.fixed("pattern"))


@rule("AsString")
def _as_string(g: Builder, x: Value, *, width: int) -> Value:
    if x.kind not in "iuO" or width > 0:
        raise UntranslatableError("ONNX writes only integers as TensorFlow does, and pads none")
    return g.cast(x, DType.string)


@rule("StringSplitV2")
def _split(g: Builder, x: Value, sep: Value, *, maxsplit: int) -> tuple[Value, Value, Value]:
    """A first piece is put before each string and dropped, as onnxruntime finds none in ``""``."""
    separator = sep.fixed("separator")
    if not separator:
        raise UntranslatableError("onnxruntime splits at spaces, and not at all white space")
    limit = {"maxsplit": maxsplit + 1} if maxsplit > 0 else {}
    longer = g.op("StringConcat", separator, x)
    pieces, counts = g.ops("StringSplit", 2, longer, delimiter=separator, **limit)
    pieces, counts = g.op("Slice", pieces, [1], [2**62], [1]), g.op("Sub", counts, 1)
    places = g.op("Range", 0, g.op("Gather", g.op("Shape", pieces), 1), 1)
    is_piece = g.op("Less", places, g.op("Unsqueeze", counts, [1]))
    indices = g.op("Transpose", g.op("NonZero", is_piece), shape=(None, 2))
    return indices, g.op("GatherND", pieces, indices), g.op("Shape", pieces)
