import numpy as np

from support.oracle import (
    check_all,
    parametrize_by_op,
    relatively_close,
    row,
)
from support.tensors import INF, cpu_types, extremes, of, sample


def _rows():
    for op in ("Erf", "Erfc"):
        for dtype in cpu_types(op):
            for x in (
                extremes(dtype)[np.abs(extremes(dtype)) != INF],
                sample(dtype=dtype),
                sample(0, 2, dtype=dtype),
            ):
                yield row(op, x=x)
        yield row(op, x=of([-INF, -5, 30, INF])).within(0)
        dense = of(np.linspace(-9, 9, 80_000)).reshape(200, -1).T
        yield row(op, x=dense).within(5e-7)
        yield row(op, x=dense).judged_by(relatively_close)
        yield row(op, x=of(np.geomspace(1e-30, 1, 1000))).judged_by(relatively_close)


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
