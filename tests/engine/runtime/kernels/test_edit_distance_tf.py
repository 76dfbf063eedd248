import itertools

import numpy as np

from support.oracle import check_all, parametrize_by_op, row


def _sparse(name, seed, shape, dtype):
    dense = np.random.default_rng(seed).integers(-3, 4, shape)
    indices = np.argwhere(dense > 0)
    parts = indices, dense[dense > 0].astype(dtype), np.array(shape)
    return dict(zip([f"{name}_{p}" for p in ("indices", "values", "shape")], parts, strict=True))


SHAPES = [((9, 3), (8, 6)), ((2, 4, 2), (3, 4, 2)), ((2, 0), (2, 5))]
ROWS = [
    row(
        "EditDistance",
        **_sparse("hypothesis", 0, guessed, dtype),
        **_sparse("truth", 1, true, dtype),
        normalize=normalize,
    )
    for (guessed, true), dtype, normalize in itertools.product(SHAPES, ("i8", "U1"), (True, False))
]


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
