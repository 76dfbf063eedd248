"""Gathering and scattering. An index out of range is an error, even if it is negative."""

from collections.abc import Callable

from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.builder import Builder, Size
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.sizes import (
    END,
    axis_of,
    dims,
    items,
    product,
    spread,
    unwrapped,
    zero,
)
from savedflow.transforms.translation.values import Value


@rule("GatherV2", differs="An index out of range is an error even if the result is empty.")
def _gather(g: Builder, params: Value, indices: Value, axis: Value, *, batch_dims: int) -> Value:
    along, indices = axis_of(params, axis), unwrapped(g, indices)
    batch = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    if not batch:
        return g.op("Gather", params, indices, axis=along)
    outer, picks = dims(g, params), dims(g, indices)[batch:]
    rows, between = product(g, outer[:batch]), product(g, outer[batch:along])
    count, inner = product(g, picks), product(g, outer[along + 1 :])
    places = spread(g, g.reshape(indices, [rows, 1, count, 1]), [rows, between, count, inner])
    grouped = g.reshape(params, [rows, between, outer[along], inner])
    picked = g.op("GatherElements", grouped, places, axis=2)
    return g.reshape(picked, [*outer[:along], *picks, *outer[along + 1 :]])


@rule("Gather")
def _gather_rows(g: Builder, params: Value, indices: Value) -> Value:
    return g.op("Gather", params, unwrapped(g, indices))


def row_numbers(g: Builder, indices: Value, sizes: list[Size], outside: Size = END) -> Value:
    """The row-major place among ``sizes`` of each coordinate on the last axis of ``indices``."""
    indices, places = g.int64(indices), g.full(dims(g, indices)[:-1], 0, DType.int64)
    inside = g.constant(True)
    for axis, size in enumerate(sizes):
        index = g.op("Gather", indices, axis, axis=-1)
        fits = g.op("And", g.op("GreaterOrEqual", index, 0), g.op("Less", index, size))
        places, inside = g.op("Add", g.op("Mul", places, size), index), g.op("And", inside, fits)
    return g.op("Where", inside, places, outside)


def _as_rows(g: Builder, x: Value, indices: Value, policy: bytes) -> tuple[Value, Value]:
    """The slices that ``indices`` can address, and which it does. Ignored ones get a spare row."""
    sizes, depth = dims(g, x), indices.size(-1)
    count = product(g, sizes[:depth])
    rows = g.reshape(x, [count, *sizes[depth:]])
    if policy != b"IGNORE":
        return rows, row_numbers(g, indices, sizes[:depth])
    spare = spread(g, zero(g, x.dtype), [1, *sizes[depth:]])
    return g.op("Concat", rows, spare, axis=0), row_numbers(g, indices, sizes[:depth], count)


@rule("GatherNd")
def _gather_nd(g: Builder, params: Value, indices: Value, *, bad_indices_policy: bytes) -> Value:
    return g.op("Gather", *_as_rows(g, params, indices, bad_indices_policy))


def scatter_rows(g: Builder, x: Value, rows: Value, updates: Value, reduction: str) -> Value:
    """``x`` with ``updates`` combined into its ``rows``, which may have any shape.

    ``ScatterND`` is avoided: onnxruntime's threads can lose an update to a row that repeats.
    """
    dtype, inner = x.dtype, dims(g, x)[1:]
    if reduction != "none" and x.kind == "f" and dtype is not DType.float64:
        x, updates = g.cast(x, DType.float32), g.cast(updates, DType.float32)
    shape = [product(g, dims(g, rows)), *inner]
    places = spread(g, g.reshape(rows, [shape[0], *[1] * len(inner)]), shape)
    updates = g.reshape(updates, shape)
    result = g.op("ScatterElements", x, places, updates, reduction=reduction)
    if reduction in ("max", "min") and x.kind == "f":  # onnxruntime passes over a NaN
        old, new = (g.op("Where", g.op("IsNaN", v), v, 0) for v in (x, updates))
        spoilt = g.op("ScatterElements", old, places, new, reduction="add")
        result = g.op("Where", g.op("IsNaN", spoilt), spoilt, result)
    return g.cast(result, dtype)


def _tensor_scatter(reduction: str, *, negated: bool = False) -> Callable[..., Value]:
    def scatter(
        g: Builder, x: Value, indices: Value, updates: Value, *, bad_indices_policy: bytes
    ) -> Value:
        if 0 in indices.dims and 0 in updates.dims:
            return x
        updates = g.op("Sub", 0, updates) if negated else updates
        rows = scatter_rows(g, *_as_rows(g, x, indices, bad_indices_policy), updates, reduction)
        if bad_indices_policy == b"IGNORE":
            rows = g.op("Slice", rows, [0], [-1])
        return g.reshape(rows, g.shape(x))

    return scatter


_scatter_add = rule("TensorScatterAdd", "ScatterNdNonAliasingAdd")(_tensor_scatter("add"))
rule("TensorScatterUpdate")(_tensor_scatter("none"))
rule("TensorScatterSub")(_tensor_scatter("add", negated=True))
rule("TensorScatterMax")(_tensor_scatter("max"))
rule("TensorScatterMin")(_tensor_scatter("min"))


@rule("ScatterNd")
def _scatter_nd(
    g: Builder, indices: Value, updates: Value, shape: Value, *, bad_indices_policy: bytes
) -> Value:
    blank = spread(g, zero(g, updates.dtype), items(g, shape))
    return _scatter_add(g, blank, indices, updates, bad_indices_policy=bad_indices_policy)


def flat_rows(g: Builder, data: Value, ids: Value) -> tuple[Value, Value]:
    """``data`` with one row for each of ``ids``, and those as an int64 vector."""
    if ids.rank == 1:
        return data, g.int64(ids)
    count = product(g, dims(g, ids))
    return g.reshape(data, [count, *dims(g, data)[ids.rank :]]), g.reshape(g.int64(ids), [count])


def places_of(g: Builder, mask: Value) -> Value:
    """Where a vector is true."""
    return g.op("Squeeze", g.op("NonZero", mask), [0], shape=(None,))


def rows_needed(g: Builder, ids: Value) -> Value:
    """One more than the largest of a vector, or 0."""
    return g.op("Add", g.op("ReduceMax", g.op("Concat", ids, [-1], axis=0), keepdims=0), 1)


@rule("DynamicPartition")
def _partition(g: Builder, data: Value, partitions: Value, *, num_partitions: int) -> list[Value]:
    rows, ids = flat_rows(g, data, partitions)
    ids = g.op("Gather", g.constant(range(num_partitions)), unwrapped(g, ids))  # checks the range
    return [
        g.op("Gather", rows, places_of(g, g.op("Equal", ids, n))) for n in range(num_partitions)
    ]


@rule("DynamicStitch", "ParallelDynamicStitch")
def _stitch(g: Builder, indices: list[Value], data: list[Value]) -> Value:
    parts = [flat_rows(g, *pair) for pair in zip(data, indices, strict=True)]
    rows, ids = (g.op("Concat", *column, axis=0) for column in zip(*parts, strict=True))
    blank = spread(g, zero(g, rows.dtype), [rows_needed(g, ids), *dims(g, rows)[1:]])
    return scatter_rows(g, blank, unwrapped(g, ids), rows, "none")


@rule("Where")
def _where(g: Builder, condition: Value) -> Value:
    mask = g.cast(condition, DType.bool)
    if condition.shape == ():
        return g.full([g.int64(mask), 0], 0, DType.int64)
    rank = None if condition.shape is None else condition.rank
    return g.op("Transpose", g.op("NonZero", mask), perm=[1, 0], shape=(None, rank))
