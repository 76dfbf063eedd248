import numpy as np
import pytest
import tensorflow as tf

from savedflow.serializer.graph import nesting
from support.lowerings import ROWS
from support.tracing import case, check, traced
from support.tracing_tf import imported, run_theirs

STEP = 1e-6
UFUNCS = [name for name in ROWS if name.startswith("ufunc ") and name != "ufunc options"]
SMOOTH = {
    name: [
        case(c.function, *(x.astype("f8") if x.dtype == "f4" else x for x in c.inputs))
        for c in cases
        if any(x.dtype in ("f4", "f8") and x.size and np.isfinite(x).all() for x in c.inputs)
    ]
    for name, cases in ROWS.items()
    if not any(word in name for word in ("ufunc ", "type", "exact", "weak", "optimizer"))
}
SMOOTH["ufuncs"] = [
    case(ufunc, *np.array([[0.3, 0.62], [0.83, 0.27]])[: ufunc.nin] + (ufunc is np.arccosh))
    for ufunc in (ROWS[name][0].function for name in UFUNCS)
    if "d" * ufunc.nin + "->d" in ufunc.types
]


@pytest.mark.parametrize("name", [name for name in ROWS if name not in UFUNCS])
def test_tensorflow_agrees_with_numpy(name):
    check(ROWS[name], run_theirs)


def test_tensorflow_agrees_with_numpy_on_every_ufunc():
    check([c for name in UFUNCS for c in ROWS[name]], run_theirs)


def loss(c, distance):
    """One number from all of a case's float results, with its inputs moved by ``distance``."""
    random = np.random.default_rng(1)
    inputs = [
        x + distance * random.normal(size=x.shape)
        if x.dtype == "f8"
        else np.asarray(x, like=distance * np.ones(1))
        for x in c.inputs
    ]
    results = nesting.flatten(c.function(*inputs))
    return sum(np.sin(x).sum() for x in results if getattr(x, "dtype", None) == "f8") + distance


@pytest.mark.parametrize("name", [name for name, cases in SMOOTH.items() if cases])
def test_tensorflow_gives_the_slope_that_numpy_shows(name):
    cases = SMOOTH[name]
    specs = case(None, np.zeros(len(cases))).specs(unknown=False)
    library, graph = traced(lambda d: sum(loss(c, d[i]) for i, c in enumerate(cases)), *specs)
    theirs, (distances,), (total,) = imported(library, graph)
    with tf.compat.v1.Session(graph=theirs) as session, theirs.as_default():
        (slopes,) = session.run(tf.gradients(total, distances), {distances: np.zeros(len(cases))})
    expected = [(loss(c, STEP) - loss(c, -STEP)) / (2 * STEP) for c in cases]
    np.testing.assert_allclose(slopes, expected, rtol=1e-4, atol=1e-4)
