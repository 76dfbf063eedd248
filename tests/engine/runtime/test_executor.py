import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from savedflow.engine.runtime import registry, reuse
from savedflow.engine.runtime.cells import VariableCell, handle
from savedflow.engine.runtime.executor import Executor
from savedflow.engine.runtime.pruning import prune
from savedflow.engine.runtime.usage import VariableUse, variable_use
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import (
    CorruptModelError,
    ExecutionError,
    InvalidArgumentError,
    UnsupportedError,
)
from savedflow.serializer.graph.ir import Argument, Function, FunctionRef, Node, Output, Shape
from savedflow.serializer.graph.library import Library
from savedflow.serializer.graph.ops import OpSignature, Port

F32, RESOURCE = DType.float32, DType.resource
LARGE = np.linspace(-1, 1, 2**14, dtype=np.float32).reshape(128, 128)


def node(name, op, *inputs, after=(), **attrs):
    return Node(name, op, tuple(map(Output.parse, inputs)), attrs, tuple(after))


def const(name, value):
    return node(name, "Const", value=np.asarray(value, np.float32), dtype=F32)


def read(name, variable, after=()):
    return node(name, "ReadVariableOp", variable, after=after, dtype=F32)


def call(name, callee, *inputs):
    types = {"Tin": (F32,) * len(inputs), "Tout": (F32,)}
    return node(name, "StatefulPartitionedCall", *inputs, f=FunctionRef(callee), **types)


def function(inputs, nodes, returns, name="f"):
    """Arguments whose names start with v are variables."""
    return Function(
        name,
        tuple(Argument(each, RESOURCE if each[0] == "v" else F32) for each in inputs.split()),
        tuple(Argument(each, F32) for each in returns.split()),
        tuple(nodes),
        tuple(map(Output.parse, returns.split())),
    )


def executor(*functions, **custom_ops):
    return Executor(Library({each.name: each for each in functions}, custom_ops))


def variable(value):
    return VariableCell(F32, value=np.array(value, np.float32))


@pytest.fixture
def custom(monkeypatch):
    """Registers a kernel of one input until the test ends, and gives the op's signature."""
    registry.kernels()

    def register(op, kernel, outputs=1, **defaults):
        monkeypatch.setitem(registry.kernels(), op, registry.Kernel(kernel, False, (), False))
        registry.register_kernel(op)(kernel)
        ports = tuple(Port(f"y{i}", F32) for i in range(outputs))
        return OpSignature(op, (Port("x", F32),), ports, defaults, stateful=False)

    return register


def test_a_chain_of_5000_nodes_listed_backwards():
    chain = [node(f"n{i + 1}", "AddV2", f"n{i}", "one") for i in range(5000)]
    f = function("n0", [*reversed(chain), const("one", 1)], "n5000")
    assert executor().call(f, [np.array(2, np.float32)]) == [5002]


def test_calls_nested_more_deeply_than_are_inlined():
    functions = [
        function("x", [call("c", f"f{i + 1}", "x"), node("y", "Neg", "c")], "y", f"f{i}")
        for i in range(101)
    ]
    assert executor(*functions, function("x", [], "x", "f101")).call("f0", [np.ones(1)]) == [-1]


def test_missing_ops_are_all_listed_before_anything_runs():
    inner = function("x", [node("y", "Zeta2000", "x")], "y", "inner")
    nodes = [
        node("write", "AssignVariableOp", "v", "x"),
        call("c", "inner", "x"),
        node("y", "Alpha2000", "c", after=["write"]),
        node("unused", "Unused2000", "x"),
    ]
    cell = variable(0)
    with pytest.raises(UnsupportedError, match=r': Alpha2000, Zeta2000\..*runtime="tensorflow"'):
        executor(inner).call(function("x v", nodes, "y"), [np.ones((), "f4"), handle(cell)])
    assert cell.read() == 0


def test_a_failing_op_names_its_node_and_function():
    inner = function("x", [node("product", "MatMul", "x", "x")], "product", "inner")
    with pytest.raises(ExecutionError, match=r"'product' \(MatMul\) in 'inner'.*\[2, 3\]"):
        executor(inner).call(function("x", [call("c", "inner", "x")], "c"), [np.ones((2, 3))])


