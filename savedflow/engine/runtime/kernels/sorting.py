"""Ranking, searching, finding distinct values and counting them."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from savedflow.engine.runtime.kernels.operands import (
    axis_of,
    count,
    require_indices,
    require_min_rank,
    require_rank,
    require_shape,
    vector,
)
from savedflow.engine.runtime.kernels.precision import widen
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType

_SHORT_ROW = 256  # up to this length, sorting a whole row is as quick as selecting from it


def _smallest(keys: Array, k: int) -> Array:
    """Where each row has its ``k`` smallest keys, in order; of equal keys the first wins."""
    if keys.shape[-1] > max(_SHORT_ROW, 4 * k) and k:
        within = keys <= np.partition(keys, k - 1)[..., k - 1 : k]
        if (within.sum(-1) == k).all():
            found = np.nonzero(within)[-1].reshape(*keys.shape[:-1], k)
            order = np.argsort(np.take_along_axis(keys, found, -1), kind="stable")
            return np.take_along_axis(found, order, -1)
    return np.argsort(keys, kind="stable")[..., :k]


@kernel("TopKV2")
def _top_k_v2(x: Array, k: Array, *, index_type: DType) -> tuple[Array, Array]:
    require_min_rank(x, 1, "input")
    wanted = count(k, "k")
    if wanted > x.shape[-1]:
        raise ValueError(f"k is {wanted}, but the input has only {x.shape[-1]} columns")
    indices = _smallest(~x if x.dtype.kind in "iu" else -widen(x), wanted)
    return np.take_along_axis(x, indices, -1), indices.astype(index_type.numpy)


@kernel("ApproxTopK")
def _approximate_top_k(
    x: Array, *, k: int, reduction_dimension: int, is_max_k: bool, aggregate_to_topk: bool
) -> tuple[Array, ...]:
    """Exact, as it is in TensorFlow anywhere but on a TPU."""
    if not aggregate_to_topk:
        raise ValueError('aggregate_to_topk=False needs runtime="tensorflow"')
    axis = axis_of(reduction_dimension, x.ndim)
    rows = np.moveaxis(x, axis, -1)
    _, indices = _top_k_v2(rows if is_max_k else -rows, np.array(k), index_type=DType.int32)
    indices = np.moveaxis(indices, -1, axis)
    return np.take_along_axis(x, indices, axis), indices


@kernel("InTopKV2")
def _in_top_k_v2(predictions: Array, targets: Array, k: Array) -> Any:
    require_rank(predictions, 2, "predictions")
    require_shape(targets, predictions.shape[:1], "targets")
    result = (targets >= 0) & (targets < predictions.shape[1]) & np.isfinite(predictions).all(1)
    rows = np.flatnonzero(result)
    better = predictions[rows] > predictions[rows, targets[rows], None]
    result[rows] = better.sum(1) < k.item()
    return result


@kernel("InTopK")
def _in_top_k(predictions: Array, targets: Array, *, k: int) -> Any:
    return _in_top_k_v2(predictions, targets, np.array(k))


@kernel("NthElement")
def _nth_element(x: Array, n: Array, *, reverse: bool) -> Array:
    require_min_rank(x, 1, "input")
    require_indices(n, x.shape[-1], "n")
    position = x.shape[-1] - 1 - count(n, "n") if reverse else count(n, "n")
    return np.partition(widen(x), position)[..., position].astype(x.dtype)


def _distinct(x: Array, axis: int) -> tuple[Array, Array]:
    """The distinct slices in order of appearance, and each slice's number among them."""
    if x.ndim == 1 and x.dtype.kind != "O":
        _, first, ranks = np.unique(widen(x), True, True, equal_nan=False)
        order = np.argsort(first)
        return x[first[order]], np.argsort(order)[ranks]
    slices = np.moveaxis(x, axis, 0)
    keys = x.tolist() if x.ndim == 1 else [tuple(item.ravel().tolist()) for item in slices]
    seen: dict[Any, int] = {}
    numbers = np.array([seen.setdefault(key, len(seen)) for key in keys], np.intp)
    return x.take(np.unique(numbers, return_index=True)[1], axis), numbers


@kernel("Unique", "UniqueV2")
def _unique(x: Array, axis: Array | None = None, *, out_idx: DType) -> tuple[Array, Array]:
    if axis is None or not vector(axis, "axis"):
        require_rank(x, 1, "x")
        axis = np.array(0)
    values, numbers = _distinct(x, axis_of(axis, x.ndim))
    return values, numbers.astype(out_idx.numpy)


