import itertools

import numpy as np
import pytest
import tensorflow as tf

from savedflow.engine.runtime.kernels import ragged
from savedflow.serializer.dtypes import DType
from support.oracle import (
    assert_same,
    check_all,
    parametrize_by_op,
    row,
    run_ours,
)
from support.tensors import i32, i64, of, sample

COMPARED = {"RaggedTensorToVariant", "RaggedTensorFromVariant"}
OUTER, INNER = i64(0, 3, 3, 4), i64(0, 2, 2, 5, 6)


def _to_dense(shape, values, default, partitions, kinds):
    return row(
        "RaggedTensorToTensor",
        shape=shape,
        values=values,
        default_value=default,
        row_partition_tensors=partitions,
        row_partition_types=kinds,
    )


def _rows():
    for dtype, inner, nested in itertools.product(
        ("float32", "string"), ((), (2,)), ([INNER], [OUTER, INNER])
    ):
        values, default = sample(6, *inner, dtype=dtype), sample(dtype=dtype, seed=1)
        yield row("RaggedTensorToSparse", rt_nested_splits=nested, rt_dense_values=values)
        ids = [np.repeat(np.arange(len(splits) - 1), np.diff(splits)) for splits in nested]
        for shape in (-1, *([size] * (len(nested) + 1) + list(inner) for size in (-1, 0, 2, 5))):
            yield _to_dense(shape, values, default, nested, ["ROW_SPLITS"] * len(nested))
            yield _to_dense(
                shape,
                values,
                sample(*inner, dtype=dtype),
                [5, *ids],
                ["FIRST_DIM_SIZE"] + ["VALUE_ROWIDS"] * len(ids),
            )
        for indices in (i32(2, 0, 1, 0), i32(), i32(0, 2, 2, 1).reshape(2, 2), np.int32(2)):
            yield row(
                "RaggedGather",
                params_nested_splits=nested,
                params_dense_values=values,
                indices=indices,
                OUTPUT_RAGGED_RANK=len(nested) + indices.ndim - 1,
            )
    for splits in (i64(0), i64(0, 0, 0)):
        yield _to_dense(-1, of([]), of(1), [splits], ["ROW_SPLITS"])
        yield _to_dense([-1, 3], of([]), of(1), [splits], ["ROW_SPLITS"])
        yield row("RaggedTensorToSparse", rt_nested_splits=[splits], rt_dense_values=of([]))
    yield _to_dense([2, 2, 2], sample(6), of(0), [INNER], ["ROW_SPLITS"]).failing()
    yield row(
        "RaggedGather",
        params_nested_splits=[INNER],
        params_dense_values=sample(6),
        indices=[4],
        OUTPUT_RAGGED_RANK=1,
    ).failing()
    for dtype in ("int32", "int64", "float32"):
        yield row(
            "RaggedRange",
            starts=of([0, 5, 8, 2], dtype),
            limits=of([3, 5, -1, 0], dtype),
            deltas=of([2, 1, -4, 1], dtype),
        )
        yield row(
            "RaggedRange",
            starts=of(0, dtype),
            limits=of([3, 0], dtype),
            deltas=of(1, dtype),
            Tsplits=DType.int32,
        )
    yield row("RaggedRange", starts=of(0), limits=of(1), deltas=of(0.1))
    yield row("RaggedRange", starts=0, limits=3, deltas=0).failing()
    for weights, binary in itertools.product((of([]), sample(6)), (False, True)):
        yield row(
            "RaggedBincount",
            splits=INNER,
            values=i64(1, 1, 0, 9, 2, 2),
            size=3,
            weights=weights,
            binary_output=binary,
        )


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)


@pytest.mark.parametrize("nested", [[INNER], [OUTER, INNER]])
@pytest.mark.parametrize("picks", [None, 0, [2, 1, 0], [[0, 1], [2, 2]]])
def test_rows_survive_as_variants(nested, picks):
    values, batched = sample(6, 2), picks is not None
    theirs = tf.raw_ops.RaggedTensorToVariant(
        rt_nested_splits=nested, rt_dense_values=values, batched_input=batched
    )
    (ours,) = run_ours(
        row(
            "RaggedTensorToVariant",
            rt_nested_splits=nested,
            rt_dense_values=values,
            batched_input=batched,
        )
    )
    if batched:
        ours, theirs = ours[np.array(picks), ...], tf.gather(theirs, picks)
    ranks = {"input_ragged_rank": -1, "output_ragged_rank": len(nested) - batched + ours.ndim}
    want = tf.raw_ops.RaggedTensorFromVariant(encoded_ragged=theirs, Tvalues=tf.float32, **ranks)
    got = ragged.from_variant(ours, Tvalues=DType.float32, Tsplits=DType.int64, **ranks)
    for one, other in zip(tf.nest.flatten(got), tf.nest.flatten(want), strict=True):
        assert_same(one, other.numpy())
