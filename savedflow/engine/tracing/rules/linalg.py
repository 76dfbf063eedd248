"""Norms, solvers, and the decompositions whose results are unique."""

from functools import reduce
from typing import Any

import numpy as np

from savedflow.engine.tracing import dims
from savedflow.engine.tracing.engine import Traced, lowers, op, ops, promote, tensor
from savedflow.engine.tracing.rules.primitives import axes_of, positions, widened

# NumPy does not export the named tuples that it returns.
_Slogdet, _Qr = (type(function(np.ones((1, 1)))) for function in (np.linalg.slogdet, np.linalg.qr))


def _inexact(x: Any) -> Any:
    return tensor(x, np.float64) if x.dtype.kind in "biu" else x


def _matrices(x: Any, *, square: bool = True) -> Any:
    x = _inexact(x)
    if x.ndim < 2 or x.dtype.kind not in "fc" or x.dtype.itemsize < 4:
        raise ValueError(f"{x.spec} is not a matrix, or stack of them, of float32 or wider")
    if square:
        dims.same(x.dims[-2:])
    return x


@lowers(np.linalg.vector_norm)
def _vector_norm(x: Traced, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    sizes = abs(_inexact(x))
    wide, over = widened(sizes), {"axis": axis, "keepdims": keepdims}
    if ord == np.inf:
        result = wide.max(initial=0, **over)
    elif ord == -np.inf:
        result = wide.min(**over)
    elif ord == 0:
        result = (wide != 0).sum(**over)
    elif ord in (2, None):
        result = np.sqrt((wide * wide).sum(**over))
    else:
        result = (wide ** float(ord)).sum(**over) ** (1 / float(ord))
    return tensor(result, sizes.dtype)


@lowers(np.linalg.matrix_norm)
def _matrix_norm(x: Traced, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    if ord in (None, "fro", "f"):
        return _vector_norm(x, axis=(-2, -1), keepdims=keepdims)
    if ord in ("nuc", 2, -2):
        values = _svdvals(x)
    elif ord in (1, -1, np.inf, -np.inf):
        values = abs(_inexact(x)).sum(-2 if abs(ord) == 1 else -1)
    else:
        raise ValueError(f"{ord!r} is not the order of a matrix norm")
    result = (
        values.sum(-1) if ord == "nuc" else values.max(-1, initial=0) if ord > 0 else values.min(-1)
    )
    return result[..., None, None] if keepdims else result


@lowers(np.linalg.norm)
def _norm(x: Traced, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = axes_of(x, axis)
    if len(axes) == 1 or (ord is None and axis is None):
        return _vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    result = _matrix_norm(np.moveaxis(x, axes, (-2, -1)), ord=ord)
    return np.expand_dims(result, axes) if keepdims else result


@lowers(np.linalg.inv)
def _inv(a: Traced) -> Any:
    return op("MatrixInverse", _matrices(a), shape=a.dims)


@lowers(np.linalg.solve)
def _solve(a: Traced, b: Traced) -> Any:
    if b.ndim == 1:
        return _solve(a, b[:, None])[..., 0]
    a, b = promote(_matrices(a), _inexact(b))
    dims.same([a.dims[-1], b.dims[-2]])
    batch = np.broadcast_arrays(*(np.zeros_like(x, shape=x.shape[:-2]) for x in (a, b)))[0].shape
    a, b = (np.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, b))
    return op("MatrixSolve", a, b, shape=b.dims)


@lowers(np.linalg.det)
def _det(a: Traced) -> Any:
    return op("MatrixDeterminant", _matrices(a), shape=a.dims[:-2])


@lowers(np.linalg.slogdet)
def _slogdet(a: Traced) -> Any:
    sign, logarithm = ops("LogMatrixDeterminant", _matrices(a), shapes=[a.dims[:-2]] * 2)
    return _Slogdet(sign, logarithm.real)


@lowers(np.linalg.cholesky)
def _cholesky(a: Traced, *, upper: bool = False) -> Any:
    return _cholesky(a.mT).mT if upper else op("Cholesky", _matrices(a), shape=a.dims)


@lowers(np.linalg.eigvalsh)
def _eigvalsh(a: Traced, UPLO: str = "L") -> Any:
    a = _matrices({"L": a, "U": a.mT}.get(UPLO.upper()))
    return ops("SelfAdjointEigV2", a, shapes=[a.dims[:-1], a.dims])[0].real


def _shorter(rows: dims.Dim, columns: dims.Dim) -> dims.Dim:
    return min(rows, columns) if isinstance(rows, int) and isinstance(columns, int) else dims.Size()


def _svd(x: Any) -> Any:
    """The values, and the left and right vectors as columns."""
    x = _matrices(x, square=False)
    *batch, rows, columns = x.dims
    rank = _shorter(rows, columns)
    shapes = [(*batch, rank), (*batch, rows, rank), (*batch, columns, rank)]
    values, left, right = ops("Svd", x, shapes=shapes)
    return values.real, left, right


@lowers(np.linalg.svdvals)
def _svdvals(x: Traced) -> Any:
    return _svd(x)[0]


def _significant(values: Any, rtol: Any) -> Any:
    return values > tensor(rtol)[..., None] * values.max(-1, keepdims=True, initial=0)


@lowers(np.linalg.pinv)
def _pinv(a: Traced, rcond: Any = 1e-15, *, rtol: Any = None) -> Any:
    values, left, right = _svd(a)
    kept = _significant(values, rcond if rtol is None else rtol)
    inverse = np.where(kept, 1 / np.where(kept, values, 1), 0)
    return (right * inverse[..., None, :]) @ left.conj().mT


@lowers(np.linalg.matrix_rank)
def _matrix_rank(A: Traced, tol: Any = None, *, rtol: Any = None) -> Any:
    values = _svdvals(A)
    if tol is not None:
        return (values > tensor(tol)[..., None]).sum(-1)
    default = np.maximum(*A.shape[-2:]) * np.finfo(values.dtype).eps
    return _significant(values, default if rtol is None else rtol).sum(-1)


@lowers(np.linalg.matrix_power)
def _matrix_power(a: Traced, n: int) -> Any:
    dims.same([a.dims[-2], a.dims[-1]])
    if n < 0:
        return _matrix_power(_inv(a), -n)
    if n == 0:
        index = positions(a.shape[-1])
        return np.broadcast_to(tensor(index[:, None] == index, a.dtype), a.shape)
    halves = [_matrix_power(a @ a, n // 2)] if n > 1 else []
    return reduce(np.matmul, halves + [a] * (n % 2))


@lowers(np.linalg.qr)
def _qr(a: Traced, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise ValueError("mode must be 'reduced', 'complete' or 'r'")
    x = _matrices(a, square=False)
    *batch, rows, columns = x.dims
    inner = rows if mode == "complete" else _shorter(rows, columns)
    shapes = [(*batch, rows, inner), (*batch, inner, columns)]
    q, r = ops("Qr", x, shapes=shapes, full_matrices=mode == "complete")
    return r if mode == "r" else _Qr(q, r)
