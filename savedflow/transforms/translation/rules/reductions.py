"""Reductions and scans along axes."""

from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.values import Value


def _axes(g: Builder, x: Value, axes: Value) -> Value:
    """As a vector with no negative item, which onnxruntime overlooks if ``x`` is empty."""
    if axes.constant is not None and (x.shape or (axes.constant >= 0).all()):
        return g.vector([a + x.rank if a < 0 else a for a in axes.constant.ravel().tolist()])
    rank = g.op("Max", g.op("Size", g.shape(x)), 1)
    return g.op("Mod", g.reshape(g.int64(axes), [-1]), rank)


@rule("Sum")
def _sum(g: Builder, x: Value, axes: Value, *, keep_dims: bool) -> Value:
    over = _axes(g, x, axes)
    x = g.int64(x) if x.dtype.name == "int32" else g.widen(x)
    return g.op("ReduceSum", x, over, keepdims=keep_dims, noop_with_empty_axes=1)


@rule("Mean")
def _mean(g: Builder, x: Value, axes: Value, *, keep_dims: bool) -> Value:
    x = g.int64(x) if x.kind == "i" or x.dtype.name in ("uint8", "uint16", "uint32") else g.widen(x)
    count = g.op("ReduceProd", g.op("Gather", g.shape(x), _axes(g, x, axes)), keepdims=0)
    count = count if x.kind == "f" else g.op("Max", count, 1)
    return g.op("Div", _sum(g, x, axes, keep_dims=keep_dims), g.cast(count, x.dtype))
