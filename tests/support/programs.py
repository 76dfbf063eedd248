"""Random NumPy programs over matrices, for Hypothesis."""

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st

from savedflow.engine.tracing.control import cond, scan, while_loop
from support.tracing import case

DTYPES = ["bool", "int8", "uint8", "int16", "int32", "uint32", "int64", "float32", "float64"]


def _alike(a, b):
    return b.astype(a.dtype) if a.dtype.kind in "bf" else (b > 0).astype(a.dtype)


# Each step maps two matrices of one shape to another, exactly: rounding would make the
# discontinuous steps disagree for no fault of ours.
STEPS = {
    "add": lambda a, b: a + b,
    "multiply": lambda a, b: a * (b > 0),
    "subtract": lambda a, b: a * 1 - b,
    "halve": lambda a, b: a / 2,
    "floor_divide": lambda a, b: a // (b * 1),
    "remainder": lambda a, b: a % 3,
    "maximum": np.maximum,
    "compare": lambda a, b: a <= b,
    "where": lambda a, b: np.where(a > b, a, 1),
    "clip": lambda a, b: np.clip(a, 1, 3),
    "center": lambda a, b: a + b.sum(0) + b.min(1, keepdims=True),
    "argmax": lambda a, b: a + b.argmax(-1)[:, None],
    "cumsum": lambda a, b: np.cumsum(a, 1),
    "sort": lambda a, b: np.sort(a, 0),
    "permute": lambda a, b: np.take_along_axis(a, np.argsort(b, 1, stable=True), 1),
    "flip": lambda a, b: a[::-1],
    "roll": lambda a, b: np.roll(a, b.shape[0]),
    "refold": lambda a, b: a.T.reshape(a.shape[0], -1),
    "splice": lambda a, b: np.concatenate([a[:, :1], b[:, 1:]], 1),
    "pad": lambda a, b: np.pad(a, ((1, 0), (0, 0)), "edge")[:-1],
    "mask": lambda a, b: a + a[b > 0].sum(),
    "gather": lambda a, b: a[(b[:, 0] > 0) * -1],
    "matmul": lambda a, b: (a > 0) @ (b.T > 1) @ b,
    "size": lambda a, b: a + a.shape[1],
    "float": lambda a, b: a.astype("float32"),
    "cond": lambda a, b: cond(a.sum() > b.sum(), lambda: a + a, lambda: _alike(a, b)),
    "scan": lambda a, b: scan(lambda c, x: (np.maximum(c, x), c), _alike(a, b)[0], a)[1],
    "while": lambda a, b: while_loop(
        lambda s: s[0] < 2, lambda s: (s[0] + 1, s[1][::-1] + a), (0, a)
    )[1],
}


@st.composite
def programs(draw):
    shape = draw(st.tuples(st.integers(1, 4), st.integers(1, 4)))
    inputs = []
    for dtype in draw(st.lists(st.sampled_from(DTYPES), min_size=2, max_size=2)):
        values = [*range(-4, 5), *[np.nan, 0.5] * dtype.startswith("float")]
        size = shape[0] * shape[1]
        items = draw(st.lists(st.sampled_from(values), min_size=size, max_size=size))
        inputs.append(np.reshape(items, shape).astype(dtype))
    earlier = st.integers(0, 3)
    steps = draw(
        st.lists(st.tuples(st.sampled_from(list(STEPS)), earlier, earlier), min_size=2, max_size=7)
    )

    def program(*values):
        for name, *operands in steps:
            values = (STEPS[name](*(values[i % len(values)] for i in operands)), *values)
        return values

    return case(program, *inputs), steps


_PARTS = st.one_of(
    st.slices(3),
    st.integers(-3, 2),
    st.sampled_from([None, ..., True, False]),
    st.sampled_from([[-1], [2, 0], [[0], [-2]], [True, False, True], np.eye(3) > 0]).map(np.array),
)


@st.composite
def indexings(draw):
    """A key of any mix of parts, whose arrays are traced too."""
    x, parts = np.arange(81).reshape(3, 3, 3, 3), draw(st.lists(_PARTS, min_size=1, max_size=4))
    try:
        x[tuple(parts)]
    except IndexError:
        reject()

    def program(x, *arrays):
        remaining = iter(arrays)
        key = tuple(next(remaining) if isinstance(p, np.ndarray) else p for p in parts)
        changed = x.copy()
        changed[key] = -x[key]
        return x[key], changed

    return case(program, x, *(part for part in parts if isinstance(part, np.ndarray)))
