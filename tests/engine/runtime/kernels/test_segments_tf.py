from support.oracle import check_all, parametrize_by_op, row
from support.tensors import INF, NAN, cpu_types, i32, i64, of, sample


def _rows():
    ids = i32(1, 1, 3, 3, 3)
    for name in ("Sum", "Prod", "Max", "Min", "Mean"):
        op = f"Segment{name}"
        for dtype in cpu_types(op):
            yield row(op, data=sample(5, 2, dtype=dtype), segment_ids=ids)
        yield row(op, data=sample(0, 2), segment_ids=i64())
        yield row(op, data=sample(5, 0), segment_ids=ids)
        yield row(op, data=of([1, NAN, -INF, -INF, -INF]), segment_ids=ids)
        for bad in (i32(1, 0), i32(-1, 0), i32(0)):
            yield row(op, data=sample(2), segment_ids=bad).failing()
    for name in ("Sum", "Prod", "Max", "Min"):
        op = f"UnsortedSegment{name}"
        for dtype in cpu_types(op):
            yield row(
                op, data=sample(5, 2, dtype=dtype), segment_ids=i64(3, -1, 0, 3, 0), num_segments=5
            )
        yield row(op, data=sample(2, 2, 3), segment_ids=[[1, 0], [1, 1]], num_segments=2)
        yield row(op, data=sample(3), segment_ids=1, num_segments=2)
        yield row(op, data=sample(0, 3), segment_ids=i32(), num_segments=2)
        yield row(
            op,
            data=of([-INF, INF, NAN, 1, 1, NAN]),
            segment_ids=i32(0, 1, 2, 2, 3, 3),
            num_segments=4,
        )
        yield row(op, data=sample(2), segment_ids=i32(0, 2), num_segments=2).failing()
        yield row(op, data=sample(2), segment_ids=i32(0, 0), num_segments=-1).failing()
        yield row(f"Segment{name}V2", data=sample(5, 2), segment_ids=ids, num_segments=5).compiled()
    for name in ("Sum", "Mean", "SqrtN"):
        op, picks = f"SparseSegment{name}", i64(2, 0, 2, 2, 1)
        for dtype in cpu_types(op):
            data = sample(3, 2, dtype=dtype)
            yield row(op, data=data, indices=picks, segment_ids=ids)
            yield row(
                f"{op}WithNumSegments", data=data, indices=picks, segment_ids=ids, num_segments=6
            )
        yield row(op, data=sample(3, 2), indices=i32(), segment_ids=i32())
        yield row(
            f"{op}WithNumSegments",
            data=sample(3, 2),
            indices=i32(),
            segment_ids=i32(),
            num_segments=2,
        )
        yield row(op, data=sample(2, 2), indices=picks, segment_ids=ids).failing()
        yield row(
            f"{op}WithNumSegments", data=sample(3), indices=picks, segment_ids=ids, num_segments=3
        ).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
