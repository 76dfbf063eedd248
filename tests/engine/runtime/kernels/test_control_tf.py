import numpy as np
import pytest
import tensorflow as tf

from savedflow.serializer.errors import ExecutionError, UnsupportedError
from support.sessions import covering, v1

raw = tf.raw_ops
COMPARED = set()
covers = covering(COMPARED)


@pytest.fixture(params=["functional", "dataflow"])
def style(request):
    """Both generations of control flow."""
    if request.param == "dataflow":
        request.getfixturevalue("dataflow")


@covers("Const HostConst Placeholder PlaceholderWithDefault NoOp ToBool")
def test_sources(twins):
    x, y = v1.placeholder(tf.float32), v1.placeholder(tf.float32, [], "y")
    z = v1.placeholder_with_default(2.0, [])
    attrs = dict(tf.constant([1, 2]).op.node_def.attr)
    host = x.graph.create_op("HostConst", [], [tf.int32], attrs=attrs).outputs[0]
    twins.same([x + y + z, host, tf.no_op()], {x: [1.0], y: 3.0})
    twins.same([z * 2, z], {z: 5.0})
    twins.both_fail(x + y, {x: 1.0}, match="placeholder 'y'")
    values = [0, 2, 0.0, b"", b"a", [0], np.zeros((2, 0)), False]
    twins.same([raw.ToBool(input=tf.constant(value)) for value in values])


def test_any_tensor_can_be_fed(twins):
    x = v1.placeholder(tf.float32)
    first, second = tf.split(tf.constant([1.0, 2.0]), 2)
    with tf.control_dependencies([x]):
        total = first + second
    twins.same(total, {second: [7.0], x: 0.0})


def test_nested_conditions(style, twins):
    x = v1.placeholder(tf.float32, [])
    y = tf.cond(x > 0, lambda: tf.cond(x > 5, lambda: x * 2, lambda: 1.0), lambda: -x)
    for value in (-1.0, 2.0, 9.0):
        twins.same(y + 1, {x: value})


def test_only_the_taken_branch_has_effects(style, twins):
    flag, v = v1.placeholder(tf.bool, []), tf.Variable(0)
    step = tf.cond(flag, lambda: v.assign_add(1), lambda: v.assign_add(10))
    grouped = tf.cond(flag, lambda: tf.group(v.assign_add(100)), tf.no_op)
    twins.same(v.initializer)
    for value in (True, False, False):
        twins.same(step, {flag: value})
        twins.same(grouped, {flag: value})
    assert twins.same(v.read_value()) == [121]


def test_nested_loops_with_a_condition(style, twins):
    n, scale = v1.placeholder(tf.int32, []), v1.placeholder(tf.float32, [])

    def outer(i, total):
        def inner(j, t):
            return j + 1, tf.cond(j % 2 > 0, lambda: t + scale, lambda: t * 1.5)

        return i + 1, tf.while_loop(lambda j, _: j < i, inner, [0, total])[1]

    first = tf.while_loop(lambda i, _: i < n, outer, [0, 1.0])
    second = tf.while_loop(lambda t: t < 1000.0, lambda t: [t * 2], [first[1]])
    skipped = tf.cond(
        n > 2, lambda: tf.while_loop(lambda i: i < 9, lambda i: [i + 2], [n])[0], lambda: n
    )
    for count in (0, 1, 5):
        twins.same([first, second, skipped], {n: count, scale: 0.5})


def test_a_loop_updates_a_variable(style, twins):
    v = tf.Variable(1.0)

    def body(i):
        with tf.control_dependencies([v.assign(v * 2)]):
            return [i + 1]

    done = tf.while_loop(lambda i: i < 5, body, [0], parallel_iterations=1)
    twins.same(v.initializer)
    twins.same(done)
    assert twins.same(v.read_value()) == [32]


def test_map_and_scan(style, twins):
    x = v1.placeholder(tf.float32, [None, 2])
    results = [tf.map_fn(lambda row: row * row, x), tf.scan(tf.add, x, tf.zeros(2))]
    for rows in (0, 1, 4):
        twins.same(results, {x: np.arange(rows * 2.0).reshape(rows, 2)})


@covers("Switch Merge Enter Exit NextIteration LoopCond")
def test_dataflow_primitives(dataflow, twins):
    flag = v1.placeholder(tf.bool)
    no, yes = raw.Switch(data=3.0, pred=flag)
    merged = raw.Merge(inputs=[no + 1, yes * 5])
    twins.same(merged, {flag: True})
    twins.same(merged, {flag: False})
    twins.both_fail(no, {flag: True}, match="not taken")
    twins.both_fail(merged, {flag: [True, False]})
    twins.same(tf.while_loop(lambda i: i < 2000, lambda i: [i + 1], [0]))


