import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from savedflow.serializer.dtypes import DType
from support.oracle import (
    check,
    check_all,
    parametrize_by_op,
    row,
)
from support.tensors import INF, NAN, cpu_types, of, sample


@st.composite
def _equations(draw):
    sizes = {label: draw(st.sampled_from((2, 3, 1, 0))) for label in "abcd"}
    terms, inputs = [], []
    for seed in range(draw(st.integers(1, 2))):
        labels = draw(st.lists(st.sampled_from("abcd"), max_size=3))
        shapes = [[sizes[label]] for label in labels]
        if draw(st.booleans()):
            position = draw(st.integers(0, len(labels)))
            labels.insert(position, "...")
            shapes.insert(position, draw(st.sampled_from(([], [1], [2], [3, 1], [3, 2]))))
        terms.append(labels)
        inputs.append(sample(*[size for shape in shapes for size in shape], seed=seed))
    used = sorted({label for term in terms for label in term})
    output = [
        label for label in draw(st.permutations(used)) if label == "..." or draw(st.booleans())
    ]
    return row(
        "Einsum", inputs=inputs, equation=f"{','.join(map(''.join, terms))}->{''.join(output)}"
    )


@settings(max_examples=200)
@given(_equations())
def test_einsum_matches_tensorflow_on_any_equation(case):
    check(case)


def _rows():
    flips = [(a, b) for a in (False, True) for b in (False, True)]
    for dtype in cpu_types("MatMul"):
        for a, b in flips:
            x, y = sample(3, 3, dtype=dtype), sample(3, 3, dtype=dtype, seed=1)
            yield row("MatMul", a=x, b=y, transpose_a=a, transpose_b=b)
    for dtype in ("float32", "float16", "bfloat16", "int32", "complex64"):
        for a, b in flips:
            x, y = sample(2, 1, 3, 3, dtype=dtype), sample(4, 3, 3, dtype=dtype)
            yield row("BatchMatMulV2", x=x, y=y, adj_x=a, adj_y=b)
            yield row("BatchMatMulV2", x=x, y=y[0], adj_x=a, adj_y=b)
            yield row("BatchMatMul", x=y, y=y[::-1], adj_x=a, adj_y=b)
        if dtype != "float16":
            yield row("BatchMatMulV3", x=x, y=y, Tout=DType[dtype])
        for equation in ("abcd,ecd->abe", "...ij,...jk->...ki", "aecd,bcd->acbe"):
            yield row("Einsum", inputs=[x, y], equation=equation)
    yield row(
        "BatchMatMulV3", x=of([[100, 100]], "int8"), y=of([[100], [9]], "int8"), Tout=DType.int32
    )
    yield row("SparseMatMul", a=sample(3, 2, dtype="bfloat16"), b=sample(3, 4), transpose_a=True)
    for m, k, n in ((0, 2, 3), (2, 0, 3), (2, 3, 0), (1, 5, 1), (4, 1, 4)):
        yield row("MatMul", a=sample(m, k), b=sample(k, n))
        yield row("BatchMatMulV2", x=sample(2, m, k), y=sample(k, n))
    yield row("MatMul", a=sample(4, 6)[::-1, ::2], b=np.broadcast_to(sample(5), (3, 5)))
    yield row("MatMul", a=of([[INF, 1], [NAN, 0]]), b=of([[0, 1], [1, 1]]))
    yield row("MatMul", a=sample(2, 3), b=sample(2, 3)).failing()
    yield row("MatMul", a=sample(3), b=sample(3, 3)).failing()
    yield row("BatchMatMulV2", x=sample(2, 1, 1), y=sample(3, 1, 1)).failing()
    for equation in ("ab,ab->ab", "abc,bc->a", "ab,bc", "...a,ab->b"):
        yield row("Einsum", inputs=[sample(2, 3), sample(3, 1)], equation=equation).failing()
    yield row("Einsum", inputs=[sample(2, 0), sample(3, 0)], equation="ab,cb->ac")
    yield row("Einsum", inputs=[sample(2, 2, 3), sample(3, 4)], equation="aaB,Bc->a")
    yield row("Einsum", inputs=[sample(1, 3, 2, 4), sample(5, 1, 4)], equation="...ab,...b->...a")
    yield row("Einsum", inputs=[sample(2, 3)], equation="ab->aba")
    yield row("Einsum", inputs=[sample(2, 3), sample(3, 4)], equation="ab,bc->caac")
    for dtype in ("float32", "float16", "int32"):
        yield row("Cross", a=sample(2, 3, dtype=dtype), b=sample(2, 3, dtype=dtype, seed=1))
    yield row("Cross", a=sample(2), b=sample(2)).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
