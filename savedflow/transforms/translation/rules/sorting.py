"""Ranking, searching, finding distinct values and counting them."""

from collections.abc import Callable, Sequence

import numpy as np

from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.builder import Builder, Size
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.rules.indexing import places_of, scatter_rows
from savedflow.transforms.translation.rules.slicing import sliced
from savedflow.transforms.translation.sizes import (
    arange,
    axis_of,
    calc,
    dims,
    known,
    number,
    product,
    unwrapped,
    with_rank,
)
from savedflow.transforms.translation.values import UntranslatableError, Value

_NAN = "If the input has NaN, the result can differ."
_RANKING = f"{_NAN} An empty batch crashes onnxruntime 1.22, but not 1.32."
_LONGEST = 2**31 - 1  # TensorFlow searches no longer row


def ranked(g: Builder, x: Value, k: Size, *, largest: bool, axis: int = -1) -> list[Value]:
    """The first ``k`` values in order, and their places. In both standards, ties keep theirs."""
    if k == 0:
        none = sliced(g, x, {axis: (0, 0, 1)})
        return [none, g.full(g.shape(none), 0, DType.int64)]
    results = g.ops("TopK", 2, x, g.vector([k]), axis=axis, largest=int(largest))
    if x.shape:
        along = axis % x.rank
        for result in results:
            result.shape = (*x.shape[:along], *known([k]), *x.shape[along + 1 :])
    return results


@rule("TopKV2", differs=f"The result is sorted even if it need not be. {_RANKING}")
def _top_k(g: Builder, x: Value, k: Value) -> list[Value]:
    return ranked(g, x, number(g, k), largest=True)


@rule("ApproxTopK", differs=_RANKING)
def _approximate_top_k(
    g: Builder,
    x: Value,
    *,
    k: int,
    reduction_dimension: int,
    is_max_k: bool,
    aggregate_to_topk: bool,
) -> list[Value]:
    if not aggregate_to_topk:
        raise UntranslatableError("it does not aggregate its results")
    return ranked(g, x, k, largest=is_max_k, axis=reduction_dimension)


@rule("NthElement", differs=_RANKING)
def _nth_element(g: Builder, x: Value, n: Value, *, reverse: bool) -> Value:
    values, _ = ranked(g, x, calc(g, "Add", number(g, n), 1), largest=reverse)
    return g.op("Gather", values, -1, axis=-1)


def _count(g: Builder, mask: Value) -> Value:
    """How many items of each row are true."""
    return g.op("ReduceSum", g.int64(mask), [1], keepdims=0)


@rule("InTopKV2")
def _in_top_k_v2(g: Builder, predictions: Value, targets: Value, k: Value) -> Value:
    """Ties count as inside. A target out of range, or a row that is not finite, does not."""
    is_target = g.op(
        "Equal", g.op("Unsqueeze", g.int64(targets), [1]), arange(g, g.size(predictions, 1))
    )
    own = g.op("ReduceSum", g.op("Where", is_target, predictions, 0), [1])
    is_close = g.op("Less", _count(g, g.op("Greater", predictions, own)), number(g, k))
    unusable = _count(g, g.op("Or", g.op("IsNaN", predictions), g.op("IsInf", predictions)))
    return g.op("And", is_close, g.op("Greater", _count(g, is_target), unusable))


@rule("InTopK")
def _in_top_k(g: Builder, predictions: Value, targets: Value, *, k: int) -> Value:
    return _in_top_k_v2(g, predictions, targets, g.constant(k))


@rule("UniqueWithCounts", "UniqueWithCountsV2", differs=_NAN)
def _unique_with_counts(g: Builder, x: Value, axis: Value | None = None) -> list[Value]:
    is_flat = axis is None or not axis.size(0) or x.rank == 1
    x, along = (x, axis_of(x, axis)) if axis and not is_flat else (with_rank(g, x, 1), 0)
    _, first, *rest = g.ops("Unique", 4, x, sorted=0, **{} if is_flat else {"axis": along})
    first.shape, rest[0].shape, rest[1].shape = (None,), (x.dims[along],), (None,)
    return [g.op("Gather", x, first, axis=along), *rest]


