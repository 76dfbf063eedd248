import numpy as np

from support.oracle import (
    check_all,
    parametrize_by_op,
    row,
)
from support.tensors import NAN, cpu_types, of, sample

UNARY = """BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1 BesselK0 BesselK0e BesselK1
BesselK1e BesselY0 BesselY1 Dawsn Digamma Erfinv Expint FresnelCos FresnelSin Lgamma Ndtri
Spence"""


def _rows():
    for op in UNARY.split():
        for dtype in cpu_types(op):
            if op != "BesselY1" or dtype == "float64":  # in float32, TensorFlow's Y1(0) is NaN
                yield row(op, x=of(0, dtype))
            yield row(op, x=of([-2.5, -1, -0.5, 1e-3, 0.3, 0.5, 1, 1.5, 3, 9, NAN], dtype))
            yield row(op, x=of(0.25, dtype))
            yield row(op, x=sample(0, 2, dtype=dtype))
    for dtype in ("float32", "float64"):
        a, x = (
            of([[-1], [0], [0.5], [1], [2], [3], [NAN]], dtype),
            of([-2, -1.5, 0, 0.25, 1, 4, NAN], dtype),
        )
        for op in ("Igamma", "Igammac", "Polygamma"):
            yield row(op, a=a, x=x)
        yield row("Zeta", x=a, q=x)
        grid = np.broadcast_arrays(a[..., None], a, x)
        yield row("Betainc", **dict(zip("abx", grid, strict=True)))
        yield row("Betainc", a=of(0.5, dtype), b=of(2, dtype), x=x)
    yield row("Betainc", a=of([1, 2]), b=of([1]), x=of(0.5)).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
