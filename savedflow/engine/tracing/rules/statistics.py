"""Order statistics and covariances."""

from functools import partial
from typing import Any

import numpy as np

from savedflow.engine.tracing.engine import Traced, lowers, tensor
from savedflow.engine.tracing.rules.primitives import axes_of, constant_of, is_float


def _ranked(a: Any, axes: tuple[int, ...]) -> Any:
    """The items of each group, sorted along a new first axis."""
    rows = np.moveaxis(a, axes, range(len(axes)))
    return np.sort(rows.reshape(np.size(a, axes), *rows.shape[len(axes) :]), 0)


@lowers(np.median)
def _median(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    axes = axes_of(a, axis)
    rows, count = _ranked(a, axes), np.size(a, axis)
    middle = np.mean(rows[(count - 1) // 2 : count // 2 + 1], 0)
    result = np.where(np.isnan(rows).any(0), np.nan, middle)
    return np.expand_dims(result, axes) if keepdims else result


def _quantile(
    function: Any, whole: int, a: Traced, q: Any, axis: Any = None, *, keepdims: bool = False
) -> Any:
    """NumPy's default method, which interpolates between the two nearest items."""
    if constant_of(q) is None:
        raise TypeError("q must be known while tracing")
    dtype = function(np.ones(1, a.dtype), q).dtype  # also refuses a q that is out of range
    axes = axes_of(a, axis)
    rows = _ranked(a, axes)
    rows = rows if is_float(a) else tensor(rows, dtype)
    last = rows.shape[0] - 1
    place = tensor(np.asarray(q, np.float64) / whole) * last
    below = np.floor(place).astype(np.int64)
    low, high = rows[below], rows[np.minimum(below + 1, last)]
    share = tensor(place - below, dtype)[(..., *[None] * (rows.ndim - 1))]
    result = np.where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share))
    if is_float(a):
        result = np.where(np.isnan(rows).any(0), np.nan, result)
    return np.expand_dims(result, [np.ndim(q) + axis for axis in axes]) if keepdims else result


lowers(np.quantile)(partial(_quantile, np.quantile, 1))
lowers(np.percentile)(partial(_quantile, np.percentile, 100))


@lowers(np.cov)
def _cov(m: Traced, *, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Any:
    if m.ndim not in (1, 2):
        raise ValueError("the observations must have one or two axes")
    rows = m[None] if m.ndim == 1 else m if rowvar else m.T
    rows = tensor(rows, np.result_type(m.dtype, np.float64))
    centred = rows - rows.mean(1, keepdims=True)
    freedom = np.maximum(rows.shape[1] - (int(not bias) if ddof is None else ddof), 0)
    result = centred @ centred.conj().T / freedom
    return result[0, 0] if rows.dims[0] == 1 else result


@lowers(np.corrcoef)
def _corrcoef(x: Traced, y: Any = None, *, rowvar: bool = True) -> Any:
    parts = [part if rowvar else part.T for part in map(tensor, [x] if y is None else [x, y])]
    covariance = _cov(np.vstack(parts) if len(parts) > 1 else parts[0])
    if not covariance.ndim:
        return covariance / covariance
    spread = np.sqrt(np.diagonal(covariance))
    return np.clip(covariance / spread[:, None] / spread, -1, 1)