def test_a_constant_that_fails_does_so_only_when_called():
    nodes = [const("a", [1, 2]), const("b", [1, 2, 3]), node("sum", "AddV2", "a", "b")]
    with pytest.raises(ExecutionError, match="'sum'"):
        executor().call(function("", nodes, "sum"), [])


def test_a_check_behind_a_control_edge_is_not_dropped():
    nodes = [
        node("check", "CheckNumerics", "x", message=b"bad x"),
        node("alias", "Identity", "check"),
        node("y", "Identity", "x", after=["alias"]),
    ]
    with pytest.raises(ExecutionError, match="bad x"):
        executor().call(function("x", nodes, "y"), [np.array(np.nan)])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("y", "Neg", "z"), node("z", "Neg", "y")], "depends on itself"),
        ([node("y", "Neg", "gone")], "'gone'"),
        ([node("y", "Neg", "x:1")], "no tensor 'x:1'"),
        ([node("y", "Neg", "x", "x")], "2 inputs, not 1"),
        ([node("y", "AddN", "x")], "without attribute 'N'"),
        ([call("y", "gone", "x")], "'gone'"),
    ],
)
def test_a_malformed_function_is_refused(nodes, message):
    with pytest.raises(CorruptModelError, match=message):
        executor().call(function("x", nodes, "y"), [np.ones(1)])


def test_pruning_names_what_is_unknown_or_unfed():
    nodes = [node("x", "Placeholder", dtype=F32), node("y", "Neg", "x", T=F32)]
    running, nodes = executor(), {each.name: each for each in nodes}
    for fetch in (Output("z"), Output("y", 1)):
        with pytest.raises(InvalidArgumentError, match="The graph has no"):
            prune(running.library, nodes, [], [fetch])
    with pytest.raises(InvalidArgumentError, match="signature 's' depends on the placeholder 'x'"):
        running.call(prune(running.library, nodes, [], [Output("y")], name="signature 's'"), [])


def test_control_edges_decide_the_order_of_reads_and_writes():
    nodes = [
        read("new", "v", after=["write"]),
        node("write", "AssignVariableOp", "v", "x", after=["old"]),
        read("old", "v"),
    ]
    inputs = [np.array(5, np.float32), handle(variable(1))]
    assert executor().call(function("x v", nodes, "old new"), inputs) == [1, 5]


def test_what_is_computed_from_variables_follows_assignments():
    nodes = [read("w", "v"), node("root", "Sqrt", "w"), node("y", "Mul", "root", "x")]
    f, cell, running = function("x v", nodes, "y"), variable(LARGE * 0 + 4), executor()
    for root in (2, 3):
        for _ in range(2):
            np.testing.assert_array_equal(running.call(f, [LARGE, handle(cell)])[0], LARGE * root)
        cell.assign(LARGE * 0 + 9)
    other = handle(variable(LARGE * 0 + 16))
    np.testing.assert_array_equal(running.call(f, [LARGE, other])[0], LARGE * 4)


@pytest.mark.parametrize("rows", [1, 2, 9, 32, 33])
@pytest.mark.parametrize("columns", [1024, 1000])
def test_a_few_rows_times_large_weights_follow_assignments(rows, columns):
    f = function("x v", [read("w", "v"), node("y", "MatMul", "x", "w")], "y")
    runner, rng = executor(f), np.random.default_rng(0)
    x = rng.integers(-9, 9, (rows, 1200)).astype(np.float32)[:, ::2]
    weights = variable(np.zeros((600, columns)))
    for _ in range(2):
        new = rng.integers(-9, 9, (600, columns))
        weights.assign(new.astype(np.float32))
        np.testing.assert_array_equal(runner.call(f, [x, handle(weights)])[0], x.astype(int) @ new)


