"""New arrays. NumPy sends these here for a traced argument, or for ``like=`` a traced value."""

from functools import partial
from typing import Any

import numpy as np

from savedflow.engine.tracing.engine import Traced, lowers, result_type, tensor
from savedflow.engine.tracing.rules.primitives import positions, replaced
from savedflow.engine.tracing.tracer import Tracer


@lowers(np.asarray, np.asanyarray, np.ascontiguousarray, view=True)
def _asarray(a: Any, dtype: Any = None) -> Any:
    return tensor(a, dtype)


@lowers(np.array)
def _array(object: Any, dtype: Any = None, *, copy: bool = True) -> Any:
    return tensor(object, dtype)


@lowers(np.copy)
def _copy(a: Traced, order: str = "K") -> Any:
    return a


@lowers(np.full)
def _full(
    shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: Any = None
) -> Any:
    return np.broadcast_to(tensor(fill_value, dtype), shape)


@lowers(np.full_like)
def _full_like(
    a: Traced, fill_value: Any, dtype: Any = None, *, shape: Any = None, device: Any = None
) -> Any:
    return _full(
        a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype
    )


def _filled(
    value: int, shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None
) -> Any:
    return _full(shape, value, float if dtype is None else dtype)


def _filled_like(
    value: int, a: Traced, dtype: Any = None, *, shape: Any = None, device: Any = None
) -> Any:
    return _full_like(a, value, dtype, shape=shape)


lowers(np.zeros, np.empty)(partial(_filled, 0))
lowers(np.ones)(partial(_filled, 1))
lowers(np.zeros_like, np.empty_like)(partial(_filled_like, 0))
lowers(np.ones_like)(partial(_filled_like, 1))


@lowers(np.arange)
def _arange(
    start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Any = None
) -> Any:
    if stop is None:
        start, stop = 0, start
    if not any(isinstance(x, Tracer) for x in (start, stop, step)):
        return tensor(np.arange(start, stop, step, dtype=dtype))
    natural = np.result_type(np.int64, *(tensor(x).dtype for x in (start, stop, step)))
    if (
        getattr(stop, "factors", None)
        and (type(start), type(step)) == (int, int)
        and (start, step) == (0, 1)
    ):
        return tensor(positions(stop), dtype)
    start, stop, step = (tensor(x, natural) for x in (start, stop, step))
    count = np.ceil((stop - start) / step) if natural.kind == "f" else -((start - stop) // step)
    steps = positions(np.maximum(tensor(count, np.int64), 0))
    if dtype is not None:  # NumPy casts the first two items, and continues from those
        start, step = tensor(start, dtype), tensor(start + step, dtype) - tensor(start, dtype)
    return start + tensor(steps, start.dtype) * step


@lowers(np.linspace)
def _linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, *, dtype: Any = None, axis: int = 0
) -> Any:
    natural = result_type(start, stop, 1.0)
    start, stop = np.broadcast_arrays(tensor(start, natural), tensor(stop, natural))
    index = positions(num).reshape(num, *[1] * start.ndim)
    intervals = tensor(np.maximum(num - endpoint, 1), natural)
    points = tensor(index, natural) * ((stop - start) / intervals) + start
    if endpoint:
        points = np.where((index == num - 1) & (index > 0), stop, points)
    if dtype is not None and np.dtype(dtype).kind in "iu":
        points = np.floor(points)
    return tensor(np.moveaxis(points, 0, axis), dtype)


def _offsets(rows: Any, columns: Any) -> Any:
    """Which diagonal each cell of a matrix lies on."""
    return positions(rows if columns is None else columns) - positions(rows)[:, None]


@lowers(np.eye, np.identity)
def _eye(
    N: Any, M: Any = None, k: Any = 0, dtype: Any = float, order: str = "C", *, device: Any = None
) -> Any:
    return tensor(_offsets(N, M) == k, float if dtype is None else dtype)


@lowers(np.tri)
def _tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return tensor(_offsets(N, M) <= k, dtype)


@lowers(np.tril)
def _tril(m: Traced, k: Any = 0) -> Any:
    return np.where(_offsets(m.shape[-2:][0], m.shape[-1]) <= k, m, np.zeros((), m.dtype))


@lowers(np.triu)
def _triu(m: Traced, k: Any = 0) -> Any:
    return np.where(_offsets(m.shape[-2:][0], m.shape[-1]) >= k, m, np.zeros((), m.dtype))


@lowers(np.diag, view=True)
def _diag(v: Traced, k: int = 0) -> Any:
    if v.ndim == 2:
        return np.diagonal(v, k)
    if v.ndim != 1:
        raise ValueError("the input must have one or two axes")
    padded = np.pad(v, (max(k, 0), max(-k, 0)))
    return np.where(_offsets(padded.shape[0], None) == k, padded, np.zeros((), v.dtype))


@lowers(np.meshgrid)
def _meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("indexing must be 'xy' or 'ij'")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines = [tensor(x).ravel() for x in xi]
    grids = [
        x.reshape(replaced([1] * len(xi), axis, x.shape[0]))
        for axis, x in zip(axes, lines, strict=True)
    ]
    return tuple(grids if sparse else np.broadcast_arrays(*grids))
