import itertools

from support.oracle import check_all, parametrize_by_op, row
from support.sparse import operands, sparse
from support.tensors import i32, of, sample


def _rows():
    for dtype, density in itertools.product(("float32", "float64", "int32"), (0, 0.5)):
        a, b = sparse(3, 4, 2, dtype=dtype, density=density), sparse(3, 4, 2, dtype=dtype, seed=1)
        for op, axes, keep in itertools.product(
            ("Sum", "Max", "SumSparse", "MaxSparse"),
            (i32(0), i32(-1, 1), i32(0, 1, 2)),
            (False, True),
        ):
            yield row(
                f"SparseReduce{op}", **operands("input_", a), reduction_axes=axes, keep_dims=keep
            )
        both = operands("a_", a) | operands("b_", b)
        for threshold in (0, 1):
            yield row("SparseAdd", **both, thresh=of(threshold, dtype))
        yield row("SparseSparseMaximum", **both)
        yield row("SparseSparseMinimum", **both)
        yield row("SparseTensorDenseAdd", **operands("a_", a), b=sample(3, 4, 2, dtype=dtype))
        for op in ("Add", "Mul", "Div"):
            yield row(
                f"SparseDenseCwise{op}",
                **operands("sp_", a),
                dense=of([[2], [-3], [1], [4]], dtype),
            )
    yield row("SparseSoftmax", **operands("sp_", sparse(3, 4, 5)))
    yield row(
        "SparseAdd", **operands("a_", sparse(2, 3)), **operands("b_", sparse(3, 2)), thresh=of(0)
    ).failing()
    for dtype, first, second in itertools.product(
        ("float32", "float16", "complex64"), (False, True), (False, True)
    ):
        a = operands("a_", sparse(4, 4, dtype=dtype, shuffled=True))
        yield row(
            "SparseTensorDenseMatMul",
            **a,
            b=sample(*(3, 4) if second else (4, 3), dtype=dtype),
            adjoint_a=first,
            adjoint_b=second,
        )
    yield row("SparseTensorDenseMatMul", **operands("a_", sparse(2, 3, density=0)), b=sample(3, 2))
    yield row("SparseTensorDenseMatMul", **operands("a_", sparse(2, 3)), b=sample(4, 2)).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
