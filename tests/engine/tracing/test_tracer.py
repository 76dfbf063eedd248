import copy
import math

import numpy as np
import pytest

import savedflow as sf
from savedflow.engine.tracing.builder import is_tracing
from savedflow.serializer.errors import ExecutionError, InvalidArgumentError, TracingError
from support.tracing import assert_agree, case, check, run_ours, traced

ROWS = sf.TensorSpec([None, 4])
TABLE = np.arange(12.0).reshape(3, 4)


def stale_view(x):
    view = x[0]
    x += 1
    return view * 2


def stale_base(x):
    view = x.reshape(-1)
    view += 1
    return x * 2


def into_plain_array(x):
    total = np.zeros(4)
    total += x[0]


def changes_outer(x):
    return sf.cond(x.any(), lambda: x.fill(0), lambda: None)


def escapes(x):
    kept = []
    sf.cond(x.any(), lambda: kept.append(x + 1), lambda: None)
    return kept[0] * 2


REFUSED = [
    (lambda x: 1 if x.sum() > 0 else 2, "sf.cond"),
    (lambda x: np.asarray(x), "plain array"),
    (lambda x: x.tolist(), "plain array"),
    (lambda x: float(x.sum()), "astype"),
    (lambda x: math.exp(x.sum()), "NumPy's functions"),
    (lambda x: np.zeros((x.shape[0], 2)), "np.zeros_like"),
    (lambda x: TABLE[x.argmax(1)], "like=x"),
    (lambda x: np.take(TABLE, x.argmax(1)), "like=x"),
    (lambda x: len(x), r"x.shape\[0\]"),
    (lambda x: list(x), "sf.scan"),
    (lambda x: np.kron(x, x), "np.kron cannot be traced.*tracing.md"),
    (lambda x: np.gcd(x, x), "np.gcd cannot be traced"),
    (lambda x: np.hypot.outer(x, x), "np.hypot.outer cannot be traced"),
    (lambda x: sf.strings.lower(f"{x.shape[0]} rows"), "formatted into text"),
    (lambda x: x.view("int32"), "ndarray.view cannot be traced"),
    (lambda x: {0: 1}.get(x.argmax(), 2), "sf.LookupTable"),
    (lambda x: x + np.ma.masked_less(TABLE[0], 2), "MaskedArray"),
    (lambda x: x * TABLE.view(np.matrix), "matrix"),
    (lambda x: np.isin(x, {1, 2}), "set is not an array"),
    (lambda x: np.exp(x, where=x > 0), "where"),
    (lambda x: np.pad(x, 1, "mean"), "reflect"),
    (lambda x: x.squeeze(), "axis="),
    (lambda x: x + np.ones(3), "do not broadcast"),
    (lambda x: x @ TABLE, "equally long"),
    (lambda x: x.reshape(x.shape[0], 3), "cannot take the shape"),
    (lambda x: x[:, 4], "out of bounds"),
    (lambda x: x[:, [0, -5]], "out of bounds"),
    (lambda x: x[0, 0, 0], "too many indices"),
    (lambda x: x[x], "integers or booleans"),
    (lambda x: x.sum(2), "axis 2"),
    (lambda x: x.astype("i1") + 300, "300"),
    (lambda x: x.astype(int) ** -1, "negative"),
    (lambda x: x.astype(str), "to_number"),
    (lambda x: np.maximum(x * 1j, 0), "complex"),
    (lambda x: sf.cond(x > 0, lambda: 1, lambda: 2), r"\.any\(\)"),
    (lambda x: sf.cond(x.any(), lambda: x, lambda: x > 0), "one type and shape"),
    (lambda x: sf.cond(x.any(), lambda: x, lambda: (x, x)), "one structure"),
    (lambda x: sf.while_loop(np.any, lambda y: y[:, 1:], x), "one type and shape"),
    (lambda x: sf.scan(lambda c, y: y, 0, x), "pair"),
    (lambda x: sf.scan(lambda c, y: (c, y), 0, x.T, length=5), "one length"),
    (stale_view, r"\.copy\(\)"),
    (stale_base, r"\.copy\(\)"),
    (into_plain_array, r"a = a \+ b"),
    (changes_outer, "outer array"),
    (escapes, "outside the function"),
]


