import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from savedflow.serializer.graph.ir import Shape
from support.oracle import (
    check_all,
    check_either_way,
    parametrize_by_op,
    row,
)
from support.tensors import EVERY_KIND, i32, i64, sample

MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


@st.composite
def _slices(draw):
    length = draw(st.integers(0, 4))
    vectors = {
        name: i32(*draw(st.lists(st.sampled_from(values), min_size=length, max_size=length)))
        for name, values in (
            ("begin", range(-4, 5)),
            ("end", range(-5, 6)),
            ("strides", (1, 1, 1, 2, -1, -2)),
        )
    }
    masks = {name: draw(st.sampled_from((0, 0, 0, 0, 1, 2, 4, 8, 3, 5, 6, 15))) for name in MASKS}
    shape = draw(st.lists(st.sampled_from((3, 4, 1, 0)), min_size=max(length - 1, 0), max_size=4))
    return row("StridedSlice", input=sample(*shape), **vectors, **masks)


@settings(max_examples=400)
@given(_slices())
def test_strided_slice_reads_any_masks_as_tensorflow_does(case):
    check_either_way(case)


def _rows():
    for dtype in EVERY_KIND:
        x = sample(4, 6, dtype=dtype)
        window = {"begin": i64(1, -1), "end": i64(9, 0), "strides": i64(2, -2)}
        yield row("StridedSlice", input=x, **window)
        yield row(
            "StridedSlice",
            input=x,
            begin=i32(1, -1),
            end=i32(2, 0),
            strides=i32(1, 1),
            shrink_axis_mask=3,
        )
        for shape in ((2, 3), (3,), ()):
            yield row(
                "TensorStridedSliceUpdate", input=x, **window, value=sample(*shape, dtype=dtype)
            )
        yield row("Slice", input=x, begin=i32(1, 2), size=i32(-1, 3))
        yield row("Slice", input=x, begin=i64(4, 0), size=i64(0, -1))
        for axis in (np.int32(0), np.int32(-1)):
            yield row("ConcatV2", values=[x, x[::-1]], axis=axis)
            yield row("Concat", concat_dim=axis, values=[x, x[::-1]])
            yield row("Pack", values=[x, x[::-1]], axis=int(axis))
            yield row("Pack", values=[x[0, 0, ...], x[1, 1, ...]], axis=int(axis))
            yield row("Unpack", value=x, num=x.shape[axis], axis=int(axis))
            yield row("Split", axis=axis, value=x, num_split=2)
            yield row("SplitV", value=x, size_splits=i64(1, -1, 0), axis=axis, num_split=3)
        yield row("Unpack", value=x[0], num=6)
    x, first = sample(4, 6), np.int32(0)
    yield row("StridedSlice", input=x, begin=i32(0), end=i32(1), strides=i32(0)).failing()
    yield row("TensorStridedSliceUpdate", input=x, **window, value=sample(2)).failing()
    for begin, size in (((-1, 0), (1, 1)), ((3, 0), (2, 1)), ((0,), (1,)), ((0, 0), (-2, 1))):
        yield row("Slice", input=x, begin=i32(*begin), size=i32(*size)).failing()
    yield row("ConcatV2", values=[x, x[:0]], axis=first)
    yield row("ConcatV2", values=[x, x.T], axis=first).failing()
    yield row("ConcatV2", values=[x, x], axis=np.int32(2)).failing()
    yield row("ConcatOffset", concat_dim=np.int32(1), shape=[i32(2, 3), i32(2, 5), i32(2, 1)])
    yield row("ConcatOffset", concat_dim=first, shape=[i32(2, 3), i32(2, 5)]).failing()
    yield row("Pack", values=[x, x[:1]]).failing()
    yield row("Pack", values=[x[:0], x[:0]], axis=1)
    yield row("ParallelConcat", values=[x[:1], x[2:3]], shape=Shape((2, 6))).traced()
    yield row("Unpack", value=x, num=3).failing()
    yield row("Split", axis=first, value=x[:0], num_split=3)
    yield row("Split", axis=first, value=x, num_split=3).failing()
    for sizes in (i64(1, 2), i64(-1, -1), i64(5, -1)):
        yield row("SplitV", value=x, size_splits=sizes, axis=first, num_split=2).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
