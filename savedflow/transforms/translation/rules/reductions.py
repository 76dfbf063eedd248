"""Reductions and scans along axes."""

from collections.abc import Callable, Sequence

import numpy as np

from savedflow.engine.runtime.kernels.precision import finite_range
from savedflow.serializer.dtypes import DType
from savedflow.serializer.graph.ir import Node
from savedflow.transforms.translation import flow
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.rules.activations import softplus
from savedflow.transforms.translation.sizes import axis_of
from savedflow.transforms.translation.values import Value


def _axes(g: Builder, x: Value, axes: Value) -> Value:
    """As a vector with no negative item, which onnxruntime overlooks if ``x`` is empty."""
    if axes.constant is not None and (x.shape or (axes.constant >= 0).all()):
        return g.vector([a + x.rank if a < 0 else a for a in axes.constant.ravel().tolist()])
    rank = g.op("Max", g.op("Size", g.shape(x)), 1)
    return g.op("Mod", g.reshape(g.int64(axes), [-1]), rank)


def _reduce(g: Builder, op: str, x: Value, axes: Value, keep_dims: bool) -> Value:
    over = _axes(g, x, axes)
    if over.shape == (0,):
        return x
    shape = (None,) * x.rank if keep_dims and x.shape else None
    return g.op(op, x, over, keepdims=keep_dims, noop_with_empty_axes=1, shape=shape)


@rule("Sum")
def total(g: Builder, x: Value, axes: Value, *, keep_dims: bool) -> Value:
    """onnxruntime adds integers as float64, so those of 64 bits are added in halves."""
    if x.kind not in "iu":
        return _reduce(g, "ReduceSum", x, axes, keep_dims)
    wide = g.int64(x)
    if x.dtype.numpy.itemsize < 8:
        return g.cast(_reduce(g, "ReduceSum", wide, axes, keep_dims), x.dtype)
    upper = g.op("Div", wide, 2**32)
    lower = g.op("Sub", wide, g.op("Mul", upper, 2**32))
    upper, lower = (_reduce(g, "ReduceSum", half, axes, keep_dims) for half in (upper, lower))
    return g.cast(g.op("Add", g.op("Mul", upper, 2**32), lower), x.dtype)


@rule("Prod", differs="An integer product beyond 2^53 is not exact, and does not wrap around.")
def _prod(g: Builder, x: Value, axes: Value, *, keep_dims: bool) -> Value:
    return _reduce(g, "ReduceProd", g.int64(x) if x.kind in "iu" else x, axes, keep_dims)


@rule("Mean")
def _mean(g: Builder, x: Value, axes: Value, *, keep_dims: bool) -> Value:
    """The mean of no floats is NaN, where onnxruntime's is 0."""
    over = _axes(g, x, axes)
    is_known = x.kind == "f" and x.shape is not None and over.constant is not None
    if is_known and all(x.dims[axis] for axis in over.fixed("axes")):
        return _reduce(g, "ReduceMean", x, axes, keep_dims)
    count = g.op("ReduceProd", g.op("Gather", g.shape(x), over), keepdims=0)
    if x.kind in "iu":
        x, count = g.cast(x, DType.uint64 if x.kind == "u" else DType.int64), g.op("Max", count, 1)
    sums = total(g, g.widen(x), axes, keep_dims=keep_dims)
    return g.op("Div", sums, g.cast(count, sums.dtype))


@rule("EuclideanNorm")
def _euclidean_norm(g: Builder, x: Value, axes: Value, *, keep_dims: bool) -> Value:
    x = g.widen(x)
    squares = total(g, g.op("Mul", x, x), axes, keep_dims=keep_dims)
    return g.op("Sqrt", g.cast(squares, DType.float64) if x.kind in "iu" else squares)


@rule("All")
def _all(g: Builder, x: Value, axes: Value, *, keep_dims: bool) -> Value:
    return g.op("Not", _any(g, g.op("Not", x), axes, keep_dims=keep_dims))


