import numpy as np

from savedflow.serializer.dtypes import DType
from support.oracle import (
    assert_same,
    check_all,
    parametrize_by_op,
    row,
    run_ours,
    run_theirs,
)
from support.tensors import INF, NAN, cpu_types, extremes, i32, i64, of, sample

COMPARED = {"BoostedTreesBucketize"}


def test_boosted_trees_buckets_are_lower_bounds_that_stop_at_the_last_boundary():
    """Models from TF Transform have this op, but TensorFlow no longer has its kernel."""
    values, edges = extremes("float32"), of([-1, 0, 1.5])
    [ours] = run_ours(
        row("BoostedTreesBucketize", float_values=[values], bucket_boundaries=[edges])
    )
    [bounds] = run_theirs(row("LowerBound", sorted_inputs=edges[None], values=values[None]))
    assert_same(ours, np.minimum(bounds[0], 2))


def _same_set(ours, theirs):
    for got, want in zip(ours, theirs, strict=True):
        assert_same(np.sort(got), np.sort(want))


def _ranking():
    for dtype in cpu_types("TopKV2"):
        for shape, k in (
            ((2, 3, 9), 4),
            ((9,), 1),
            ((9,), 9),
            ((2, 4), 0),
            ((0, 4), 2),
            ((2, 600), 5),
        ):
            yield row("TopKV2", input=sample(*shape, dtype=dtype), k=np.int32(k))
        yield row(
            "NthElement", input=sample(2, 9, dtype=dtype), n=np.int32(2), reverse="int" in dtype
        )
    yield row("TopKV2", input=extremes("int32"), k=np.int64(8), index_type=DType.int64)
    yield row("TopKV2", input=extremes("float32")[:-1], k=np.int32(15))
    yield row("TopKV2", input=sample(2, 5), k=np.int32(2), sorted=False).judged_by(_same_set)
    yield from (row("TopKV2", input=sample(2), k=np.int32(k)).failing() for k in (-1, 3))
    yield row("NthElement", input=sample(2), n=np.int32(2)).failing()
    predictions = of(
        [[1, 1, 0], [3, 2, 1], [NAN, 1, 0], [0, 1, 2], [0, 1, 2], [INF, 0, 1], [0, -INF, 1]]
    )
    for k in (0, 1, 2):
        targets = i64(1, 1, 1, -1, 3, 0, 2)
        yield row("InTopK", predictions=predictions, targets=targets, k=k)
        yield row("InTopKV2", predictions=predictions, targets=targets, k=k)


def _distinct():
    for dtype in ("float32", "bfloat16", "int64", "uint8", "bool", "string"):
        for x in (sample(20, dtype=dtype), sample(0, dtype=dtype)):
            yield row("Unique", x=x)
            yield row("UniqueWithCounts", x=x, out_idx=DType.int64)
        x = sample(3, 2, dtype=dtype)[[0, 1, 0, 2, 1]]
        for op in ("UniqueV2", "UniqueWithCountsV2"):
            yield from (
                row(op, x=x, axis=i32(0)),
                row(op, x=x.T, axis=i64(-1)),
                row(op, x=x[:, 0], axis=i32()),
            )
        if dtype != "bool":
            yield row("ListDiff", x=x[:, 0], y=x[:1, 0])
    yield row("Unique", x=of([NAN, 0, -0.0, NAN, 1]))
    yield row("Unique", x=sample(2, 2)).failing()


def _rows():
    scores = np.random.default_rng(0).normal(size=(4, 300)).astype("float32")
    for axis, largest in [(-1, True), (0, False)]:
        options = {"reduction_dimension": axis, "is_max_k": largest}
        yield row("ApproxTopK", input=scores, k=3, **options).compiled()
    yield from _ranking()
    yield from _distinct()
    for op in ("LowerBound", "UpperBound"):
        for dtype in ("float32", "float16", "int64"):
            yield row(op, sorted_inputs=of([[-1, 0, 0, 3]], dtype), values=extremes(dtype)[None])
        yield row(op, sorted_inputs=sample(2, 0), values=sample(2, 3), out_type=DType.int64)
        yield row(op, sorted_inputs=sample(2, 1), values=sample(3, 1)).failing()
    for dtype in cpu_types("Bucketize"):
        for boundaries in ([-1.0, 0.0, 0.1, 0.1, 2.0], []):
            yield row("Bucketize", input=extremes(dtype), boundaries=boundaries)
        yield row("Bucketize", input=of(1, dtype), boundaries=[1.0])
    yield row("Bucketize", input=sample(2), boundaries=[1.0, 0.0]).failing()
    values, size = of([[1, 1, 7], [0, 3, 1]], "int32"), np.int32(4)
    for dtype in ("float32", "int64"):
        for weights in (sample(0, dtype=dtype), sample(2, 3, dtype=dtype)):
            yield row("Bincount", arr=values, size=size, weights=weights)
            yield row("DenseBincount", input=values, size=size, weights=weights)
            yield row("DenseBincount", input=values.ravel(), size=size, weights=weights.ravel())
        yield row(
            "DenseBincount", input=values, size=size, weights=of([], dtype), binary_output=True
        )
    yield row("DenseBincount", input=values[:0], size=size, weights=of([]))
    yield row("DenseBincount", input=np.int32(2), size=size, weights=of([]))
    yield row("Bincount", arr=i32(-1), size=size, weights=of([])).failing()
    yield row("DenseBincount", input=i32(-1), size=size, weights=of([])).failing()
    for dtype in ("float32", "float64", "int32"):
        yield row(
            "HistogramFixedWidth",
            values=of(np.arange(-30, 60) / 10, dtype),
            value_range=of([-2, 5], dtype),
            nbins=np.int32(10),
        )
    yield row("HistogramFixedWidth", values=sample(2), value_range=of([1, 1]), nbins=size).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
