import numpy as np

from savedflow.serializer.dtypes import DType
from support.oracle import (
    assert_same,
    check_all,
    parametrize_by_op,
    row,
)
from support.tensors import of, sample


def _adjoint(x):
    return x.swapaxes(-1, -2).conj()


def _same_up_to_phase(ours, theirs):
    """Eigenvectors and singular vectors may each be turned by a sign or a phase."""
    assert_same(ours[0], theirs[0], 1e-4)
    for got, want in zip(ours[1:], theirs[1:], strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if want.ndim > 1:
            determined = np.s_[..., : theirs[0].shape[-1]]
            overlap = np.abs((got.conj() * want).sum(-2))[determined]
            np.testing.assert_allclose(overlap, 1, atol=1e-4)


def _same_spectrum(ours, theirs):
    """The order of a real matrix's eigenvalues is the solver's choice."""
    assert_same(np.sort(ours[0]), np.sort(theirs[0]))


def _same_lower_triangle(ours, theirs):
    """Above the NaNs of a failed factorization, TensorFlow leaves whatever its memory held."""
    assert_same(ours[0], np.tril(theirs[0]))


def _for_type(dtype):
    for batch in ((), (2,), (0,)):
        noise = sample(*batch, 4, 4, dtype=dtype)
        x, rhs = noise + of(4 * np.eye(4), dtype), sample(*batch, 4, 2, dtype=dtype)
        for op in ("MatrixDeterminant", "LogMatrixDeterminant", "MatrixSquareRoot"):
            yield row(op, input=x)
        yield row("Lu", input=noise)
        yield row("Cholesky", input=np.tril(x @ _adjoint(x)))
        if "complex" in dtype:
            yield row("MatrixLogarithm", input=x)
        for flag in (False, True):
            yield row("MatrixInverse", input=x, adjoint=flag)
            yield row("MatrixSolve", matrix=x, rhs=rhs, adjoint=flag)
            yield row("SelfAdjointEigV2", input=np.tril(x + _adjoint(x)), compute_v=flag).judged_by(
                _same_up_to_phase
            )
            for lower in (False, True):
                yield row(
                    "MatrixTriangularSolve",
                    matrix=x,
                    rhs=sample(3, 1, 4, 2, dtype=dtype),
                    lower=lower,
                    adjoint=flag,
                )
            for part in (x[..., :3], x[..., :3, :]):
                yield row("Qr", input=part, full_matrices=flag)
                yield row("Svd", input=part, full_matrices=flag).judged_by(_same_up_to_phase)
                yield row(
                    "MatrixSolveLs",
                    matrix=part,
                    rhs=rhs[..., : part.shape[-2], :],
                    l2_regularizer=0.5,
                    fast=flag,
                )
        yield row("Svd", input=x, compute_uv=False).judged_by(_same_up_to_phase)
    wide = DType.complex64 if dtype in ("float32", "complex64") else DType.complex128
    x = np.triu(sample(2, 3, 3, dtype=dtype)) + of(np.diag([9, -3, 6]), dtype)
    for flag in (False, True):
        yield row("Eig", input=x, Tout=wide, compute_v=flag).judged_by(_same_up_to_phase)


def _rows():
    for dtype in ("float32", "float64", "complex64"):
        yield from _for_type(dtype)
    yield row("Eig", input=sample(3, 5, 5), Tout=DType.complex64).judged_by(_same_spectrum)
    singular, rhs = of([[1, 2], [2, 4]]), sample(2, 1)
    yield row("MatrixInverse", input=of([[2, 1], [0, 4]], "float16"))
    yield from (row(op, input=singular) for op in ("MatrixDeterminant", "LogMatrixDeterminant"))
    yield from (row(op, input=singular).failing() for op in ("MatrixInverse", "Lu"))
    yield row("MatrixSolve", matrix=singular, rhs=rhs).failing()
    yield row("MatrixSolveLs", matrix=singular, rhs=rhs, l2_regularizer=0.0, fast=False)
    yield row("MatrixTriangularSolve", matrix=of([[0, 0], [1, 1]]), rhs=rhs)
    yield row("Cholesky", input=of([[[1, 2], [2, 1]], [[4, 0], [0, 1]]])).judged_by(
        _same_lower_triangle
    )
    for op in (
        "Cholesky",
        "MatrixInverse",
        "MatrixDeterminant",
        "LogMatrixDeterminant",
        "Lu",
        "MatrixSquareRoot",
    ):
        yield row(op, input=sample(2, 3)).failing()
        yield row(op, input=sample(2, 0, 0))


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