@rule("Any")
def _any(g: Builder, x: Value, axes: Value, *, keep_dims: bool) -> Value:
    """onnxruntime reduces no empty tensor of booleans."""
    return g.cast(_reduce(g, "ReduceSum", g.cast(x, DType.float32), axes, keep_dims), DType.bool)


def _in_int64_order(g: Builder, x: Value) -> Value:
    """With the highest bit flipped, uint64 values keep their order as int64, and back."""
    return g.op("BitwiseXor", g.int64(x), -(2**63))


@rule("Max", "Min")
def _extreme(g: Builder, x: Value, axes: Value, *, keep_dims: bool, node: Node) -> Value:
    """onnxruntime skips a NaN. The extreme of no integers is the limit of their own type."""
    op = f"Reduce{node.op}"
    if x.kind == "f":
        has_nan = _any(g, g.op("IsNaN", x), axes, keep_dims=keep_dims)
        return g.op("Where", has_nan, np.nan, _reduce(g, op, x, axes, keep_dims))
    if x.dtype is DType.uint64:
        return _in_int64_order(g, _reduce(g, op, _in_int64_order(g, x), axes, keep_dims))
    if x.kind not in "iu" or x.dtype in (DType.int32, DType.int64):
        return _reduce(g, op, x, axes, keep_dims)
    return g.op("Clip", _reduce(g, op, g.int64(x), axes, keep_dims), *finite_range(x.dtype.numpy))


@rule("ArgMax", "ArgMin")
def _arg_extreme(g: Builder, x: Value, dimension: Value, *, node: Node) -> Value:
    """Both standards pick the first of equals, and TensorFlow never picks a NaN."""
    if x.kind == "f":
        worst = float(finite_range(x.dtype.numpy)[node.op == "ArgMin"])
        is_better = g.op("Less" if node.op == "ArgMin" else "Greater", x, worst)
        x = g.op("Where", is_better, x, worst)
    x = _in_int64_order(g, x) if x.dtype is DType.uint64 else x
    return g.op(node.op, x, axis=axis_of(x, dimension), keepdims=0)


@rule("Cumsum")
def _cumsum(g: Builder, x: Value, axis: Value, *, exclusive: bool, reverse: bool) -> Value:
    return g.op("CumSum", x, axis, exclusive=exclusive, reverse=reverse)


def _scan(
    combine: Callable[[Builder, Value, Value], Value], identity: float
) -> Callable[..., Value]:
    """ONNX has no such op. Each round joins every item with one twice as far back as before."""

    def scan(g: Builder, x: Value, axis: Value, *, exclusive: bool, reverse: bool) -> Value:
        along = _axes(g, x, axis)
        length = g.op("Gather", g.shape(x), along)

        def moved(items: Value, by: Value) -> Value:
            pads = g.op("Concat", *([[0], by] if reverse else [by, [0]]), axis=0)
            start = by if reverse else g.vector([0])
            padded, end = g.op("Pad", items, pads, identity, along), g.op("Add", start, length)
            return g.op("Slice", padded, start, end, along, shape=x.shape)

        def is_short(values: Sequence[Value]) -> Value:
            return g.op("Squeeze", g.op("Less", values[1], length), [0])

        def double(values: Sequence[Value]) -> list[Value]:
            return [combine(g, values[0], moved(*values)), g.op("Mul", values[1], 2)]

        items, one = g.cast(x, DType.int64 if x.kind in "iu" else DType.float64), g.vector([1])
        return flow.loop(g, [moved(items, one) if exclusive else items, one], is_short, double)[0]

    return scan


def _log_add_exp(g: Builder, x: Value, y: Value) -> Value:
    high = g.op("Max", x, y)
    gap = g.op("Where", g.op("Equal", x, y), 0, g.op("Sub", g.op("Min", x, y), high))
    return g.op("Add", high, softplus(g, gap))


rule("Cumprod")(_scan(lambda g, x, y: g.op("Mul", x, y), 1))
rule("CumulativeLogsumexp")(_scan(_log_add_exp, -np.inf))
