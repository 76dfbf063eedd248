"""Between arrays and Python lists, for kernels that work one string or one row at a time."""

import itertools
from collections.abc import Callable, Iterable, Sequence, Sized
from typing import Any

import numpy as np
import numpy.typing as npt

from savedflow.engine.runtime.kernels.operands import require_indices
from savedflow.serializer.dtypes import Array


def each(function: Callable[[Any], Any], x: Array, dtype: npt.DTypeLike = object) -> Array:
    """``function`` of every element of ``x``. Bytes never pass through NumPy's ``S`` type."""
    return np.fromiter(map(function, x.ravel().tolist()), dtype, x.size).reshape(x.shape)


def flatten(rows: Iterable[Iterable[Any]], dtype: npt.DTypeLike = object) -> Array:
    return np.fromiter(itertools.chain.from_iterable(rows), dtype)


def splits_from_lengths(lengths: npt.ArrayLike, dtype: npt.DTypeLike = np.int64) -> Array:
    return np.cumsum(np.insert(np.asarray(lengths, dtype), 0, 0), dtype=dtype)


def row_splits(rows: Iterable[Sized], dtype: npt.DTypeLike = np.int64) -> Array:
    return splits_from_lengths([len(row) for row in rows], dtype)


def check_splits(splits: Array, total: int) -> None:
    if splits.ndim != 1 or not splits.size or splits[0] or splits[-1] != total:
        raise ValueError(f"row splits must be a vector that runs from 0 to {total}, not {splits}")
    if (splits[1:] < splits[:-1]).any():
        raise ValueError(f"row splits must not decrease, but are {splits}")


def split_rows(values: Array, splits: Array) -> list[list[Any]]:
    check_splits(splits, len(values))
    items = values.tolist()
    return [items[start:stop] for start, stop in itertools.pairwise(splits.tolist())]


def coordinates(splits: Array) -> tuple[Array, Array]:
    """The row and the column of every value that ``splits`` divides."""
    rows = np.repeat(np.arange(len(splits) - 1), np.diff(splits))
    return rows, np.arange(len(rows)) - splits[rows]


def sparse_rows(
    rows: Sequence[Sequence[Any]], dtype: npt.DTypeLike = object
) -> tuple[Array, Array, Array]:
    """The indices, values and shape of the sparse matrix whose rows start with ``rows``."""
    shape = np.array([len(rows), max(map(len, rows), default=0)], np.int64)
    return np.stack(coordinates(row_splits(rows)), 1), flatten(rows, dtype), shape


def splits_from_rows(rows: Array, count: int) -> Array:
    """The row splits of values whose row numbers are ``rows``, among ``count`` rows."""
    require_indices(rows, count, "row numbers")
    return splits_from_lengths(np.bincount(rows, minlength=count))
