"""Counts of integers in each row, as a sparse tensor: what ``tf.sparse.bincount`` runs."""

from collections.abc import Callable

import numpy as np

from savedflow.engine.runtime.kernels.operands import require_shape
from savedflow.engine.runtime.kernels.rows import check_splits, coordinates
from savedflow.engine.runtime.kernels.sparse import (
    Sparse,
    check_bounded,
)
from savedflow.engine.runtime.kernels.sparse_math import combine_groups, groups
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array

_Rows = tuple[Array, Array, list[int]]  # values, the row of each, and the shape of the batch


def _dense_rows(values: Array) -> _Rows:
    if values.ndim not in (1, 2):
        raise ValueError(f"the input must have rank 1 or 2, but has shape {list(values.shape)}")
    return values, np.indices(values.shape)[0] * (values.ndim - 1), list(values.shape[:-1])


def _sparse_rows(indices: Array, values: Array, shape: Array) -> _Rows:
    check_bounded(indices, values, shape)
    batched = len(shape) > 1
    return values, indices[:, 0] * batched, shape[:1].tolist() if batched else []


def _ragged_rows(splits: Array, values: Array) -> _Rows:
    check_splits(splits, len(values))
    return values, coordinates(splits)[0], [len(splits) - 1]


def _counter(as_rows: Callable[..., _Rows]) -> Callable[..., Sparse]:
    def count(*inputs: Array, minlength: int, maxlength: int, binary_output: bool) -> Sparse:
        (values, rows, batch), weights = as_rows(*inputs[:-1]), inputs[-1]
        if weights.size:
            require_shape(weights, values.shape, "weights")
        if values.size and values.min() < 0:
            raise ValueError("values to count must not be negative")
        kept = (values < maxlength) | (maxlength < 0)
        places, numbers = groups(np.stack([rows[kept], values[kept]], 1).astype(np.int64))
        if binary_output:
            counts = np.ones(len(places), weights.dtype)
        else:
            each = weights[kept] if weights.size else np.ones(len(numbers), weights.dtype)
            counts = combine_groups(np.add, each, numbers, len(places))
        bins = max(places[:, 1].max(initial=0) + 1, minlength) if maxlength < 0 else maxlength
        return places[:, 1 - len(batch) :], counts, np.array([*batch, bins], np.int64)

    return count


kernel("DenseCountSparseOutput")(_counter(_dense_rows))
kernel("SparseCountSparseOutput")(_counter(_sparse_rows))
kernel("RaggedCountSparseOutput")(_counter(_ragged_rows))
