"""Ops that report or change a tensor's shape, or make a new tensor."""

from collections.abc import Sequence

from savedflow.serializer.dtypes import DType
from savedflow.serializer.graph.ir import Shape
from savedflow.transforms.translation.builder import Builder, Size
from savedflow.transforms.translation.engine import Translator
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.sizes import (
    arange,
    dims,
    items,
    number,
    product,
    spread,
    strides,
    unwrapped,
    with_rank,
    zero,
    zeros_like,
)
from savedflow.transforms.translation.values import UntranslatableError, Value

_UNCHECKED = "Nothing is checked."


@rule("DeepCopy", "GuaranteeConst", "DebugGradientIdentity", "PreventGradient", "Snapshot")
@rule("CheckNumerics", "CheckNumericsV2", differs=_UNCHECKED)
def _identity(g: Builder, x: Value) -> Value:
    return x


@rule("EnsureShape", differs=_UNCHECKED)
def _ensure_shape(g: Builder, x: Value, *, shape: Shape) -> Value:
    return x if x.held or x.shape == shape.dims else g.op("Identity", x, shape=shape.dims)


@rule("Shape")
def _shape(g: Builder, x: Value) -> Value:
    return g.shape(x)


@rule("ShapeN")
def _shape_n(g: Builder, inputs: list[Value]) -> list[Value]:
    return list(map(g.shape, inputs))


@rule("Size")
def _size(g: Builder, x: Value) -> Size:
    return g.op("Size", x) if x.shape is None or None in x.shape else product(g, dims(g, x))


@rule("Rank")
def _rank(g: Builder, x: Value) -> Size:
    return g.op("Size", g.shape(x)) if x.shape is None else x.rank


def _as_vector(g: Builder, sizes: Value) -> Value:
    return g.vector([sizes]) if sizes.shape == () else sizes


@rule("Reshape", differs="A shape that has both 0 and -1 can be an error.")
def _reshape(g: Builder, x: Value, shape: Value) -> Value:
    shape = _as_vector(g, shape)
    if shape.constant is not None and {0, -1} <= set(shape.constant.tolist()):
        raise UntranslatableError("its shape has both 0 and -1")
    if x.shape is not None and None not in x.shape and x.shape == shape.sizes():
        return x
    return g.reshape(x, shape)


@rule("ExpandDims")
def _expand_dims(g: Builder, x: Value, axis: Value) -> Value:
    rank = None if x.shape is None else (None,) * (x.rank + 1)
    return g.op("Unsqueeze", x, g.vector([number(g, axis)]), shape=rank)


@rule("Squeeze")
def _squeeze(g: Builder, x: Value, *, squeeze_dims: Sequence[int]) -> Value:
    axes = {axis % x.rank if x.shape else axis for axis in squeeze_dims}
    if not axes and x.shape is not None and None not in x.shape:
        axes = {axis for axis, size in enumerate(x.shape) if size == 1}
    return g.op("Squeeze", x, sorted(axes)) if axes else g.op("Squeeze", x)


@rule("ConjugateTranspose")
def _conjugate_transpose(g: Translator, x: Value, perm: Value) -> Value:
    return _transpose(g, g.like("Conj", x) if x.kind == "c" else x, perm)


@rule("Transpose")
def _transpose(g: Builder, x: Value, perm: Value) -> Value:
    order = perm.fixed("permutation")
    return g.transpose(with_rank(g, x, len(order)), [axis % len(order) for axis in order])


@rule("InvertPermutation")
def _invert_permutation(g: Builder, x: Value) -> Value:
    places = arange(g, g.size(x, 0))
    return g.op("ScatterElements", places, unwrapped(g, x), places)


@rule("BroadcastTo")
def _broadcast_to(g: Builder, x: Value, shape: Value) -> Value:
    return spread(g, x, shape)


@rule("BroadcastArgs")
def _broadcast_args(g: Builder, one: Value, other: Value) -> Value:
    length = max(one.size(0), other.size(0))
    a, b = (g.vector([1] * (length - s.size(0)) + items(g, s)) for s in (one, other))
    return g.op("Where", g.op("Equal", a, 1), b, a)


@rule("UnravelIndex")
def _unravel_index(g: Builder, indices: Value, shape: Value) -> Value:
    sizes = items(g, shape)
    column = [-1, *[1] * indices.rank]
    steps, limits = g.reshape(strides(g, sizes), column), g.reshape(g.vector(sizes), column)
    return g.op("Mod", g.op("Div", g.int64(indices), steps), limits)


@rule("Fill")
def _fill(g: Builder, shape: Value, value: Value) -> Value:
    return spread(g, value if value.shape == () else g.reshape(value, []), _as_vector(g, shape))


rule("ZerosLike")(zeros_like)


@rule("OnesLike")
def _ones_like(g: Builder, x: Value) -> Value:
    return g.full(g.shape(x), 1, x.dtype)


@rule("Empty")
def _empty(g: Builder, shape: Value, *, dtype: DType) -> Value:
    return spread(g, zero(g, dtype), shape)


@rule("Range")
def _range(g: Builder, start: Value, limit: Value, delta: Value) -> Value:
    """onnxruntime adds up the steps, which for floats would add up their rounding too."""
    if start.kind != "f":
        return g.op("Range", *(number(g, x) for x in (start, limit, delta)), shape=(None,))
    if start.dtype.numpy.itemsize < 4:
        raise UntranslatableError(f"onnxruntime does not round to {start.dtype} as it counts")
    count = g.op("Ceil", g.op("Abs", g.op("Div", g.op("Sub", limit, start), delta)))
    steps = g.cast(arange(g, g.int64(count)), start.dtype)
    return g.op("Add", start, g.op("Mul", steps, delta))


@rule("LinSpace")
def _lin_space(g: Builder, start: Value, stop: Value, num: Value) -> Value:
    steps = arange(g, number(g, num))
    last = g.op("Max", g.op("Sub", g.int64(num), 1), 1)
    step = g.op("Div", g.op("Sub", stop, start), g.cast(last, start.dtype))
    values = g.op("Add", start, g.op("Mul", g.cast(steps, start.dtype), step))
    return g.op("Where", g.op("Equal", steps, last), stop, values)


@rule("OneHot")
def _one_hot(
    g: Builder, indices: Value, depth: Value, on: Value, off: Value, *, axis: int
) -> Value:
    """ONNX's own op would count a negative index from the end."""
    classes = arange(g, number(g, depth), 0 if axis == -1 else indices.rank - axis)
    hot = g.op("Equal", g.op("Unsqueeze", g.int64(indices), [axis]), classes)
    return g.op("Where", hot, on, off)
