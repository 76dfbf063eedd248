"""The rules for control flow, lists, tables and variables, on the graphs of their kernels' tests.

Those tests run again here, with onnxruntime in the executor's place wherever a graph translates.
"""

import inspect
import runpy
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from savedflow.engine.runtime.pruning import function_ops
from savedflow.serializer.graph.tensors import to_array
from savedflow.transforms.translation.engine import Translator
from savedflow.transforms.translation.state import ModelState
from savedflow.transforms.translation.values import UntranslatableError, Value
from support.sessions import Twins, open_twins, v1
from support.translation import IN_GRAPHS, RefusedError, run_values

KERNELS = Path(__file__).parents[2] / "engine/runtime/kernels"
FIXTURES = {"twins", "style", "dataflow"}
OF_THE_EXECUTOR = {"test_a_failure_inside_a_loop_names_its_own_node"}


class TranslatedTwins(Twins):
    """What is refused, such as an assignment, runs in the executor, whose state is translated."""

    def __init__(self, session, matched, refused):
        super().__init__(session)
        self.matched, self.refused = matched, refused

    def run(self, function, arrays):
        g = Translator(ModelState(self.executor))
        pairs = list(zip(function.inputs, arrays, strict=True))
        inputs = {a.name: Value(a.dtype, (None,) * array.ndim) for a, array in pairs}
        try:
            results = g.call(function, list(inputs.values()))
            feeds = {argument.name: array for argument, array in pairs}
            got = run_values(g, inputs, results or [g.constant(0)], feeds)[: len(results)]
        except (RefusedError, UntranslatableError) as error:
            self.refused[str(error)] += 1
            return super().run(function, arrays)
        self.matched |= function_ops(self.executor.library, function)
        return got

    def both_fail(self, *args, **options):
        """ONNX does not promise to notice misuse."""


def _more_cases(twins):
    """What the kernels' tests reach only together with assignments or random state."""
    flag, v = v1.placeholder(tf.bool, []), tf.Variable(np.arange(12.0).reshape(4, 3))
    twins.same(v.initializer)
    twins.same([v.sparse_read([3, 0]), v.gather_nd([[1, 2]])])
    check = tf.raw_ops.Assert(condition=flag, data=[flag])
    with tf.control_dependencies([check, tf.raw_ops.PrintV2(input="")]):
        twins.same(tf.raw_ops.Print(input=flag, data=[flag]), {flag: True})
    for value in (0, 2, 0.0, b"", b"a", [0], np.zeros((2, 0)), False):
        x = v1.placeholder(tf.constant(value).dtype)
        twins.same(tf.raw_ops.ToBool(input=x), {x: to_array(value)})


def _branches_and_loops(twins):
    """The kernels' test has these only beside ``For``."""
    raw, x, types = tf.raw_ops, v1.placeholder(tf.int32, []), [tf.int32]
    double, negate, small = (
        tf.function(f, autograph=False).get_concrete_function(tf.TensorSpec([], tf.int32))
        for f in (lambda n: n * 2, lambda n: -n, lambda n: n < 20)
    )
    fetches = [raw.If(cond=x - 1, input=[x], Tout=types, then_branch=double, else_branch=negate)]
    fetches += [raw.While(input=[abs(x)], cond=small, body=double)]
    for case in (raw.Case, raw.StatelessCase):
        fetches += [case(branch_index=x, input=[x], Tout=types, branches=[negate, double, negate])]
    for value in (-3, 1, 2, 30):
        twins.same(fetches, {x: value})


