import numpy as np
import tensorflow as tf

from support.sessions import covering, unknown

raw = tf.raw_ops
COMPARED = set()
covers = covering(COMPARED)

F = {"element_dtype": tf.float32}
X = np.arange(6, dtype=np.float32).reshape(3, 2)


def stack(items, shape=-1, dtype=tf.float32, **attrs):
    return raw.TensorListStack(
        input_handle=items, element_shape=shape, element_dtype=dtype, **attrs
    )


def get(items, index, shape=-1):
    return raw.TensorListGetItem(input_handle=items, index=index, element_shape=shape, **F)


def reserve(count, shape=-1):
    return raw.TensorListReserve(element_shape=shape, num_elements=count, **F)


def put(items, index, item, **attrs):
    return raw.TensorListSetItem(input_handle=items, index=index, item=unknown(item), **attrs)


@covers(
    "TensorListReserve TensorListSetItem TensorListGetItem TensorListStack TensorListGather "
    "TensorListLength TensorListElementShape TensorListResize"
)
def test_unset_elements_are_zeros(twins):
    items = put(reserve(3), 1, X[1])
    twins.same([stack(items), get(items, 0), get(items, 1), get(reserve(1), 0, [4])])
    twins.same([stack(reserve(0, [2, 3])), stack(reserve(2, [-1, 3]), [1, -1])])
    twins.same(raw.TensorListGather(input_handle=items, indices=[1, 0, 1], element_shape=-1, **F))
    twins.same([stack(raw.TensorListResize(input_handle=items, size=n)) for n in (2, 5)])
    twins.same([stack(put(put(items, 1, X[0]), 1, X[2])), stack(items)])
    twins.same(stack(put(items, 4, X[2], resize_if_index_out_of_bounds=True)))
    for each in (items, reserve(0, [-1, 2])):
        shape = raw.TensorListElementShape(input_handle=each, shape_type=tf.int32)
        twins.same([shape, raw.TensorListLength(input_handle=each)])
    for bad in (
        get(items, 3),
        get(items, -1),
        get(reserve(1), 0),
        stack(reserve(0)),
        stack(items, num_elements=2),
        stack(put(items, 3, X[0])),
        stack(put(items, 0, X)),
        stack(put(reserve(1, [3]), 0, X[0])),
    ):
        twins.both_fail(bad)


@covers("EmptyTensorList TensorListPushBack TensorListPopBack TensorListFromTensor")
def test_a_change_leaves_the_old_list_as_it_was(twins):
    empty = raw.EmptyTensorList(element_shape=[2], max_num_elements=2, **F)
    one = raw.TensorListPushBack(input_handle=empty, tensor=X[0])
    two = [raw.TensorListPushBack(input_handle=one, tensor=row) for row in X[1:]]
    rest, last = raw.TensorListPopBack(input_handle=two[0], element_shape=-1, **F)
    twins.same([*map(stack, [empty, one, *two, rest]), last])
    twins.both_fail(stack(raw.TensorListPushBack(input_handle=two[0], tensor=X[0])))
    twins.both_fail(raw.TensorListPopBack(input_handle=empty, element_shape=-1, **F).tensor)
    words = raw.TensorListFromTensor(tensor=["a", "bc"], element_shape=-1)
    twins.same(stack(raw.TensorListResize(input_handle=words, size=3), dtype=tf.string))


@covers(
    "TensorListScatter TensorListScatterV2 TensorListScatterIntoExistingList TensorListSplit "
    "TensorListConcat TensorListConcatV2"
)
def test_scattering_and_joining(twins):
    given = {"tensor": X, "indices": [4, 0, 2]}
    lists = [
        raw.TensorListScatter(element_shape=-1, **given),
        raw.TensorListScatterV2(element_shape=[2], num_elements=7, **given),
        raw.TensorListScatterIntoExistingList(input_handle=put(reserve(5), 1, X[2]), **given),
    ]
    twins.same(list(map(stack, lists)))
    twins.both_fail(stack(raw.TensorListScatterV2(element_shape=-1, num_elements=4, **given)))
    pieces = raw.TensorListSplit(tensor=X, element_shape=[-1, 2], lengths=[1, 0, 2])
    twins.same(get(pieces, 2))
    for items, shape in [(pieces, None), (pieces, [None, 2]), (lists[0], None)]:
        twins.same(raw.TensorListConcat(input_handle=items, element_shape=shape, **F))
    twins.same(raw.TensorListConcat(input_handle=reserve(0), element_shape=[None, 2], **F))
    unset = raw.TensorListResize(input_handle=pieces, size=4)
    twins.same(
        raw.TensorListConcatV2(
            input_handle=unset, element_shape=[-1, 2], leading_dims=[1, 0, 2, 3], **F
        )
    )
    twins.both_fail(raw.TensorListConcat(input_handle=unset, **F))
