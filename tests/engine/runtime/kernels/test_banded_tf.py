import numpy as np

from support.oracle import (
    check_all,
    parametrize_by_op,
    row,
)
from support.tensors import of, sample


def _rows():
    for dtype in ("float32", "float64", "complex64"):
        for batch in ((), (2,), (0,)):
            rhs, bands = sample(*batch, 5, 2, dtype=dtype), sample(*batch, 3, 5, dtype=dtype)
            above, main, below = np.split(bands, 3, -2)
            yield row("TridiagonalMatMul", superdiag=above, maindiag=main, subdiag=below, rhs=rhs)
            for flag in (False, True):
                dominant = bands + of([[0], [4], [0]], dtype)
                yield row("TridiagonalSolve", diagonals=dominant, rhs=rhs, partial_pivoting=flag)
                for lower in (False, True) if rhs.size else ():
                    yield row(
                        "BandedTriangularSolve",
                        matrix=bands + 4,
                        rhs=rhs,
                        lower=lower,
                        adjoint=flag,
                    )
    yield row("TridiagonalSolve", diagonals=of(np.zeros((3, 2))), rhs=sample(2, 1))
    yield row("TridiagonalSolve", diagonals=sample(3, 1), rhs=sample(1, 2))
    yield row("TridiagonalSolve", diagonals=sample(3, 2), rhs=sample(3, 1)).failing()
    yield row("BandedTriangularSolve", matrix=sample(2, 1, 2, 3) + 4, rhs=sample(4, 3, 1))
    yield row("BandedTriangularSolve", matrix=sample(3, 2) + 4, rhs=sample(2, 1))
    yield row("BandedTriangularSolve", matrix=sample(2, 3), rhs=sample(2, 1)).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
