import numpy as np

from support.oracle import (
    check_all,
    parametrize_by_op,
    row,
)
from support.tensors import i32, of, sample


def _bands(op_suffix, x, k, **align):
    packed = row(f"MatrixDiagPart{op_suffix}", input=x, k=k, padding_value=of(9), **align)
    yield packed
    low, high = np.ravel(k)[[0, -1]]
    longest = min(x.shape[-2] + min(high, 0), x.shape[-1] - max(low, 0))
    diagonal = sample(2, *([high - low + 1] if high > low else []), longest)
    yield row(f"MatrixSetDiag{op_suffix}", input=x, diagonal=diagonal, k=k, **align)
    for rows, columns in ((-1, -1), x.shape[-2:], (-1, x.shape[-1])):
        yield row(
            f"MatrixDiag{op_suffix}",
            diagonal=diagonal,
            k=k,
            num_rows=np.int32(rows),
            num_cols=np.int32(columns),
            padding_value=of(9),
            **align,
        )


def _rows():
    for dtype in ("float32", "float16", "int64", "complex64", "bool"):
        for shape in ((2, 3, 4), (3, 2), (0, 2, 2), (2, 0)):
            x = sample(*shape, dtype=dtype)
            yield row("MatrixDiag", diagonal=x)
            yield row("MatrixDiagPart", input=x)
            yield row("MatrixSetDiag", input=x, diagonal=x.diagonal(0, -2, -1)[..., ::-1])
            yield row("MatrixBandPart", input=x, num_lower=-1, num_upper=0)
        if dtype != "bool":
            yield row("Diag", diagonal=sample(2, 3, dtype=dtype))
            yield row("DiagPart", input=sample(2, 3, 2, 3, dtype=dtype))
    x = sample(2, 3, 4)
    for lower, upper in ((0, -1), (1, 2), (3, 4), (-1, -1)):
        yield row("MatrixBandPart", input=x, num_lower=lower, num_upper=upper)
    yield row("MatrixBandPart", input=x, num_lower=4, num_upper=0).failing()
    yield row("DiagPart", input=sample(2, 3)).failing()
    for k in (np.int32(0), i32(-2), i32(-1, 2), i32(1, 3), i32(-2, -1)):
        yield from _bands("V2", x, k)
        for align in ("LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"):
            yield from _bands("V3", x, k, align=align)
    for k in (i32(4), i32(1, 0)):
        yield row("MatrixDiagPartV3", input=x, k=k, padding_value=of(0)).failing()
    yield row("MatrixSetDiagV3", input=x, diagonal=sample(2, 4), k=i32(0)).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
