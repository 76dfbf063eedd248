import numpy as np

from savedflow.serializer.dtypes import DType
from support.oracle import (
    check_all,
    parametrize_by_op,
    row,
)
from support.tensors import INF, NAN, cpu_types, i32, i64, of, sample


def _rows():
    for op in ("Sum", "Prod", "Mean", "Max", "Min", "EuclideanNorm", "All", "Any"):
        logical = op in ("All", "Any")
        for dtype in ["bool"] if logical else cpu_types(op):
            for axis in (i32(0, 2), i64(-1), i32(), 1):
                yield row(
                    op, input=sample(2, 3, 4, dtype=dtype), axis=axis, keep_dims=np.size(axis) == 1
                )
            yield row(op, input=sample(dtype=dtype), axis=i32())
            yield row(op, input=sample(2, 0, dtype=dtype), axis=0)
            if "complex" not in dtype:
                yield row(op, input=sample(2, 0, dtype=dtype), axis=1)
        dtype = "bool" if logical else "float32"
        yield row(op, input=sample(2, 3, dtype=dtype), axis=2).failing()
        yield row(op, input=sample(2, 3, dtype=dtype), axis=i32(1, -1)).failing()
        if not logical:
            yield row(op, input=of([[NAN, 1, 2], [1, 2, NAN], [INF, -INF, 0], [-INF] * 3]), axis=1)
    for op in ("Sum", "Mean"):
        yield row(op, input=np.full((50_000, 2), 0.1, np.float32), axis=0).within(1e-3)
        for axis in (i32(-1), i32(1, 2), i32(0), i32(0, 1, 2), i32(1, 3)):
            yield row(op, input=sample(3, 20, 10, 16), axis=axis, keep_dims=True)
            yield row(op, input=sample(3, 20, 10, 16).T, axis=axis).within(1e-4)
        wide = sample(400, 16)
        wide[:3, 0], wide[2, 1] = (NAN, INF, INF), -INF
        yield row(op, input=wide, axis=1)
        yield row(op, input=i64(2**62 + 1, 2**31 + 5, -(2**61) - 3), axis=0)
        for dtype in ("int8", "uint8", "int32", "int64", "uint64"):
            yield row(op, input=of([np.iinfo(dtype).max] * 3, dtype), axis=0)
    for op in ("ArgMax", "ArgMin"):
        for dtype in cpu_types(op):
            for axis, output in ((0, DType.int64), (-1, DType.int32)):
                yield row(
                    op,
                    input=sample(4, 9, dtype=dtype),
                    dimension=np.int32(axis),
                    output_type=output,
                )
        yield row(
            op,
            input=of(
                [
                    [NAN, 1, 2],
                    [1, NAN, 0],
                    [NAN] * 3,
                    [INF] * 3,
                    [NAN, -INF, -INF],
                    [NAN, INF, INF],
                    [0, INF, -INF],
                ]
            ),
            dimension=1,
        )
        yield row(op, input=sample(0, 2), dimension=1)
        yield row(op, input=sample(3), dimension=0)
        yield row(op, input=sample(0, 2), dimension=0).failing()
        yield row(op, input=sample(2), dimension=1).failing()
    for op in ("Cumsum", "Cumprod", "CumulativeLogsumexp"):
        for dtype in cpu_types(op):
            yield row(op, x=sample(3, 4, dtype=dtype), axis=np.int32(0))
        for exclusive in (False, True):
            for reverse in (False, True):
                for x in (sample(2, 5), sample(2, 0), of([-INF, -INF, 1, INF, 2])):
                    yield row(op, x=x, axis=-1, exclusive=exclusive, reverse=reverse)
        yield row(op, x=sample(2), axis=1).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
