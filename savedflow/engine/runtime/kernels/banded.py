"""Products and solvers for matrices that are given by their diagonals."""

from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.operands import require_min_rank, require_shape
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array


@kernel("TridiagonalMatMul")
def _tridiagonal_product(above: Array, main: Array, below: Array, rhs: Array) -> Any:
    require_min_rank(rhs, 2, "rhs")
    for diagonal in (above, main, below):
        require_shape(diagonal, (*rhs.shape[:-2], 1, rhs.shape[-2]), "each diagonal")
    above, main, below = (diagonal.swapaxes(-1, -2) for diagonal in (above, main, below))
    result = main * rhs
    result[..., :-1, :] += above[..., :-1, :] * rhs[..., 1:, :]
    result[..., 1:, :] += below[..., 1:, :] * rhs[..., :-1, :]
    return result


@kernel("TridiagonalSolve")
def _tridiagonal_solve(diagonals: Array, rhs: Array, *, perturb_singular: bool) -> Array:
    """Always pivots. A singular matrix gives NaN."""
    from scipy.linalg import solve_banded

    require_min_rank(rhs, 2, "rhs")
    require_shape(diagonals, (*rhs.shape[:-2], 3, rhs.shape[-2]), "diagonals")
    result = np.full_like(rhs, np.nan)
    for index in np.ndindex(rhs.shape[:-2]):
        above, main, below = diagonals[index]
        bands = np.stack([np.roll(above, 1), main, np.roll(below, -1)])
        try:
            result[index] = solve_banded((1, 1), bands, rhs[index], check_finite=False)
        except np.linalg.LinAlgError:
            if perturb_singular:
                raise ValueError(
                    "the matrix is singular, and perturb_singular is not supported"
                ) from None
    return result


@kernel("BandedTriangularSolve")
def _banded_triangular_solve(bands: Array, rhs: Array, *, lower: bool, adjoint: bool) -> Array:
    """Each column of ``bands`` holds the band's part of that row of the matrix."""
    require_min_rank(bands, 2, "matrix")
    require_min_rank(rhs, 2, "rhs")
    width, size = bands.shape[-2:]
    require_shape(rhs, (*rhs.shape[:-2], size, rhs.shape[-1]), "rhs")
    if not width:
        raise ValueError(f"a matrix of size {size} cannot have {width} bands")
    batch = np.broadcast_shapes(bands.shape[:-2], rhs.shape[:-2])
    result = np.broadcast_to(rhs, batch + rhs.shape[-2:]).copy()
    main = 0 if lower else width - 1
    bands, forward = bands.conj() if adjoint else bands, lower != adjoint
    for i in range(size) if forward else reversed(range(size)):
        known = (
            np.arange(max(i - width + 1, 0), i)
            if forward
            else np.arange(i + 1, min(i + width, size))
        )
        rows, columns = (known, i) if adjoint else (i, known)
        factors = bands[..., main + rows - columns, rows]
        result[..., i, :] -= (factors[..., None] * result[..., known, :]).sum(-2)
        result[..., i, :] /= bands[..., main, i, None]
    return result
