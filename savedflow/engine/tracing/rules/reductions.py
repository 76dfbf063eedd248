"""Reductions, statistics and running totals."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from savedflow.engine.tracing.engine import Traced, lowers, tensor, vector
from savedflow.engine.tracing.rules.primitives import (
    axes_of,
    compute,
    is_float,
    replaced,
    require,
    widened,
)


def _result_dtype(function: Callable[..., Any], a: Any, dtype: Any) -> Any:
    """NumPy's own answer, from an array of one element."""
    return function(np.ones(1, a.dtype), dtype=dtype, keepdims=True).dtype


def _reduce(name: str, a: Any, axis: Any, keepdims: bool) -> Any:
    axes = axes_of(a, axis)
    shape = [1 if i in axes else d for i, d in enumerate(a.dims) if keepdims or i not in axes]
    return compute(name, [a], vector(axes), shape=shape, keep_dims=bool(keepdims)) if axes else a


def _masked(a: Any, where: Any, neutral: Any) -> Any:
    return a if where is True else np.where(where, a, tensor(neutral, a.dtype))


def _total(
    ufunc: np.ufunc,
    a: Traced,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    a = _masked(tensor(a, _result_dtype(ufunc.reduce, a, dtype)), where, ufunc.identity)
    result = _reduce("Sum" if ufunc is np.add else "Prod", a, axis, keepdims)
    return result if initial is None else ufunc(result, tensor(initial, a.dtype))


def _extreme(
    ufunc: np.ufunc,
    a: Traced,
    axis: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    name = "Max" if ufunc is np.maximum else "Min"
    if initial is None:
        some = where is True and np.size(a, axis) > 0
        require(some, f"{name.lower()} has no elements to choose from. Pass initial=")
    a = _masked(a, where, initial)
    result = _reduce(name, a, axis, keepdims)
    if is_float(a):  # the optimizer would turn max(log(x)) into log(max(x)), and lose a NaN
        missing = np.isnan(a).any(axis, keepdims=keepdims)
        result = np.where(missing, tensor(np.nan, a.dtype), result)
    return result if initial is None else ufunc(result, tensor(initial, a.dtype))


def _logical(
    name: str, a: Traced, axis: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    return _reduce(name, _masked(tensor(a, bool), where, name == "All"), axis, keepdims)


def _ufunc_method(function: Callable[..., Any], array: Any, axis: Any = 0, **options: Any) -> Any:
    return function(array, axis, **options)


lowers(np.sum)(partial(_total, np.add))
lowers(np.prod)(partial(_total, np.multiply))
lowers(np.max, np.amax)(partial(_extreme, np.maximum))
lowers(np.min, np.amin)(partial(_extreme, np.minimum))
lowers(np.all)(partial(_logical, "All"))
lowers(np.any)(partial(_logical, "Any"))
lowers(np.add.reduce)(partial(_ufunc_method, np.sum))
lowers(np.multiply.reduce)(partial(_ufunc_method, np.prod))
lowers(np.maximum.reduce)(partial(_ufunc_method, np.max))
lowers(np.minimum.reduce)(partial(_ufunc_method, np.min))
lowers(np.logical_and.reduce)(partial(_ufunc_method, np.all))
lowers(np.logical_or.reduce)(partial(_ufunc_method, np.any))
lowers(np.add.accumulate)(partial(_ufunc_method, np.cumsum))
lowers(np.multiply.accumulate)(partial(_ufunc_method, np.cumprod))


@lowers(np.ptp)
def _ptp(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@lowers(np.count_nonzero)
def _count_nonzero(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(tensor(a, bool), axis, keepdims=keepdims)


def _count(a: Any, axis: Any, keepdims: bool, where: Any) -> Any:
    if where is True:
        return tensor(np.size(a, axis))
    return np.sum(np.broadcast_to(tensor(where), a.shape), axis, keepdims=keepdims)


@lowers(np.mean)
def _mean(
    a: Traced, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    dtype = _result_dtype(np.mean, a, dtype)
    total = np.sum(widened(tensor(a, dtype)), axis, keepdims=keepdims, where=where)
    return tensor(total / tensor(_count(a, axis, keepdims, where), total.dtype), dtype)


@lowers(np.var)
def _var(
    a: Traced,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    where: Any = True,
    correction: Any = None,
) -> Any:
    x = widened(tensor(a, _result_dtype(np.mean, a, dtype)))
    spread = _masked(x - _mean(x, axis, keepdims=True, where=where), where, 0)
    total = np.sum((spread * spread.conj()).real, axis, keepdims=keepdims)
    freedom = _count(a, axis, keepdims, where) - (ddof if correction is None else correction)
    return tensor(
        total / tensor(np.maximum(freedom, 0), total.dtype), _result_dtype(np.var, a, dtype)
    )


@lowers(np.std)
def _std(a: Traced, *args: Any, **options: Any) -> Any:
    return np.sqrt(np.var(a, *args, **options))


@lowers(np.average)
def _average(a: Traced, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return _mean(a, axis, keepdims=keepdims)
    weights = tensor(weights)
    dtype = np.result_type(a.dtype, weights.dtype, *(["float64"] if a.dtype.kind in "biu" else []))
    if weights.ndim != a.ndim:
        weights = np.moveaxis(
            weights[(..., *[None] * (a.ndim - weights.ndim))], range(weights.ndim), axes_of(a, axis)
        )
    weights = tensor(weights, dtype)
    return np.sum(a * weights, axis, keepdims=keepdims) / np.sum(weights, axis, keepdims=keepdims)


def _skipping_nan(function: Callable[..., Any], a: Traced, *args: Any, **options: Any) -> Any:
    return function(a, *args, where=~np.isnan(a) & options.pop("where", True), **options)


def _nan_extreme(
    function: Callable[..., Any], a: Traced, axis: Any = None, *, keepdims: bool = False
) -> Any:
    if not is_float(a):
        return function(a, axis, keepdims=keepdims)
    missing = np.isnan(a)
    filled = np.where(missing, -np.inf if function is np.max else np.inf, a)
    result = function(filled, axis, keepdims=keepdims)
    return np.where(missing.all(axis, keepdims=keepdims), np.nan, result)


lowers(np.nansum)(partial(_skipping_nan, np.sum))
lowers(np.nanprod)(partial(_skipping_nan, np.prod))
lowers(np.nanmean)(partial(_skipping_nan, np.mean))
lowers(np.nanvar)(partial(_skipping_nan, np.var))
lowers(np.nanstd)(partial(_skipping_nan, np.std))
lowers(np.nanmax)(partial(_nan_extreme, np.max))
lowers(np.nanmin)(partial(_nan_extreme, np.min))


def _arg_extreme(name: str, a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    """The first NaN wins, as in NumPy."""
    if axis is None:
        found = _arg_extreme(name, a.ravel(), 0)
        return found[(None,) * a.ndim] if keepdims else found
    axis = normalize_axis_index(axis, a.ndim)
    if a.dims[axis] == 0:
        raise ValueError("there are no elements to choose from")
    if is_float(a):  # TensorFlow's kernel also passes over infinities
        best = (np.max if name == "ArgMax" else np.min)(a, axis, keepdims=True)
        name, a = "ArgMax", tensor(np.isnan(a) | (a == best), np.int32)
    found = compute(name, [a], np.int32(axis), shape=replaced(a.dims, axis))
    return np.expand_dims(found, axis) if keepdims else found


lowers(np.argmax)(partial(_arg_extreme, "ArgMax"))
lowers(np.argmin)(partial(_arg_extreme, "ArgMin"))


def _running(name: str, a: Traced, axis: Any = None, dtype: Any = None) -> Any:
    if axis is None:
        a, axis = a.ravel(), 0
    a = tensor(a, _result_dtype(np.sum, a, dtype))
    return compute(name, [a], np.int32(normalize_axis_index(axis, a.ndim)), shape=a.dims)


def _cumulative(
    name: str, x: Traced, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    if axis is None and x.ndim > 1:
        raise ValueError("an array of several axes needs axis=")
    result = _running(name, x, axis, dtype)
    if not include_initial:
        return result
    widths = replaced([(0, 0)] * result.ndim, normalize_axis_index(axis or 0, result.ndim), (1, 0))
    return np.pad(result, widths, constant_values=int(name == "Cumprod"))


lowers(np.cumsum)(partial(_running, "Cumsum"))
lowers(np.cumprod)(partial(_running, "Cumprod"))
lowers(np.cumulative_sum)(partial(_cumulative, "Cumsum"))
lowers(np.cumulative_prod)(partial(_cumulative, "Cumprod"))