@pytest.mark.parametrize(("function", "remedy"), REFUSED)
def test_a_refusal_names_the_users_line_and_the_remedy(function, remedy):
    with pytest.raises(TracingError, match=remedy) as caught:
        traced(function, ROWS)
    lines = [line for *_, line in function.__code__.co_lines()]
    assert any(f"{__file__}:{line}: " in str(caught.value) for line in lines)
    assert not is_tracing()


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: x.reshape(x.shape[0], -1), (None, 12)),
        (lambda x: np.tanh(x @ np.ones((4, 2))).reshape(x.shape[0], -1), (None, 6)),
        (lambda x: x.reshape(x.shape[0] * 3, -1), (None, 4)),
        (lambda x: np.concatenate([x, x], -1)[:, 1:].sum(0), (2, 8)),
        (lambda x: sf.scan(lambda c, y: (c + y, c), x[0], x)[1], (None, 3, 4)),
    ],
)
def test_only_unknown_dimensions_stay_unknown(function, shape):
    library, graph = traced(function, sf.TensorSpec([None, 3, 4]))
    assert graph.outputs.shape == shape
    for batch in (1, 5):
        x = np.ones((batch, 3, 4), "float32")
        assert_agree(run_ours(library, graph, [x])[0], function(x))


def test_an_unknown_rank_allows_what_needs_no_rank():
    library, graph = traced(lambda x: np.where(x > 0, x, 0).reshape(-1, 2), sf.TensorSpec(None))
    x = np.float32([[[1, -1, 2, 3]]])
    assert run_ours(library, graph, [x])[0].tolist() == [[1, 0], [2, 3]]
    with pytest.raises(TracingError, match="number of axes"):
        traced(lambda x: x.T, sf.TensorSpec(None))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[np.array([3])],
        lambda x: x[np.array([-4])],
        lambda x: x.T[[0], [3]],
        lambda x: x[x[0] > 0],
        lambda x: x[x[1:, 0] > 0],
        lambda x: np.split(x, 2),
        lambda x: x[:0].argmax(0),
        lambda x: x[:0].max(0),
        lambda x: np.repeat(x, x[:, 0].astype(int) - 1, 0),
        lambda x: sf.scan(lambda c, y: (c, y), 0, (x[1:], x)),
    ],
)
def test_what_numpy_refuses_for_its_size_fails_when_run(function):
    with pytest.raises((ValueError, IndexError)):
        function(TABLE)
    library, graph = traced(function, sf.TensorSpec([None, 4], "float64"))
    with pytest.raises(ExecutionError):
        run_ours(library, graph, [TABLE])


def test_a_plain_array_is_recorded_as_it_was_when_used():
    def function(x):
        weights = np.ones(4)
        first = x * weights
        weights *= 2
        return first, x * weights, copy.deepcopy(x)

    check([case(function, TABLE)])


def test_a_large_array_is_stored_once_outside_the_graph():
    large = np.arange(4000.0).reshape(4, -1)

    def function(x):
        return sf.cond(x.any(), lambda: x @ large, lambda: x @ large.copy()) + large[0, :1]

    library, graph = traced(function, sf.TensorSpec([None, 4], "float64"))
    assert [capture.source.shape for capture in graph.captures] == [(4, 1000)]
    nodes = [node for each in library.functions.values() for node in each.nodes]
    assert max(node.attrs["value"].size for node in nodes if node.op == "Const") < 10
    assert_agree(run_ours(library, graph, [TABLE])[0], function(TABLE))


def test_a_variable_is_never_frozen_into_the_graph():
    variable = sf.Variable(np.ones(4, "float32"))
    for freeze in (np.asarray, sf.Variable.numpy, lambda v: float(v[0]), lambda v: bool(v[0])):
        with pytest.raises(TracingError):
            traced(lambda x, freeze=freeze: x * freeze(variable), ROWS)
    library, graph = traced(lambda: np.exp(variable * 0) + variable.sum() + variable.T[[0]])
    variable.assign_add(1)
    assert run_ours(library, graph, [])[0].tolist() == [11] * 4


def test_an_update_of_the_wrong_shape_or_type_is_refused():
    variable = sf.Variable(np.zeros(3, "int32"))
    for update in (
        lambda x: variable.assign(x[0].astype("i4")),
        lambda x: variable.assign(x[:, 0]),
    ):
        with pytest.raises(TracingError, match="must be int32"):
            traced(update, ROWS)
    with pytest.raises(InvalidArgumentError, match="cannot be added"):
        variable.assign_add([1, 2])
    library, graph = traced(lambda x: variable.assign(x[:, 0].astype("i4")), ROWS)
    with pytest.raises(ExecutionError):
        run_ours(library, graph, [np.ones((2, 4), "float32")])
    assert variable.tolist() == [0, 0, 0]
