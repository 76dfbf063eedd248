import numpy as np
import tensorflow as tf

from support.sessions import covering, unknown

raw = tf.raw_ops
COMPARED = set()
covers = covering(COMPARED)

X = np.arange(6, dtype=np.float32).reshape(3, 2)


def array(size, **options):
    return tf.TensorArray(tf.float32, size, **options)


@covers(
    "TensorArrayV3 TensorArrayWriteV3 TensorArrayReadV3 TensorArraySizeV3 TensorArrayGatherV3 "
    "TensorArrayScatterV3 TensorArraySplitV3 TensorArrayConcatV3 TensorArrayCloseV3"
)
def test_tensor_arrays(dataflow, twins):
    grown = array(0, dynamic_size=True).write(2, X[0])
    twins.same([grown.size(), grown.stack()])
    twins.same(array(3).scatter([2, 0, 1], X).gather([1, 2]))
    twins.same([array(2, element_shape=[3]).read(1), array(0, element_shape=[2]).stack()])
    pieces = array(3, infer_shape=False).split(X, [2, 0, 1])
    twins.same(raw.TensorArrayConcatV3(handle=pieces.handle, flow_in=pieces.flow, dtype=tf.float32))
    kept = array(1, clear_after_read=False).write(0, 1.0)
    twins.same([kept.read(0), kept.read(0)])
    twins.same(array(1).close())


def test_misuse_of_a_tensor_array(dataflow, twins):
    once = array(1).write(0, 1.0)
    twins.both_fail([once.read(0), once.read(0)], match="cleared")
    twins.both_fail(once.write(0, 2.0).flow, match="written")
    twins.both_fail(array(1).write(1, 1.0).flow)
    twins.both_fail(array(1).read(0))
    twins.both_fail(array(2).write(0, unknown(X)).write(1, unknown(X[0])).flow)


@covers("TensorArrayGradV3 StackV2 StackPushV2 StackPopV2 StackCloseV2 ControlTrigger")
def test_gradients_of_nested_loops(dataflow, twins):
    def step(total, row):
        inner = tf.foldl(lambda a, b: a * b + row[0], row)
        return tf.cond(row[0] > 1, lambda: tf.sin(total * inner), lambda: total + row * row)

    x = tf.constant(X)
    twins.same(tf.gradients(tf.scan(step, x, x[0])[1:], x))
    stack = raw.StackV2(max_size=0, elem_type=tf.float32)
    twins.both_fail(raw.StackPopV2(handle=stack, elem_type=tf.float32), match="empty")
    twins.both_fail(raw.StackPushV2(handle=stack, elem=1.0), match="full")
    twins.same(raw.StackCloseV2(handle=stack))