@covers("RefSwitch RefMerge RefEnter RefExit RefNextIteration RefIdentity")
def test_references_pass_through_control_flow(dataflow, twins):
    ref = raw.VariableV2(shape=[], dtype=tf.int32)
    twins.same(raw.Assign(ref=ref, value=1))
    entered = raw.RefEnter(data=ref, frame_name="loop")
    limit = raw.Enter(data=50, frame_name="loop", is_constant=True)
    merged = raw.RefMerge(inputs=[entered, entered]).output
    done, going = raw.RefSwitch(data=merged, pred=raw.LoopCond(input=merged < limit))
    doubled = raw.AssignAdd(ref=raw.RefIdentity(input=going), value=going)
    merged.op._update_input(1, raw.RefNextIteration(data=doubled))
    twins.same(raw.RefExit(data=done))
    assert twins.same(ref) == [64]


@covers(
    "If StatelessIf Case StatelessCase While StatelessWhile For PartitionedCall "
    "StatefulPartitionedCall BatchFunction"
)
def test_functional_ops(twins):
    def traced(function, *dtypes):
        made = tf.function(function, autograph=False)
        concrete = made.get_concrete_function(*[tf.TensorSpec(None, d) for d in dtypes])
        concrete.add_to_graph()
        return concrete

    x, n = v1.placeholder(tf.float32), v1.placeholder(tf.int32, [])
    double, negate = traced(lambda a: a * 2, tf.float32), traced(lambda a: -a, tf.float32)
    small = traced(lambda a: tf.reduce_sum(a) < 50, tf.float32)
    add = traced(lambda i, a: a + tf.cast(i, tf.float32), tf.int32, tf.float32)
    one = {"input": [x], "Tout": [tf.float32]}
    results = [
        [
            op(cond=n, then_branch=double, else_branch=negate, **one)
            for op in (raw.If, raw.StatelessIf)
        ],
        [
            op(branch_index=n, branches=[double, negate], **one)
            for op in (raw.Case, raw.StatelessCase)
        ],
        [op(input=[x], cond=small, body=double) for op in (raw.While, raw.StatelessWhile)],
        [
            op(args=[x], Tout=[tf.float32], f=double)
            for op in (raw.PartitionedCall, raw.StatefulPartitionedCall)
        ],
        raw.For(start=-3, limit=n, delta=2, input=[x], body=add),
        raw.BatchFunction(
            in_tensors=[x],
            captured_tensors=[],
            f=negate,
            Tout=[tf.float32],
            num_batch_threads=1,
            max_batch_size=2,
            batch_timeout_micros=1,
        ),
    ]
    for number in (-1, 0, 1, 7):
        twins.same(results, {x: [1.0, 2.0], n: number})


@covers("FakeParam")
def test_fake_param(twins):
    fake = raw.FakeParam(dtype=tf.float32, shape=[0])
    twins.same(fake)


def test_a_function_used_as_an_op(twins):
    from tensorflow.python.framework.function import Defun

    @Defun(tf.float32)
    def pair(a):
        return a + 1, a * 3

    @Defun(tf.float32)
    def outer(a):
        return tf.subtract(*pair(a))

    flag = v1.placeholder(tf.bool, [])
    _, taken = raw.Switch(data=4.0, pred=flag)
    twins.same([outer(2.0), outer(taken)], {flag: True})


@covers("Assert Print PrintV2 Timestamp")
def test_messages(twins, capfd):
    flag = v1.placeholder(tf.bool, [])
    check = raw.Assert(condition=flag, data=["too big", [1, 2, 3, 4]])
    twins.same(check, {flag: True})
    twins.both_fail(check, {flag: False}, match=r"assertion failed: \[too big\] \[1 2 3...\]")
    capfd.readouterr()
    twins.same(raw.PrintV2(input="né", end="!"))
    assert capfd.readouterr().err.count("né!") == 2
    twins.same(raw.Print(input=[1.0], data=[[5, 6]], message="seen: "))
    assert "seen: [5 6]" in capfd.readouterr().err
    now = raw.Timestamp()
    assert twins.theirs(now)[0] <= twins.ours(now)[0] <= twins.theirs(now)[0] + 1e-5


def test_printing_writes_no_file(twins, tmp_path, capsys):
    twins.ours(raw.PrintV2(input="text", output_stream=f"file://{tmp_path}/out"))
    assert capsys.readouterr().err == "text\n"
    assert not list(tmp_path.iterdir())


def test_a_failure_inside_a_loop_names_its_own_node(style, twins):
    def body(i):
        return [i + tf.gather([1, 1], i, name="lookup")]

    with pytest.raises(ExecutionError, match=r"^The node '\S*lookup' \(GatherV2\) in '"):
        twins.ours(tf.while_loop(lambda i: i < 5, body, [0]))


def test_missing_ops_are_found_in_the_functions_of_missing_ops(twins):
    dataset = tf.data.Dataset.from_generator(list, output_signature=tf.TensorSpec([], tf.int64))
    with pytest.raises(UnsupportedError, match=r"GeneratorDataset, PyFunc"):
        twins.ours(dataset.reduce(np.int64(0), tf.add))


@covers("DeviceIndex")
def test_device_index(twins):
    twins.same([tf.raw_ops.DeviceIndex(device_names=n) for n in (["GPU", "CPU"], ["GPU", "TPU"])])