@rule("Unique", "UniqueV2", differs=_NAN)
def _unique(g: Builder, x: Value, axis: Value | None = None) -> list[Value]:
    return _unique_with_counts(g, x, axis)[:2]


@rule("ListDiff")
def _list_diff(g: Builder, x: Value, y: Value) -> tuple[Value, Value]:
    matches = _count(g, g.op("Equal", g.op("Unsqueeze", x, [1]), y))
    kept = places_of(g, g.op("Equal", matches, 0))
    return g.op("Gather", x, kept), kept


def search(g: Builder, boundaries: Value, values: Value, *, right: bool) -> Value:
    """A binary search, with a step for each bit of the answer.

    ``boundaries`` is one vector for all values, or has a row for each row of values.
    """
    size, found = g.size(boundaries, -1), g.full(g.shape(values), 0, DType.int64)
    front = g.full([*dims(g, boundaries)[:-1], 1], 0, boundaries.dtype)
    padded = g.op("Concat", front, boundaries, axis=-1)
    for bit in reversed(range((size if isinstance(size, int) else _LONGEST).bit_length())):
        tried = g.op("Min", g.op("Add", found, 2**bit), size)
        edge = g.op("Gather" if padded.rank == 1 else "GatherElements", padded, tried, axis=-1)
        if right:
            found = g.op("Where", g.op("Less", values, edge), found, tried)
        else:
            found = g.op("Where", g.op("Less", edge, values), tried, found)
    return found


def _bound(*, right: bool) -> Callable[..., Value]:
    def bound(g: Builder, boundaries: Value, values: Value) -> Value:
        return search(g, with_rank(g, boundaries, 2), with_rank(g, values, 2), right=right)

    return bound


rule("LowerBound")(_bound(right=False))
rule("UpperBound")(_bound(right=True))


@rule("Bucketize")
def _bucketize(g: Builder, x: Value, *, boundaries: Sequence[float]) -> Value:
    """TensorFlow compares an integer with a float32 boundary as a float32."""
    x = x if x.dtype is DType.float64 else g.cast(x, DType.float32)
    return search(g, g.constant(np.array(boundaries, np.float32), x.dtype), x, right=True)


@rule("BoostedTreesBucketize")
def _boosted_trees_bucketize(
    g: Builder, features: list[Value], boundaries: list[Value]
) -> list[Value]:
    return [
        search(g, g.op("Slice", edges, [0], [-1]), g.reshape(values, [-1]), right=False)
        for values, edges in zip(features, boundaries, strict=True)
    ]


def bin_counts(
    g: Builder, values: Value, rows: Size, shape: list[Size], weights: Value, *, binary: bool
) -> Value:
    """Counts of ``shape``, whose last axis is the bins. A spare bin takes the values beyond."""
    *outer, bins = shape
    wide = calc(g, "Add", bins, 1)
    cells = g.op("Add", g.op("Mul", rows, wide), g.op("Min", g.int64(values), bins))
    cells = unwrapped(g, g.op("Where", g.op("Less", values, 0), -1, cells))
    cells, blank = g.reshape(cells, [-1]), g.full([product(g, [*outer, wide])], 0, weights.dtype)
    amounts = g.full(g.shape(cells), 1, weights.dtype)
    if not binary and 0 not in (weights.shape or ()):  # empty weights stand for ones
        amounts = g.op("Concat", g.reshape(weights, [-1]), amounts, axis=0)
        amounts = g.op("Slice", amounts, [0], g.shape(cells))
    counts = scatter_rows(g, blank, cells, amounts, "none" if binary else "add")
    return g.op("Slice", g.reshape(counts, [*outer, wide]), [0], [-1], [-1], shape=known(shape))


@rule("Bincount")
def _bincount(g: Builder, values: Value, size: Value, weights: Value) -> Value:
    return bin_counts(g, values, 0, [number(g, size)], weights, binary=False)


@rule("DenseBincount")
def _dense_bincount(
    g: Builder, values: Value, size: Value, weights: Value, *, binary_output: bool
) -> Value:
    outer = dims(g, values)[:-1]
    rows = arange(g, outer[0], 1) if outer else 0
    return bin_counts(g, values, rows, [*outer, number(g, size)], weights, binary=binary_output)
