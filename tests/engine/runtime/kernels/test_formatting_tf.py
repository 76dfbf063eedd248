from support.oracle import check_all, parametrize_by_op, row
from support.tensors import extremes, i32, sample


def _rows():
    for dtype in ("float16", "float32", "float64", "int64", "uint8", "bool", "complex64"):
        yield row("StringFormat", inputs=[extremes(dtype)], summarize=-1)
    yield row(
        "StringFormat",
        inputs=["é\"'\\\n\1", sample(9), i32()],
        template="a {} b {}{}",
        placeholder="{}",
    )
    for edge in (1, 2, 3):
        yield row("StringFormat", inputs=[sample(3, 5, 6)], summarize=edge)
    yield row("StringFormat", inputs=[1, 2]).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
