import itertools

import numpy as np

from support.oracle import check_all, parametrize_by_op, row
from support.sparse import operands, sparse
from support.tensors import i32, i64, of, sample


def _to_dense(indices, values, shape, default, **attrs):
    return row(
        "SparseToDense",
        sparse_indices=indices,
        output_shape=shape,
        sparse_values=values,
        default_value=default,
        **attrs,
    )


def _rows():
    for dtype, density in itertools.product(("float32", "int64", "string"), (0, 0.3)):
        default = sample(dtype=dtype, seed=1)
        for dims in ((6, 3), (5, 2, 4)):
            tensor = sparse(*dims, dtype=dtype, density=density)
            shuffled = sparse(*dims, dtype=dtype, density=density, shuffled=True)
            yield _to_dense(*tensor, default)
            yield _to_dense(*shuffled, default, validate_indices=False)
            yield row("SparseReorder", **operands("input_", shuffled))
            for each in (tensor, shuffled):
                yield row(
                    "SparseFillEmptyRows",
                    **operands("", each, "dense_shape"),
                    default_value=default,
                )
            for new in (i64(-1), i64(2, -1), i64(*dims), i64(1, *dims[::-1])):
                yield row(
                    "SparseReshape", input_indices=tensor[0], input_shape=tensor[2], new_shape=new
                )
            for start, size in ((0, 2), (1, 9), (4, 1)):
                yield row(
                    "SparseSlice",
                    **operands("", tensor),
                    start=np.full(len(dims), start),
                    size=np.full(len(dims), size),
                )
            for axis, parts in ((0, 4), (1, 2), (-1, 1)):
                yield row("SparseSplit", split_dim=axis, **operands("", tensor), num_split=parts)
                pair = zip(tensor, sparse(*dims, dtype=dtype, seed=1), strict=True)
                yield row("SparseConcat", **operands("", pair, "shapes"), concat_dim=axis)
        yield row(
            "RaggedFillEmptyRows",
            value_rowids=i64(1, 1, 3),
            values=sample(3, dtype=dtype),
            nrows=5,
            default_value=default,
        )
    yield _to_dense(i32(1, 3), 5, i32(4), 0)
    yield _to_dense(np.int32(1), True, i32(4), False)
    for indices in (i32(3, 1), i32(1, 1), i32(-1, 1), i32(1, 4)):
        yield _to_dense(indices, 5, i32(4), 0).failing()
    yield row(
        "SparseFillEmptyRows", **operands("", sparse(0, 0), "dense_shape"), default_value=of(1)
    )
    yield row(
        "SparseFillEmptyRows", indices=[[2, 0]], values=[1], dense_shape=[2, 1], default_value=0
    ).failing()
    yield row("SparseReshape", input_indices=sparse(0, 2)[0], input_shape=[0, 2], new_shape=[-1, 4])
    for new in (i64(4), i64(-1, -1), i64(4, -1)):
        yield row(
            "SparseReshape", input_indices=[[0, 1]], input_shape=[2, 3], new_shape=new
        ).failing()
    for dims, binary in itertools.product(((9,), (3, 5)), (False, True)):
        indices, values, shape = sparse(*dims, dtype="int64", density=0.7)
        for weights in (of([]), sample(len(values))):
            yield row(
                "SparseBincount",
                indices=indices,
                values=abs(values),
                dense_shape=shape,
                size=4,
                weights=weights,
                binary_output=binary,
            )


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
