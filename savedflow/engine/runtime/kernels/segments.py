"""Reductions over the rows that share a segment id."""

from collections.abc import Callable
from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.elementwise import divide
from savedflow.engine.runtime.kernels.indexing import gather
from savedflow.engine.runtime.kernels.operands import (
    count,
    require_indices,
    require_min_rank,
    require_rank,
    require_shape,
)
from savedflow.engine.runtime.kernels.precision import finite_range, widen, widened
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array

_COMBINERS: dict[str, np.ufunc] = {
    "Sum": np.add,
    "Prod": np.multiply,
    "Max": np.maximum,
    "Min": np.minimum,
}


def _neutral(combine: np.ufunc, dtype: np.dtype[Any]) -> Any:
    if combine.identity is not None:
        return combine.identity
    lowest, highest = finite_range(dtype)
    return lowest if combine is np.maximum else highest


def _reduce_sorted(
    combine: np.ufunc, data: Array, ids: Array, num_segments: Array | None, empty: Any
) -> Array:
    """Segments that have no rows hold ``empty``."""
    require_min_rank(data, 1, "data")
    require_shape(ids, data.shape[:1], "segment_ids")
    if (ids[1:] < ids[:-1]).any():
        raise ValueError("segment ids are not increasing")
    if num_segments is None:
        length = int(ids.max(initial=-1)) + 1
    else:
        length = count(num_segments, "num_segments")
    require_indices(ids, length, "segment_ids")
    result = np.full((length, *data.shape[1:]), empty, data.dtype)
    if ids.size:
        starts = np.flatnonzero(np.diff(ids, prepend=-1))
        result[ids[starts]] = combine.reduceat(widen(data), starts, 0)
    return result


def _register(name: str, combine: np.ufunc) -> None:
    @kernel(f"Segment{name}")
    def up_to_last_id(data: Array, ids: Array) -> Array:
        return _reduce_sorted(combine, data, ids, None, combine.identity or 0)

    @kernel(f"Segment{name}V2")
    def counted(data: Array, ids: Array, num_segments: Array) -> Array:
        return _reduce_sorted(combine, data, ids, num_segments, _neutral(combine, data.dtype))

    @kernel(f"UnsortedSegment{name}")
    def unsorted(data: Array, ids: Array, num_segments: Array) -> Array:
        require_shape(ids, data.shape[: ids.ndim], "segment_ids")
        rows, ids = data.reshape(ids.size, *data.shape[ids.ndim :]), ids.ravel()
        order = np.argsort(ids, kind="stable")[np.count_nonzero(ids < 0) :]
        result = counted(rows[order], ids[order], num_segments.reshape(()))
        if combine.identity is None:  # the finite starting value wins over an infinity
            combine(result, np.array(_neutral(combine, data.dtype), data.dtype), out=result)
        return result


for _name, _combine in _COMBINERS.items():
    _register(_name, _combine)


def _row_counts(totals: Array, ids: Array) -> Array:
    """How many rows went into each total, as a divisor for it."""
    counts = np.maximum(np.bincount(ids, minlength=len(totals)), 1)
    return counts.astype(totals.dtype).reshape(len(totals), *[1] * (totals.ndim - 1))


@kernel("SegmentMean")
@widened
def _segment_mean(data: Array, ids: Array) -> Any:
    totals = _reduce_sorted(np.add, data, ids, None, 0)
    return divide(totals, _row_counts(totals, ids))


def _sparse_segment(divisor: Callable[[Array], Array] | None) -> Callable[..., Array]:
    def run(data: Array, indices: Array, ids: Array, num_segments: Array | None = None) -> Array:
        require_rank(indices, 1, "indices")
        totals = _reduce_sorted(np.add, widen(gather(data, indices)), ids, num_segments, 0)
        if divisor:
            totals /= divisor(_row_counts(totals, ids))
        return totals.astype(data.dtype, copy=False)

    return run


kernel("SparseSegmentSum", "SparseSegmentSumWithNumSegments")(_sparse_segment(None))
kernel("SparseSegmentMean", "SparseSegmentMeanWithNumSegments")(_sparse_segment(np.positive))
kernel("SparseSegmentSqrtN", "SparseSegmentSqrtNWithNumSegments")(_sparse_segment(np.sqrt))
