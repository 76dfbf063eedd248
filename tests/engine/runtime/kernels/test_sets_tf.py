import itertools

from support.oracle import check_all, parametrize_by_op, row
from support.sparse import operands, sparse
from support.tensors import sample


def _rows():
    for dtype, group in itertools.product(("int32", "int64", "string"), ((3,), (2, 3))):
        dense, other = sample(*group, 4, dtype=dtype), sample(*group, 3, dtype=dtype)
        a, b = sparse(*group, 5, dtype=dtype), sparse(*group, 4, dtype=dtype, seed=1)
        yield row("SetSize", **operands("set_", a))
        for name in ("a-b", "b-a", "intersection", "union"):
            yield row("DenseToDenseSetOperation", set1=dense, set2=other, set_operation=name)
            yield row(
                "DenseToSparseSetOperation", set1=dense, **operands("set2_", b), set_operation=name
            )
            yield row(
                "SparseToSparseSetOperation",
                **operands("set1_", a),
                **operands("set2_", b),
                set_operation=name,
            )
    yield row("DenseToDenseSetOperation", set1=[[1]], set2=[[1]], set_operation="a-b")
    yield row(
        "DenseToDenseSetOperation", set1=[[1]], set2=[[1], [2]], set_operation="a-b"
    ).failing()
    yield row("SetSize", **operands("set_", sparse(4, 4, dtype="int32", shuffled=True))).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
