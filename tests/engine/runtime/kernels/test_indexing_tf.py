import numpy as np

from support.oracle import (
    check_all,
    parametrize_by_op,
    row,
)
from support.tensors import EVERY_KIND, cpu_types, extremes, i32, i64, of, sample


def _gathers():
    for dtype in EVERY_KIND:
        x = sample(2, 3, 4, dtype=dtype)
        for indices in (1, i32(1, 0, 1), [[0], [1]], i64()):
            yield row("Gather", params=x, indices=indices)
            yield from (row("GatherV2", params=x, indices=indices, axis=a) for a in (1, -1))
        yield row("GatherV2", params=x[0, 0], indices=2, axis=0)
        for indices in (
            [1, 2, 3],
            [[1], [0]],
            [[[1, 2]], [[0, 0]]],
            np.zeros((2, 0), int),
            np.zeros((0, 2), int),
        ):
            yield row("GatherNd", params=x, indices=indices)
    x = sample(2, 3, 4, 2)
    for shape, axis, batch in (
        ((2, 5), 1, 1),
        ((2, 5, 2), 2, 1),
        ((2, 3), 2, 2),
        ((2, 3, 1), 3, -1),
        ((2,), 2, 1),
        ((2, 0), 1, 1),
    ):
        yield row(
            "GatherV2",
            params=x,
            indices=sample(*shape, dtype="uint8").astype(int) % 2,
            axis=axis,
            batch_dims=batch,
        )
    for bad in (-1, 2):
        yield row("GatherV2", params=x, indices=i32(0, bad), axis=0).failing()
        yield row("GatherNd", params=x, indices=[[bad, 0]]).failing()
        yield row("GatherNd", params=x, indices=[[bad, 0], [1, 1]], bad_indices_policy="IGNORE")
    yield row("GatherV2", params=x, indices=i32(0), axis=4).failing()
    yield row("GatherV2", params=x, indices=[[0]] * 3, axis=1, batch_dims=1).failing()
    yield row("GatherV2", params=sample(2, 0), indices=i32(5), axis=0)


def _scatters():
    places = (
        ([[1], [0], [1]], (3, 3)),
        ([[[1, 2]], [[0, 0]]], (2, 1)),
        (np.zeros((0, 1), int), (0, 3)),
    )
    for name in ("Update", "Add", "Sub", "Max", "Min"):
        op = f"TensorScatter{name}"
        for dtype in set(cpu_types(op)) & {*EVERY_KIND, "float16", "uint8"}:
            for indices, shape in places:
                yield row(
                    op,
                    tensor=sample(2, 3, dtype=dtype),
                    indices=indices,
                    updates=sample(*shape, dtype=dtype),
                )
        for bad in (-1, 2):
            case = {"tensor": sample(2), "indices": [[bad], [0]], "updates": of([5, 6])}
            yield row(op, **case).failing()
            yield row(op, **case, bad_indices_policy="IGNORE")
        yield row(op, tensor=sample(2, 3), indices=[[0]], updates=sample(1, 1)).failing()
    for indices, shape in places:
        for dtype in ("float32", "int32", "bool", "complex64"):
            yield row(
                "ScatterNd", indices=indices, updates=sample(*shape, dtype=dtype), shape=i64(2, 3)
            )
        yield row(
            "ScatterNdNonAliasingAdd", input=sample(2, 3), indices=indices, updates=sample(*shape)
        )
    yield row("ScatterNd", indices=[[2]], updates=sample(1), shape=i64(2)).failing()
    yield row("ScatterNd", indices=i64(1, 0), updates=sample(2), shape=i64(3)).failing()
    yield row(
        "TensorScatterUpdate", tensor=sample(3), indices=i64(1, 0), updates=sample(2)
    ).failing()
    yield row("ScatterNd", indices=i64(1), updates=sample(1, 2), shape=i64(3, 2)).failing()


def _rows():
    for op in ("InplaceAdd", "InplaceSub", "InplaceUpdate"):
        x = np.arange(6, dtype="float32").reshape(3, 2)
        yield row(op, x=x, i=np.int32([2, -1, 3]), v=x + 10)
        yield row(op, x=x, i=np.int32([0]), v=x).failing()
    yield from _gathers()
    yield from _scatters()
    for dtype in EVERY_KIND:
        x, y = sample(3, 2, dtype=dtype), sample(3, 2, dtype=dtype, seed=1)
        for partitions in (i32(2, 0, 2), np.int32(1), of([[0, 1]] * 3, "int32")):
            yield row("DynamicPartition", data=x, partitions=partitions, num_partitions=3)
        yield row(
            "DynamicStitch", indices=[i32(3, 0, 1), np.int32(2), i32(0, 4, 4)], data=[x, y[0], y]
        )
        yield row("ParallelDynamicStitch", indices=[i32(2, 0, 1), i32()], data=[x, y[:0]])
        for condition in (True, [True, False, True], sample(3, 2, dtype="bool")):
            yield row("Select", condition=condition, x=x, y=y)
        yield row("SelectV2", condition=[[[True]], [[False]]], t=x, e=y[0, 0, ...])
        yield row("SelectV2", condition=False, t=x[0, 0, ...], e=y[0, 0, ...])
    for dtype in ("bool", "float32", "int64", "uint8", "complex64"):
        yield from (
            row("Where", condition=sample(*s, dtype=dtype)) for s in ((4,), (2, 3, 2), (0, 2))
        )
    yield row("Where", condition=extremes("float32"))
    yield row("DynamicPartition", data=sample(2), partitions=i32(0, 2), num_partitions=2).failing()
    yield row("DynamicStitch", indices=[i32(-1, 0)], data=[sample(2)]).failing()
    yield row("Select", condition=[True, False], x=sample(3, 2), y=sample(3, 2)).failing()
    yield row("SelectV2", condition=[True, False], t=sample(3), e=sample(3)).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
