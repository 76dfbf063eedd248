"""Sorting, searching and sets."""

from typing import Any

import numpy as np

from savedflow.engine.tracing.engine import Traced, lowers, op, ops, promote, tensor
from savedflow.engine.tracing.rules.primitives import (
    compute,
    constant_of,
    is_float,
    positions,
    widened,
)
from savedflow.serializer.dtypes import DType

# NumPy does not export the named tuples that it returns.
_UniqueAll, _UniqueCounts, _UniqueInverse = (
    type(function([0])) for function in (np.unique_all, np.unique_counts, np.unique_inverse)
)


def _ascending(x: Any) -> Any:
    """The stable order along the last axis. TensorFlow can only rank from the largest down."""
    if x.dtype.kind in "cO":
        raise TypeError(f"{x.spec.type} values cannot be sorted in a trace")
    keys = -widened(x) if is_float(x) else ~tensor(x, np.int32 if x.dtype == bool else None)
    ranked = ops("TopKV2", keys, tensor(x.shape[-1], np.int32), shapes=[x.dims] * 2)
    return tensor(ranked[1], np.int64)


@lowers(np.argsort)
def _argsort(a: Traced, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    if axis is None:
        a, axis = a.ravel(), 0
    a = np.swapaxes(a, axis, -1)
    if not is_float(a):
        return np.swapaxes(_ascending(a), axis, -1)
    missing = np.isnan(a)
    order = _ascending(np.where(missing, np.inf, a))
    nan_last = _ascending(np.take_along_axis(missing, order, -1))
    return np.swapaxes(np.take_along_axis(order, nan_last, -1), axis, -1)


@lowers(np.sort)
def _sort(a: Traced, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return np.take_along_axis(a, _argsort(a, axis), axis)


@lowers(np.searchsorted)
def _searchsorted(a: Traced, v: Traced, side: str = "left", sorter: Any = None) -> Any:
    if side not in ("left", "right") or a.ndim != 1:
        raise ValueError("the array must have one axis, and side must be 'left' or 'right'")
    a, v = promote(a if sorter is None else a[sorter], v)
    numbers, values = a[~np.isnan(a)] if is_float(a) else a, v.ravel()[None]
    name = "LowerBound" if side == "left" else "UpperBound"
    found = compute(name, [numbers[None], values], shape=values.dims, out_type=DType.int64)
    found = op("StopGradient", found, shape=found.dims).reshape(v.shape)
    return (
        np.where(np.isnan(v), (numbers if side == "left" else a).size, found)
        if is_float(a)
        else found
    )


@lowers(np.digitize)
def _digitize(x: Traced, bins: Traced, right: bool = False) -> Any:
    side = "left" if right else "right"
    rising = np.searchsorted(bins, x, side)  # type: ignore[call-overload]
    falling = bins.size - np.searchsorted(bins[::-1], x, side)  # type: ignore[call-overload]
    fixed = constant_of(bins)
    if fixed is not None:
        np.digitize(0, fixed)  # refuses bins that are out of order
        return falling if (fixed[:1] > fixed[-1:]).any() else rising
    return np.where((bins[:1] > bins[-1:]).any(), falling, rising)


@lowers(np.isin)
def _isin(
    element: Traced, test_elements: Any, assume_unique: bool = False, invert: bool = False
) -> Any:
    if isinstance(test_elements, list | tuple) and not test_elements:
        return np.full_like(element, invert, bool)
    candidates = test_elements if element.dtype == object else tensor(test_elements)
    rank = np.ndim(candidates if element.dtype != object else tensor(candidates))
    equal = element[(..., *[None] * rank)] == candidates
    found = equal.any(tuple(range(element.ndim, equal.ndim)))
    return ~found if invert else found


@lowers(np.bincount)
def _bincount(x: Traced, weights: Any = None, minlength: Any = 0) -> Any:
    if x.ndim != 1 or x.dtype.kind not in "biu":
        raise TypeError("only integers along one axis can be counted")
    x = tensor(x, np.int64)
    amounts = np.ones_like(x) if weights is None else tensor(weights, np.float64)
    bins = np.zeros_like(amounts, shape=np.maximum(x.max(initial=-1) + 1, minlength))
    return op("TensorScatterAdd", bins, x[:, None], amounts, shape=[None])


@lowers(np.unique)
def _unique(
    ar: Traced,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    flat = ar.ravel()
    order = _argsort(flat)
    ranked, place = flat[order], positions(flat.size)
    before = np.roll(ranked, 1)
    repeated = (ranked == before) | (np.isnan(ranked) & np.isnan(before) & equal_nan)
    first = (place == 0) | ~repeated
    starts = np.flatnonzero(first)
    extras = [
        (return_index, order[starts]),
        (return_inverse, (np.cumsum(first) - 1)[_argsort(order)].reshape(ar.shape)),
        (return_counts, np.diff(starts, append=flat.size)),
    ]
    results = (ranked[starts], *(extra for wanted, extra in extras if wanted))
    return results if len(results) > 1 else results[0]


@lowers(np.unique_values)
def _unique_values(x: Traced) -> Any:
    return _unique(x, equal_nan=False)


@lowers(np.unique_counts)
def _unique_counts(x: Traced) -> Any:
    return _UniqueCounts(*_unique(x, return_counts=True, equal_nan=False))


@lowers(np.unique_inverse)
def _unique_inverse(x: Traced) -> Any:
    return _UniqueInverse(*_unique(x, return_inverse=True, equal_nan=False))


@lowers(np.unique_all)
def _unique_all(x: Traced) -> Any:
    return _UniqueAll(*_unique(x, True, True, True, equal_nan=False))


@lowers(np.interp)
def _interp(x: Traced, xp: Traced, fp: Traced, left: Any = None, right: Any = None) -> Any:
    x, xp = tensor(x, np.float64), tensor(xp, np.float64)
    fp = tensor(fp, np.result_type(fp.dtype, np.float64)).reshape(xp.shape)
    low = np.maximum(np.searchsorted(xp, x, "right") - 1, 0)
    high = np.minimum(low + 1, xp.size - 1)
    slope = (fp[high] - fp[low]) / np.where(high == low, 1, xp[high] - xp[low])
    ends = [fp[0] if left is None else left, fp[-1] if right is None else right]
    between = fp[low] + slope * (x - xp[low])
    return np.select([x < xp[0], x > xp[-1], x == xp[low]], [*ends, fp[low]], between)
