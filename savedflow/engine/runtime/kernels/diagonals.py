"""Diagonals and bands of matrices."""

from collections.abc import Iterator

import numpy as np

from savedflow.engine.runtime.kernels.operands import (
    require_min_rank,
    require_rank,
    require_shape,
    scalar,
    vector,
    zeros,
)
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array

_MAIN = np.array(0)
_LEFT = b"LEFT_LEFT"  # how the ops that have no align attribute pack short diagonals


@kernel("MatrixBandPart")
def _band_part(x: Array, num_lower: Array, num_upper: Array) -> Array:
    require_min_rank(x, 2, "input")
    lower, upper = scalar(num_lower, "num_lower"), scalar(num_upper, "num_upper")
    rows, columns = x.shape[-2:]
    if lower > rows or upper > columns:
        raise ValueError(f"a band of {lower} and {upper} is too wide for shape {list(x.shape)}")
    below = np.arange(rows)[:, None] - np.arange(columns)
    inside = ((lower < 0) | (below <= lower)) & ((upper < 0) | (-below <= upper))
    return np.where(inside, x, zeros((), x.dtype))


@kernel("Diag")
def _diag(diagonal: Array) -> Array:
    require_min_rank(diagonal, 1, "diagonal")
    return np.diag(diagonal.ravel()).reshape(diagonal.shape * 2)


@kernel("DiagPart")
def _diag_part(x: Array) -> Array:
    require_min_rank(x, 2, "input")
    half = x.shape[: x.ndim // 2]
    require_shape(x, half * 2, "input")
    return x[np.indices(half, sparse=True) * 2]


def _band(k: Array) -> tuple[int, int]:
    ends = vector(np.atleast_1d(k), "k")
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise ValueError(f"k must be one diagonal, or the lowest and the highest, but is {ends}")
    return ends[0], ends[-1]


class _Packing:
    """How a band of a matrix is stored as rows of one length, the highest diagonal first."""

    def __init__(self, matrix: Array, k: Array, align: bytes) -> None:
        require_min_rank(matrix, 2, "input")
        self._low, self._high = _band(k)
        self._rows, self._columns = matrix.shape[-2:]
        self._sides = align.split(b"_")
        if any(d and not -self._rows < d < self._columns for d in (self._low, self._high)):
            raise ValueError(f"k {k.tolist()} is outside shape {list(matrix.shape)}")
        self._longest = min(self._rows + min(self._high, 0), self._columns - max(self._low, 0))
        self.full_shape = (*matrix.shape[:-2], self._high - self._low + 1, self._longest)
        self.shape = (
            (*matrix.shape[:-2], self._longest) if self._low == self._high else self.full_shape
        )

    def places(self) -> Iterator[tuple[tuple[int, slice], tuple[Array, Array]]]:
        """Each diagonal's index into the packed rows, and into the matrix."""
        for row, d in enumerate(range(self._high, self._low - 1, -1)):
            length = min(self._rows + min(d, 0), self._columns - max(d, 0))
            right = (d >= 0 and self._sides[0] == b"RIGHT") or (
                d <= 0 and self._sides[1] == b"RIGHT"
            )
            start, steps = self._longest - length if right else 0, np.arange(length)
            yield (row, slice(start, start + length)), (steps - min(d, 0), steps + max(d, 0))


@kernel("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def _matrix_diag_part(
    x: Array, k: Array = _MAIN, padding: Array | None = None, *, align: bytes = _LEFT
) -> Array:
    packing = _Packing(x, k, align)
    result = zeros(packing.full_shape, x.dtype)
    if padding is not None:
        require_rank(padding, 0, "padding_value")
        result[...] = padding
    for packed, spread in packing.places():
        result[..., *packed] = x[..., *spread]
    return result.reshape(packing.shape)


@kernel("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def _matrix_set_diag(x: Array, diagonal: Array, k: Array = _MAIN, *, align: bytes = _LEFT) -> Array:
    packing = _Packing(x, k, align)
    require_shape(diagonal, packing.shape, "diagonal")
    rows, result = diagonal.reshape(packing.full_shape), x.copy()
    for packed, spread in packing.places():
        result[..., *spread] = rows[..., *packed]
    return result


@kernel("MatrixDiagV2", "MatrixDiagV3")
def _matrix_diag_v3(
    diagonal: Array,
    k: Array,
    num_rows: Array,
    num_cols: Array,
    padding: Array,
    *,
    align: bytes = _LEFT,
) -> Array:
    low, high = _band(k)
    packed_rank = 1 if low == high else 2
    require_min_rank(diagonal, packed_rank, "diagonal")
    least = diagonal.shape[-1] - min(high, 0), diagonal.shape[-1] + max(low, 0)
    given = scalar(num_rows, "num_rows"), scalar(num_cols, "num_cols")
    if given == (-1, -1):
        given = max(least), max(least)
    matrix = [smallest if size == -1 else size for size, smallest in zip(given, least, strict=True)]
    blank = np.broadcast_to(padding.reshape(()), (*diagonal.shape[:-packed_rank], *matrix))
    return _matrix_set_diag(blank, diagonal, k, align=align)


@kernel("MatrixDiag")
def _matrix_diag(diagonal: Array) -> Array:
    return _matrix_diag_v3(diagonal, _MAIN, np.array(-1), np.array(-1), zeros((), diagonal.dtype))