def test_inputs_and_outputs_stay_the_callers_own():
    nodes = [node("write", "AssignVariableOp", "v", "x"), read("y", "v", ["write"]), const("c", 3)]
    f, cell, running, x = function("x v", nodes, "y c x"), variable(0), executor(), np.ones(2, "f4")
    for output in running.call(f, [x, handle(cell)]):
        output[...] = -1
    assert x.tolist() == [1, 1]
    x[...] = 7
    assert cell.read().tolist() == [1, 1]
    assert running.call(f, [x, handle(cell)])[1] == 3


@pytest.mark.parametrize(
    ("holder", "held"),
    [
        (node("kept", "Identity", "a"), -LARGE),
        (node("kept", "Transpose", "a", "axes"), -LARGE.T),
        (node("kept", "AddN", "a", N=1), -LARGE),
        (node("kept", "Mul", "a", "a"), LARGE**2),
    ],
)
def test_an_array_that_is_still_held_is_not_overwritten(holder, held):
    axes = node("axes", "Const", value=np.array([1, 0]))
    nodes = [axes, node("a", "Neg", "x"), holder, node("b", "Relu", "a"), node("y", "Neg", "b")]
    x = LARGE.copy()
    kept, y = executor().call(function("x", nodes, "kept y"), [x])
    np.testing.assert_array_equal(kept, held)
    np.testing.assert_array_equal(y, -np.maximum(-LARGE, 0))
    np.testing.assert_array_equal(x, LARGE)


@pytest.mark.parametrize("kept", ["x", "a", "flat", "column"])
def test_a_reshaped_array_is_overwritten_only_if_nothing_else_shows_it(kept):
    nodes = [
        node("all", "Const", value=np.array([-1])),
        node("last", "Const", value=np.array(-1)),
        node("a", "Neg", "x"),
        node("flat", "Reshape", "a", "all"),
        node("column", "ExpandDims", "flat", "last"),
        node("y", "Relu", "column"),
        node("given", "Reshape", "x", "all"),
        node("z", "Relu", "given"),
        node("later", "Mul", kept, kept),
    ]
    x = LARGE.copy()
    later, y, _ = executor().call(function("x", nodes, "later y z"), [x])
    np.testing.assert_array_equal(later.ravel(), LARGE.ravel() ** 2)
    np.testing.assert_array_equal(y, np.maximum(-LARGE, 0).reshape(-1, 1))
    np.testing.assert_array_equal(x, LARGE)


def test_overwriting_keeps_broadcasting_and_layouts():
    x, bias = LARGE.reshape(1, 128, 1, 128), LARGE[0]
    nodes = [
        node("a", "Neg", "x"),
        node("first", "BiasAdd", "a", "bias", data_format=b"NCHW"),
        node("b", "Neg", "m"),
        node("wider", "Sub", "first", "b"),
    ]
    (y,) = executor().call(function("x bias m", nodes, "wider"), [x, bias, LARGE[:3]])
    np.testing.assert_array_equal(y, -x + bias[:, None, None] + LARGE[:3])


def test_a_value_is_freed_after_its_last_use(custom):
    made = []

    def fresh(x):
        assert all(earlier() is None for earlier in made[:-1])
        made.append(weakref.ref(result := x + 1))
        return result

    chain = [node(f"n{i + 1}", "Fresh", f"n{i}") for i in range(5)]
    running = executor(Fresh=custom("Fresh", fresh))
    assert running.call(function("n0", chain, "n5"), [np.zeros(1)]) == [5]


def test_a_users_kernel_gets_attributes_and_runs_in_every_call(custom):
    calls = []

    def both(x, *, scale, shift):
        calls.append(x)
        return x * scale, x + shift

    running = executor(Both=custom("Both", both, outputs=2, scale=2.0, shift=1.0))
    f = function("", [const("c", 3), node("y", "Both", "c", shift=10.0)], "y y:1")
    assert running.call(f, []) == running.call(f, []) == [6, 13]
    assert len(calls) == 2
    with pytest.raises(InvalidArgumentError, match="own kernel for Relu"):
        registry.register_kernel("Relu")