def _filled_tables(twins):
    raw, keys = tf.raw_ops, v1.placeholder(tf.int64, [None])
    texts, rows = np.array([b"p", b"q"], object), np.array([[b"p", b"q"], [b"r", b"s"]], object)
    types = {"key_dtype": tf.int64, "value_dtype": tf.string}
    dense = raw.MutableDenseHashTableV2(
        empty_key=np.int64(-1), deleted_key=np.int64(-2), value_dtype=tf.int64
    )
    for table, values in [
        (raw.MutableHashTable(**types), texts),
        (raw.MutableHashTableV2(**types), texts),
        (raw.MutableHashTableOfTensors(value_shape=[2], **types), rows),
        (raw.MutableHashTableOfTensorsV2(value_shape=[2], **types), rows),
        (dense, np.int64([4, 5])),
    ]:
        version = "V2" * (table.dtype == tf.resource)
        insert, find = (getattr(raw, f"LookupTable{op}{version}") for op in ("Insert", "Find"))
        twins.same(insert(table_handle=table, keys=np.int64([3, 8]), values=values))
        found = find(table_handle=table, keys=keys, default_value=values[0] * 2)
        twins.same(found, {keys: [8, 0, 3]})


def _joined_lists(twins):
    raw, x = tf.raw_ops, v1.placeholder(tf.float32, [None, 2, 3])
    items = raw.TensorListFromTensor(tensor=x, element_shape=[2, 3])
    shapes = {"element_shape": [2, 3], "leading_dims": np.int64([])}
    joined = raw.TensorListConcatV2(input_handle=items, element_dtype=tf.float32, **shapes)
    feeds = {x: np.arange(24.0).reshape(4, 2, 3)}
    twins.same([*joined, raw.TensorListLength(input_handle=items)], feeds)


def _dropout_that_keeps_everything(twins):
    """As TensorFlow has built it since 1.14, and before."""
    x, keep = v1.placeholder(tf.float32, [None, 2]), v1.placeholder_with_default(1.0, [])
    draw = tf.random.uniform(tf.shape(x)) * 1.0 + 0.0
    twins.same([tf.nn.dropout(x, 1 - keep), x * tf.floor(keep + draw)], {x: np.ones((3, 2))})


def _cases():
    for family in ("control", "lists", "tables", "tensor_arrays", "variables"):
        for name, test in runpy.run_path(str(KERNELS / f"test_{family}_tf.py")).items():
            wants = set(inspect.signature(test).parameters) if name.startswith("test_") else None
            if wants and wants <= FIXTURES and name not in OF_THE_EXECUTOR:
                styles = (False, True) if "style" in wants else ("dataflow" in wants,)
                yield from ((test, wants, is_dataflow) for is_dataflow in styles)
    own = (_more_cases, _branches_and_loops, _filled_tables, _joined_lists)
    for test in (*own, _dropout_that_keeps_everything):
        yield test, {"twins"}, False


def test_every_rule_matches_tensorflow_in_some_graph():
    matched, refused, errors = set(), Counter(), []
    for test, wants, is_dataflow in _cases():
        with ExitStack() as stack:
            if is_dataflow:
                v1.disable_control_flow_v2()
                stack.callback(v1.enable_control_flow_v2)
            twins = TranslatedTwins(stack.enter_context(open_twins()).session, matched, refused)
            try:
                test(**dict.fromkeys(wants, twins))
            except Exception as error:
                error.add_note(f"in {test.__name__}, {is_dataflow=}")
                errors.append(error)
    print(*refused.items(), sep="\n")
    if errors:
        raise ExceptionGroup(f"{len(errors)} cases differ", errors)
    assert not IN_GRAPHS - matched


def _grown(x):
    step = lambda n, rows: (n + 1, tf.concat([rows, tf.strings.length(x)], 0))  # noqa: E731
    shapes = tf.TensorShape([]), tf.TensorShape([None])
    return tf.while_loop(lambda n, _: n < 2, step, (0, tf.zeros([0], "int32")), shapes)[1]


def _chosen(x):
    return tf.cond(tf.size(x) > 1, lambda: tf.strings.length(x), lambda: tf.constant([7]))


@pytest.mark.parametrize("compute", [_grown, _chosen])
def test_an_op_is_refused_even_if_only_the_size_of_its_result_is_used(compute):
    refused = Counter()
    with open_twins() as plain:
        x, twins = v1.placeholder(tf.string, [None]), TranslatedTwins(plain.session, set(), refused)
        twins.same(tf.shape(compute(x)), {x: to_array([b"a", b"bc"])})
    assert [cause.partition(":")[0] for cause in refused] == ["StringLength"]
