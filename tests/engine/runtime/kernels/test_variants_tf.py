import numpy as np
import tensorflow as tf

from support.sessions import covering

raw = tf.raw_ops
COMPARED = set()
covers = covering(COMPARED)

X = np.arange(6, dtype=np.float32).reshape(3, 2)


@covers("OptionalFromValue OptionalNone OptionalHasValue OptionalGetValue")
def test_optionals(twins):
    some, none = raw.OptionalFromValue(components=[X, "a"]), raw.OptionalNone()
    types = {"output_types": [tf.float32, tf.string], "output_shapes": [[3, 2], []]}
    twins.same([raw.OptionalHasValue(optional=each) for each in (some, none)])
    twins.same(raw.OptionalGetValue(optional=some, **types))
    twins.both_fail(raw.OptionalGetValue(optional=none, **types))


def test_gradients_through_loops_and_branches_add_variants(twins):
    def step(total, row):
        inner = tf.foldl(lambda a, b: a * b + row[0], row)
        return tf.cond(row[0] > 1, lambda: tf.sin(total * inner), lambda: total + row * row)

    x = tf.constant(X)
    (slope,) = tf.gradients(tf.scan(step, x, x[0])[1:], x)
    twins.same([slope, *tf.gradients(slope, x)])
    assert {"AddN", "ZerosLike"} <= twins.ops


def test_a_list_that_the_optimizer_folded_into_a_constant(twins):
    value = tf.make_tensor_proto(X[0])
    constant = type(value)(dtype=tf.variant.as_datatype_enum)
    unset_first, no_limit = b"\x01\x00", b"\xff" * 9 + b"\x01"
    metadata = unset_first + b"\x01" + no_limit + value.tensor_shape.SerializeToString()
    constant.variant_val.add(type_name="tensorflow::TensorList", metadata=metadata, tensors=[value])
    attr = tf.compat.v1.AttrValue
    attrs = {"value": attr(tensor=constant), "dtype": attr(type=constant.dtype)}
    (items,) = twins.session.graph.create_op("Const", [], [tf.variant], attrs=attrs).outputs
    longer = raw.TensorListPushBack(input_handle=items, tensor=X[2])
    for each in (longer, raw.ZerosLike(x=items), raw.AddN(inputs=[items, items])):
        twins.same(
            raw.TensorListStack(input_handle=each, element_shape=-1, element_dtype="float32")
        )