def test_a_users_kernel_must_return_the_ops_type(custom):
    running = executor(
        Wide=custom("Wide", lambda x: x.astype(np.float64)), Text=custom("Text", lambda x: "text")
    )
    (y,) = running.call(function("x", [node("y", "Wide", "x")], "y"), [LARGE])
    assert y.dtype == np.float32
    with pytest.raises(ExecutionError, match="must be float32"):
        running.call(function("x", [node("y", "Text", "x")], "y"), [LARGE])


def test_calls_from_several_threads_lose_no_update():
    nodes = [node("add", "AssignAddVariableOp", "v", "x"), node("y", "Square", "x")]
    f, cell, running = function("x v", nodes, "y"), variable(0), executor()
    start = threading.Barrier(4)

    def work(number):
        start.wait()
        inputs = [np.array(number, np.float32), handle(cell)]
        return {running.call(f, inputs)[0].item() for _ in range(300)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [{0}, {1}, {4}, {9}]
    assert cell.read() == 300 * 6


def test_executors_share_no_resource():
    declared = node("w", "VarHandleOp", dtype=F32, shape=Shape(()), shared_name=b"weight")
    first, second = executor(), executor()
    first.variable(declared).assign(np.ones((), np.float32))
    assert first.variable(declared).read() == 1
    assert not second.variable(declared).initialized


def test_static_tables_of_two_functions_differ_despite_their_names():
    table = node("t", "HashTableV2", shared_name=b"t", key_dtype=DType.int64, value_dtype=F32)
    running = executor(function("", [table], "t", "a"), function("", [table], "t", "b"))
    a, again, b = (running.call(name, [])[0].item() for name in "aab")
    assert a is again
    assert a is not b


def test_variable_use_is_found_through_calls_and_branches():
    yes = function("va vb", [read("y", "va")], "y", "yes")
    no = function("va vb", [const("y", 1), node("w", "AssignAddVariableOp", "vb", "y")], "y", "no")
    branches = {"then_branch": FunctionRef("yes"), "else_branch": FunctionRef("no")}
    inner = function("x va vb", [node("y", "If", "x", "va", "vb", **branches)], "y", "inner")
    nodes = [
        node("alias", "Identity", "v2"),
        call("y", "inner", "x", "v1", "alias"),
        node("set", "AssignVariableOp", "v3", "x"),
        read("unused", "v4"),
    ]
    use = variable_use(executor(yes, no, inner).library, function("x v1 v2 v3 v4", nodes, "y"))
    assert use == VariableUse(reads={"v1", "v2"}, writes={"v2", "v3"})


def test_variable_use_of_recursive_functions_is_the_same_whichever_is_asked_first():
    write = node("w", "AssignVariableOp", "v", "x")
    writer = function("x v", [call("y", "relay", "x", "v"), write], "y", "writer")
    relay = function("x v", [call("y", "writer", "x", "v")], "y", "relay")
    library = executor(writer, relay).library
    assert [variable_use(library, name).writes for name in ("writer", "relay")] == [{"v"}] * 2


def test_variable_use_of_reference_variables():
    nodes = [
        *(node(name, "VariableV2") for name in "abcd"),
        node("b/read", "Identity", "b"),
        node("set", "Assign", "a", "b/read"),
        node("y", "Identity", "c", after=["set"]),
    ]
    assert variable_use(Library(), function("", nodes, "y")) == VariableUse({"b", "c"}, {"a"})


@pytest.mark.parametrize("op", sorted(reuse.OVERWRITERS))
def test_overwriting_gives_what_the_kernel_gives(op):
    odd = np.float32([0, -0.0, np.nan, np.inf, -np.inf, 7, -3, 1e-40])
    x, other = np.resize(odd.repeat(8), (64, 128)), np.resize(odd, 128)
    rest = ["other"] * (len(Library().signature(op).inputs) - 1)
    nodes = [node("a", "Neg", "x"), node("overwritten", op, "a", *rest)]
    nodes += [node("plain", op, "minus", *rest)]
    f = function("x minus other", nodes, "overwritten plain")
    np.testing.assert_array_equal(*executor().call(f, [x, -x, other]), strict=True)
