import itertools

from support.oracle import check_all, parametrize_by_op, row
from support.sparse import sparse
from support.tensors import i64, sample


def _rows():
    limits = ({}, {"minlength": 20}, {"maxlength": 3})
    for attrs, binary, weighted in itertools.product(limits, (False, True), (False, True)):
        attrs = {**attrs, "binary_output": binary}
        for shape in ((9,), (3, 5), (1, 4)):
            values = abs(sample(*shape, dtype="int32"))
            yield row(
                "DenseCountSparseOutput",
                values=values,
                weights=sample(*shape) if weighted else i64(),
                **attrs,
            )
            indices, values, dense_shape = sparse(*shape, dtype="int64", density=0.7)
            weights = sample(len(values)) if weighted else i64()
            yield row(
                "SparseCountSparseOutput",
                indices=indices,
                values=abs(values),
                dense_shape=dense_shape,
                weights=weights,
                **attrs,
            )
            yield row(
                "RaggedCountSparseOutput",
                splits=i64(0, 1, 1, len(values)),
                values=abs(values),
                weights=weights,
                **attrs,
            )
    yield row(
        "DenseCountSparseOutput", values=i64(1, -1), weights=i64(), binary_output=False
    ).failing()
    yield row(
        "RaggedCountSparseOutput",
        splits=i64(0, 0, 0),
        values=i64(),
        weights=i64(),
        binary_output=False,
    )


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