@kernel("UniqueWithCounts", "UniqueWithCountsV2")
def _unique_with_counts(
    x: Array, axis: Array | None = None, *, out_idx: DType
) -> tuple[Array, Array, Array]:
    values, numbers = _unique(x, axis, out_idx=out_idx)
    return values, numbers, np.bincount(numbers).astype(out_idx.numpy)


@kernel("ListDiff")
def _list_diff(x: Array, y: Array, *, out_idx: DType) -> tuple[Array, Array]:
    unwanted = set(vector(y, "y"))
    kept = [position for position, value in enumerate(vector(x, "x")) if value not in unwanted]
    indices = np.array(kept, out_idx.numpy)
    return x[indices], indices


def _search(boundaries: Array, values: Array, side: Literal["left", "right"]) -> Array:
    found = np.searchsorted(widen(boundaries), widen(values), side)
    # No boundary compares as less than NaN, so a search from the left stops at once.
    return np.where(values == values, found, 0) if side == "left" else np.asarray(found)


def _bound(side: Literal["left", "right"]) -> Callable[..., Array]:
    def run(sorted_inputs: Array, values: Array, *, out_type: DType) -> Array:
        require_rank(sorted_inputs, 2, "sorted_inputs")
        require_rank(values, 2, "values")
        require_shape(values, (len(sorted_inputs), values.shape[1]), "values")
        result = np.empty(values.shape, out_type.numpy)
        for row, boundaries in enumerate(sorted_inputs):
            result[row] = _search(boundaries, values[row], side)
        return result

    return run


kernel("LowerBound")(_bound("left"))
kernel("UpperBound")(_bound("right"))


@kernel("Bucketize", per_node=True)
def _bucketize(*, boundaries: tuple[float, ...]) -> Callable[[Array], Array]:
    edges = np.array(boundaries, np.float32)

    def run(x: Array) -> Array:
        if (edges[1:] < edges[:-1]).any():
            raise ValueError("boundaries are not sorted")
        # C++ compares an integer with a float32 boundary as a float32.
        values = x if x.dtype == np.float64 else x.astype(np.float32, copy=False)
        return _search(edges, values, "right").astype(np.int32)

    return run


@kernel("BoostedTreesBucketize")
def _boosted_trees_bucketize(features: list[Array], boundaries: list[Array]) -> list[Array]:
    """The first boundary that is not below each value, or failing that the last boundary."""
    buckets = []
    for values, edges in zip(features, boundaries, strict=True):
        require_min_rank(values, 1, "float_values")
        require_rank(edges, 1, "bucket_boundaries")
        buckets.append(_search(edges[:-1], values.reshape(len(values)), "left").astype(np.int32))
    return buckets


def bin_counts(
    values: Array, rows: Array | int, shape: tuple[int, ...], weights: Array, binary: bool
) -> Array:
    """Counts of ``shape``, whose last axis is the bins; values beyond the last bin are dropped."""
    if values.size and values.min() < 0:
        raise ValueError("values to count must not be negative")
    if weights.size:
        require_shape(weights, values.shape, "weights")
    kept = values < shape[-1]
    cells = (rows * shape[-1] + values.astype(np.intp))[kept]
    counts = np.zeros(shape, weights.dtype)
    if binary:
        counts.ravel()[cells] = 1
    else:
        np.add.at(counts.ravel(), cells, weights[kept] if weights.size else weights.dtype.type(1))
    return counts


@kernel("Bincount")
def _bincount(values: Array, size: Array, weights: Array) -> Array:
    return bin_counts(values.ravel(), 0, (count(size, "size"),), weights.ravel(), False)


@kernel("DenseBincount")
def _dense_bincount(values: Array, size: Array, weights: Array, *, binary_output: bool) -> Array:
    if values.ndim > 2:
        raise ValueError(f"input must have rank 2 or less, but has shape {list(values.shape)}")
    rows = np.arange(len(values))[:, None] if values.ndim == 2 else 0
    shape = (*values.shape[:-1], count(size, "size"))
    return bin_counts(values, rows, shape, weights, binary_output)


@kernel("HistogramFixedWidth")
def _histogram(values: Array, value_range: Array, nbins: Array, *, dtype: DType) -> Array:
    require_shape(value_range, (2,), "value_range")
    (low, high), bins = value_range, count(nbins, "nbins")
    if not (low < high and bins):
        raise ValueError(f"cannot divide the range from {low} to {high} into {bins} bins")
    if np.isnan(values).any():
        raise ValueError("values must not be NaN")
    step = float(high) / bins - float(low) / bins
    positions = (np.maximum(values.ravel(), low).astype(np.float64) - float(low)) / step
    numbers = np.minimum(positions, bins - 1).astype(np.intp)
    return np.bincount(numbers, minlength=bins).astype(dtype.numpy)
