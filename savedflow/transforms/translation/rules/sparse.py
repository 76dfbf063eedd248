"""Sparse tensors, each of which is given as indices, values and a dense shape."""

import numpy as np

from savedflow.transforms.translation.builder import Builder, Size
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.rules.indexing import places_of, row_numbers, scatter_rows
from savedflow.transforms.translation.rules.segments import row_counts
from savedflow.transforms.translation.rules.sorting import bin_counts, ranked
from savedflow.transforms.translation.sizes import (
    arange,
    calc,
    items,
    number,
    product,
    spread,
    strides,
    unwrapped,
    with_rank,
)
from savedflow.transforms.translation.values import Value

_Sparse = tuple[Value, Value, Value]


def _sizes(g: Builder, indices: Value, shape: Value) -> list[Size]:
    """Either input can tell the rank."""
    if shape.sizes() is None:
        shape = g.reshape(shape, [indices.size(1)])
    return items(g, shape)


def _column(g: Builder, indices: Value, axis: int) -> Value:
    return g.op("Gather", with_rank(g, indices, 2), axis, axis=1)


def _order(g: Builder, keys: Value) -> Value:
    """The stable order that sorts a vector."""
    return ranked(g, keys, g.size(keys, 0), largest=False)[1]


def _written(
    g: Builder, dense: Value, indices: Value, values: Value, sizes: list[Size], reduction: str
) -> Value:
    places, flat = row_numbers(g, indices, sizes), g.reshape(dense, [product(g, sizes)])
    updates = spread(g, values, g.shape(places))
    return g.reshape(scatter_rows(g, flat, places, updates, reduction), sizes)


@rule("SparseToDense")
def _to_dense(g: Builder, indices: Value, shape: Value, values: Value, default: Value) -> Value:
    indices = indices if indices.rank == 2 else g.reshape(indices, [-1, 1])
    sizes = _sizes(g, indices, shape)
    return _written(g, spread(g, default, sizes), indices, values, sizes, "none")


@rule("SparseTensorDenseAdd")
def _add_to_dense(g: Builder, indices: Value, values: Value, shape: Value, dense: Value) -> Value:
    return _written(g, dense, indices, values, _sizes(g, indices, shape), "add")


@rule("SparseReduceSum")
def _sum(
    g: Builder, indices: Value, values: Value, shape: Value, axes: Value, *, keep_dims: bool
) -> Value:
    sizes = _sizes(g, indices, shape)
    summed = np.ravel(axes.fixed("axis")) % max(len(sizes), 1)
    kept = [axis for axis in range(len(sizes)) if axis not in summed]
    left = [sizes[axis] for axis in kept]
    places = g.op("Gather", indices, g.vector(kept), axis=1)
    totals = _written(g, g.full(left, 0, values.dtype), places, values, left, "add")
    return g.reshape(
        totals, [n if a in kept else 1 for a, n in enumerate(sizes)] if keep_dims else left
    )


@rule("SparseTensorDenseMatMul")
def _matmul(
    g: Builder,
    indices: Value,
    values: Value,
    shape: Value,
    b: Value,
    *,
    adjoint_a: bool,
    adjoint_b: bool,
) -> Value:
    b = g.transpose(b, [1, 0]) if adjoint_b else with_rank(g, b, 2)
    rows, inner = (unwrapped(g, _column(g, indices, axis ^ adjoint_a)) for axis in (0, 1))
    terms = g.op("Mul", g.widen(g.op("Gather", b, inner)), g.op("Unsqueeze", g.widen(values), [1]))
    count = items(g, g.reshape(shape, [2]))[adjoint_a]
    return scatter_rows(g, g.full([count, g.size(b, 1)], 0, terms.dtype), rows, terms, "add")


@rule("SparseReorder", differs="The dense shape must have fewer than 2⁶³ items.")
def _reorder(g: Builder, indices: Value, values: Value, shape: Value) -> tuple[Value, Value]:
    order = _order(g, row_numbers(g, indices, _sizes(g, indices, shape)))
    return g.op("Gather", indices, order), g.op("Gather", values, order)


