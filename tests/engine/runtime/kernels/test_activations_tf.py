import numpy as np

from support.oracle import (
    check_all,
    parametrize_by_op,
    relatively_close,
    row,
)
from support.tensors import INF, NAN, cpu_types, extremes, i32, i64, of, sample


def _rows():
    names = dict.fromkeys(
        ("Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign"), "features"
    )
    for op, name in {**names, "Sigmoid": "x", "L2Loss": "t"}.items():
        for dtype in cpu_types(op):
            yield row(op, **{name: extremes(dtype)})
            for shape in ((), (0, 2), (3, 7)):
                yield row(op, **{name: sample(*shape, dtype=dtype)})
    for alpha in (0.0, 0.3, 1.0, 2.0, -1.0):
        yield row("LeakyRelu", features=extremes("float32"), alpha=alpha)
    for op in ("Softmax", "LogSoftmax"):
        for dtype in cpu_types(op):
            for shape in ((5,), (0, 3), (3, 0), (2, 3, 7), (300, 10), (4, 300)):
                yield row(op, logits=sample(*shape, dtype=dtype))
        odd = [[1e4, 0, -1e4], [-INF, 0, 1], [-INF] * 3, [INF, 0, 1], [NAN, 0, 1], [0, NAN, 1]]
        for dtype in ("float32", "float64"):
            yield row(op, logits=of(odd, dtype))
        yield row(op, logits=of(1)).failing()
        for shift in (-200, -95, -8, 60, 87, 200):
            yield row(op, logits=sample(2, 300, 9) + shift)
            yield row(op, logits=of([0, -30, -70]) + shift).judged_by(relatively_close)
    dense, sparse = "SoftmaxCrossEntropyWithLogits", "SparseSoftmaxCrossEntropyWithLogits"
    for dtype in cpu_types(dense):
        logits = sample(3, 4, dtype=dtype)
        yield row(dense, features=logits, labels=of(np.eye(3, 4), dtype))
        yield row(dense, features=logits, labels=of([[0.25] * 4], dtype))
    for dtype in cpu_types(sparse):
        yield row(sparse, features=sample(3, 4, dtype=dtype), labels=i64(3, 0, 0))
    yield row(sparse, features=sample(0, 4), labels=i32())
    for label in (-1, 4):
        yield row(sparse, features=sample(1, 4), labels=i32(label)).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
