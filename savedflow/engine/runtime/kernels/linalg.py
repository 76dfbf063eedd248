"""Solvers and decompositions of stacks of matrices.

Where the answer is not unique, as with the signs of singular vectors, LAPACK's choice may differ
from TensorFlow's. NumPy's ``LinAlgError`` is a ``ValueError``, as the kernel contract asks.
"""

import contextlib
from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.operands import require_min_rank, require_shape, scalar
from savedflow.engine.runtime.kernels.precision import widened
from savedflow.engine.runtime.kernels.products import adjoint_of
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType


def _square(x: Array) -> Array:
    require_min_rank(x, 2, "the matrix")
    require_shape(x, (*x.shape[:-1], x.shape[-2]), "a square matrix")
    return x


def _require_system(matrix: Array, rhs: Array) -> None:
    require_min_rank(matrix, 2, "matrix")
    require_min_rank(rhs, 2, "rhs")
    require_shape(rhs, (*matrix.shape[:-1], rhs.shape[-1]), "rhs")


def _unused(dtype: np.dtype[Any]) -> Array:
    """What TensorFlow gives for an output that the attributes switch off."""
    return np.zeros((), dtype)


@kernel("Cholesky")
@widened
def _cholesky(x: Array) -> Array:
    """A matrix that is not positive definite gives NaN, and leaves the others unharmed."""
    with contextlib.suppress(np.linalg.LinAlgError):
        return np.linalg.cholesky(_square(x))
    if x.ndim == 2:
        return np.tril(np.full_like(x, np.nan))
    return np.stack([_cholesky(item) for item in x])


@kernel("MatrixInverse")
@widened
def _inverse(x: Array, *, adjoint: bool) -> Array:
    return np.linalg.inv(adjoint_of(x) if adjoint else x)


@kernel("MatrixDeterminant")
@widened
def _determinant(x: Array) -> Any:
    return np.linalg.det(x)


@kernel("LogMatrixDeterminant")
@widened
def _log_determinant(x: Array) -> tuple[Array, Array]:
    sign, magnitude = np.linalg.slogdet(x)
    return sign, magnitude.astype(x.dtype)


@kernel("MatrixSolve")
@widened
def _solve(matrix: Array, rhs: Array, *, adjoint: bool) -> Array:
    _require_system(matrix, rhs)
    return np.linalg.solve(adjoint_of(matrix) if adjoint else matrix, rhs)


@kernel("MatrixTriangularSolve")
@widened
def _triangular_solve(matrix: Array, rhs: Array, *, lower: bool, adjoint: bool) -> Array:
    """Substitutes row by row, in every matrix of the stack at once."""
    size = _square(matrix).shape[-1]
    require_min_rank(rhs, 2, "rhs")
    require_shape(rhs, (*rhs.shape[:-2], size, rhs.shape[-1]), "rhs")
    if adjoint:
        matrix, lower = adjoint_of(matrix), not lower
    batch = np.broadcast_shapes(matrix.shape[:-2], rhs.shape[:-2])
    result = np.broadcast_to(rhs, batch + rhs.shape[-2:]).copy()
    for i in range(size) if lower else reversed(range(size)):
        row, known = slice(i, i + 1), slice(i) if lower else slice(i + 1, size)
        result[..., row, :] -= matrix[..., row, known] @ result[..., known, :]
        result[..., row, :] /= matrix[..., row, row]
    return result


@kernel("MatrixSolveLs")
def _least_squares(matrix: Array, rhs: Array, l2_regularizer: Array, *, fast: bool) -> Any:
    _require_system(matrix, rhs)
    penalty = scalar(l2_regularizer, "l2_regularizer")
    if penalty < 0:
        raise ValueError(f"l2_regularizer must not be negative, but is {penalty}")
    if not fast:
        return np.linalg.pinv(matrix, max(matrix.shape[-2:]) * np.finfo(matrix.dtype).eps) @ rhs
    tall, flipped = matrix.shape[-2] >= matrix.shape[-1], adjoint_of(matrix)
    gram = flipped @ matrix if tall else matrix @ flipped
    gram += penalty * np.eye(gram.shape[-1], dtype=gram.dtype)
    return np.linalg.solve(gram, flipped @ rhs) if tall else flipped @ np.linalg.solve(gram, rhs)


@kernel("Qr")
@widened
def _qr(x: Array, *, full_matrices: bool) -> tuple[Array, Array]:
    return np.linalg.qr(x, "complete" if full_matrices else "reduced")


@kernel("Svd")
@widened
def _svd(x: Array, *, compute_uv: bool, full_matrices: bool) -> tuple[Array, Array, Array]:
    if not compute_uv:
        values = np.linalg.svd(x, compute_uv=False)
        return values.astype(x.dtype), _unused(x.dtype), _unused(x.dtype)
    u, values, vh = np.linalg.svd(x, full_matrices)
    return values.astype(x.dtype), u, adjoint_of(vh)


@kernel("SelfAdjointEigV2")
@widened
def _self_adjoint_eig(x: Array, *, compute_v: bool) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(x) if compute_v else (np.linalg.eigvalsh(x), _unused(x.dtype))
    return values.astype(x.dtype), vectors


@kernel("Eig")
def _eig(x: Array, *, compute_v: bool, Tout: DType) -> tuple[Array, Array]:
    """As in TensorFlow, only the eigenvalues of a complex matrix are sorted by magnitude."""
    values, vectors = np.linalg.eig(x)
    if np.iscomplexobj(x):
        order = np.argsort(np.abs(values), kind="stable")
        vectors = np.take_along_axis(vectors, order[..., None, :], -1)
        values = np.take_along_axis(values, order, -1)
    return values.astype(Tout.numpy), vectors.astype(Tout.numpy) if compute_v else _unused(
        Tout.numpy
    )


@kernel("Lu")
def _lu(x: Array, *, output_idx_type: DType) -> tuple[Array, Array]:
    from scipy.linalg import lu

    factors = np.empty(_square(x).shape, x.dtype)
    order = np.empty(x.shape[:-1], output_idx_type.numpy)
    for index in np.ndindex(x.shape[:-2]):
        rows, lower, upper = lu(x[index], p_indices=True, check_finite=False)
        if not upper.diagonal().all():
            raise ValueError("the matrix is not invertible")
        factors[index], order[index] = np.tril(lower, -1) + upper, np.argsort(rows)
    return factors, order


@kernel("MatrixSquareRoot")
def _square_root(x: Array) -> Array:
    from scipy.linalg import sqrtm

    result = np.empty_like(_square(x))
    for index in np.ndindex(x.shape[:-2]):
        root = np.real_if_close(sqrtm(x[index]))  # older SciPy leaves rounding errors in .imag
        result[index] = root if np.isrealobj(root) or np.iscomplexobj(x) else np.nan
    return result


@kernel("MatrixLogarithm")
def _logarithm(x: Array) -> Array:
    from scipy.linalg import logm

    result = np.empty_like(_square(x))
    for index in np.ndindex(x.shape[:-2]) if x.size else ():
        result[index] = logm(x[index].astype(np.complex128))
    return result