@rule("SparseReshape")
def _reshape(g: Builder, indices: Value, shape: Value, new_shape: Value) -> tuple[Value, Value]:
    old, wanted = _sizes(g, indices, shape), items(g, new_shape)
    rest = g.op("Div", product(g, old), g.op("Max", g.op("Abs", product(g, wanted)), 1))
    new = [
        n if isinstance(n, int) and n >= 0 else g.op("Where", g.op("Less", n, 0), rest, n)
        for n in wanted
    ]
    flat = g.op("ReduceSum", g.op("Mul", with_rank(g, indices, 2), strides(g, old)), [1])
    steps, limits = (g.op("Max", vector, 1) for vector in (strides(g, new), g.vector(new)))
    moved = g.op("Mod", g.op("Div", flat, steps), limits, shape=(indices.dims[0], len(new)))
    return moved, g.vector(new)


@rule("SparseFillEmptyRows")
def _fill_empty_rows(
    g: Builder, indices: Value, values: Value, shape: Value, default: Value
) -> tuple[Value, ...]:
    count, *others = _sizes(g, indices, shape)
    is_empty = g.op("Equal", row_counts(g, unwrapped(g, _column(g, indices, 0)), count), 0)
    rows = places_of(g, is_empty)
    added = g.op("Mul", g.op("Unsqueeze", rows, [1]), [1] + [0] * len(others))
    merged = g.op("Concat", with_rank(g, indices, 2), added, axis=0)
    filled = g.op("Concat", with_rank(g, values, 1), spread(g, default, g.shape(rows)), axis=0)
    order = _order(g, _column(g, merged, 0))
    back = g.op("ScatterElements", order, order, arange(g, g.size(order, 0)))
    back = g.op("Slice", back, [0], g.shape(values))
    return g.op("Gather", merged, order), g.op("Gather", filled, order), is_empty, back


@rule("RaggedFillEmptyRows")
def _fill_empty_ragged_rows(
    g: Builder, rows: Value, values: Value, nrows: Value, default: Value
) -> tuple[Value, ...]:
    column = g.op("Unsqueeze", rows, [1])
    indices, *rest = _fill_empty_rows(g, column, values, g.vector([nrows]), default)
    return _column(g, indices, 0), *rest


@rule("SparseSlice")
def _slice(
    g: Builder, indices: Value, values: Value, shape: Value, start: Value, size: Value
) -> _Sparse:
    moved = g.op("Sub", with_rank(g, indices, 2), start)
    outside = g.op("Or", g.op("Less", moved, 0), g.op("GreaterOrEqual", moved, size))
    kept = places_of(g, g.op("Equal", g.op("ReduceSum", g.int64(outside), [1], keepdims=0), 0))
    left = g.op("Min", g.op("Max", g.op("Sub", shape, start), 0), size)
    return g.op("Gather", moved, kept), g.op("Gather", values, kept), left


@rule("SparseConcat")
def _concat(
    g: Builder, indices: list[Value], values: list[Value], shapes: list[Value], *, concat_dim: int
) -> _Sparse:
    sizes = _sizes(g, indices[0], shapes[0])
    along, moved = concat_dim % len(sizes), []
    sizes[along] = 0
    for part, shape in zip(indices, shapes, strict=True):
        offset = g.vector([size if axis == along else 0 for axis, size in enumerate(sizes)])
        moved.append(g.op("Add", part, offset))
        sizes[along] = calc(g, "Add", sizes[along], _sizes(g, part, shape)[along])
    joined = g.op("Concat", *moved, axis=0), g.op("Concat", *values, axis=0)
    return *_reorder(g, *joined, g.vector(sizes)), g.vector(sizes)


@rule("SparseBincount")
def _bincount(
    g: Builder,
    indices: Value,
    values: Value,
    shape: Value,
    size: Value,
    weights: Value,
    *,
    binary_output: bool,
) -> Value:
    outer = _sizes(g, indices, shape)[:-1][:1]
    rows = _column(g, indices, 0) if outer else 0
    return bin_counts(g, values, rows, [*outer, number(g, size)], weights, binary=binary_output)
