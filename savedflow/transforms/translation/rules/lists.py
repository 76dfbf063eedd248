"""Tensor lists, and TF1's tensor arrays, whose ``flow`` carries the list here.

A write appends to a sequence and notes the place, so a loop never copies what it has written.
"""

from dataclasses import replace

from savedflow.serializer.dtypes import DType
from savedflow.serializer.graph.ir import Shape
from savedflow.serializer.graph.specs import Dims
from savedflow.transforms.translation import flow
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.sizes import spread, zero, zeros_like
from savedflow.transforms.translation.values import (
    ListValue,
    UntranslatableError,
    Value,
    common_shape,
    refined_shape,
)

_UNSET = "An element that was never written must have a shape that the graph states."


def _list(value: Value) -> ListValue:
    if not isinstance(value.held, ListValue):
        raise UntranslatableError("its list is not made by the signature")
    return value.held


def _dims(shape: Value | None) -> Dims:
    return shape.sizes() if shape and shape.shape else None  # a scalar stands for an unknown rank


def _blank(g: Builder, length: Value, dtype: DType, shape: Dims) -> ListValue:
    log = g.op("SequenceEmpty", dtype=dtype)
    return ListValue(log, g.full([length], -1, DType.int64), shape, is_blank=True)


def _resized(g: Builder, held: ListValue, length: Value) -> ListValue:
    more = g.full([length], -1, DType.int64)
    slots = g.op("Slice", g.op("Concat", held.slots, more, axis=0), [0], g.vector([length]))
    return replace(held, slots=slots, rows=None)


def _length(g: Builder, held: ListValue) -> Value:
    return g.op("Size", held.slots)


def _written(g: Builder, held: ListValue, index: Value, item: Value, *, grow: bool) -> ListValue:
    if grow:
        held = _resized(g, held, g.op("Max", _length(g, held), g.op("Add", g.int64(index), 1)))
    place = g.vector([g.op("SequenceLength", held.log)])
    slots = g.op("ScatterElements", held.slots, g.vector([index]), place)
    shape = (refined_shape if held.is_blank else common_shape)(item.shape, held.shape)
    return ListValue(g.op("SequenceInsert", held.log, item), slots, shape)


def _scattered(g: Builder, held: ListValue, indices: Value, rows: Value, *, grow: bool) -> Value:
    def write(number: Value, so_far: Value) -> Value:
        index, row = g.op("Gather", indices, number), g.op("Gather", rows, number)
        return _written(g, _list(so_far), index, row, grow=grow).value()

    return flow.repeat(g, g.op("Size", indices), held.value(), write)


def _zeros(g: Builder, held: ListValue, shape: Value | None, leading: list[int]) -> Value:
    """Zeros for an unset element: of the stated shape, where sizes that nobody knows are 0."""
    known = refined_shape(held.shape, _dims(shape))
    sizes = g.constant([size or 0 for size in known or ()], DType.int64)
    if shape and shape.shape and shape.constant is None:
        sizes = g.op("Max", sizes, g.int64(shape))
    whole = g.op("Concat", g.constant(leading, DType.int64), sizes, axis=0)
    zeros = spread(g, zero(g, held.log.dtype), whole)
    zeros.shape = None if known is None else (*leading, *known)
    return zeros


def _item(g: Builder, held: ListValue, index: Value, shape: Value | None) -> Value:
    if held.rows:
        return g.op("Gather", held.rows, index)
    known, slot = (
        refined_shape(held.shape, _dims(shape)),
        g.op("Gather", held.slots, index),
    )
    if held.is_blank:
        return _zeros(g, held, shape, [])

    def unset() -> list[Value]:
        if known is not None and None not in known:
            return [_zeros(g, held, shape, [])]
        return flow.branch(
            g,
            g.op("Equal", g.op("SequenceLength", held.log), 0),
            lambda: [_zeros(g, held, shape, [])],
            lambda: [zeros_like(g, g.op("SequenceAt", held.log, 0, shape=known))],
        )

    def written() -> list[Value]:
        return [g.op("SequenceAt", held.log, slot, shape=known)]

    return flow.branch(g, g.op("Less", slot, 0), unset, written)[0]


def _stacked(g: Builder, held: ListValue, indices: Value | None, shape: Value | None) -> Value:
    """A last row of zeros serves the slots that hold -1."""
    if held.rows:
        return g.op("Gather", held.rows, indices) if indices else held.rows
    known = refined_shape(held.shape, _dims(shape))

    def written() -> list[Value]:
        zeros = zeros_like(g, g.op("SequenceAt", held.log, 0, shape=known))
        rows = g.op("SequenceInsert", held.log, zeros)
        whole = None if known is None else (None, *known)
        return [g.op("ConcatFromSequence", rows, axis=0, new_axis=1, shape=whole)]

    is_blank = g.op("Equal", g.op("SequenceLength", held.log), 0)
    (rows,) = flow.branch(g, is_blank, lambda: [_zeros(g, held, shape, [1])], written)
    return g.op("Gather", rows, g.op("Gather", held.slots, indices) if indices else held.slots)


def _joined(g: Builder, held: ListValue, stated: Dims) -> tuple[Value, Value]:
    held = replace(held, shape=refined_shape(held.shape, stated and (None, *stated[1:])))

    def append(index: Value, items: Value) -> Value:
        return g.op("SequenceInsert", items, _item(g, held, index, None))

    def measure(index: Value, lengths: Value) -> Value:
        length = g.op("Shape", _item(g, held, index, None), end=1)
        return g.op("Concat", lengths, length, axis=0)

    count, shape = _length(g, held), held.shape and (None, *held.shape[1:])
    items = flow.repeat(g, count, g.op("SequenceEmpty", dtype=held.log.dtype), append)
    none = replace(held, shape=shape)
    (joined,) = flow.branch(
        g,
        g.op("Equal", count, 0),
        lambda: [_zeros(g, none, None, [])],
        lambda: [g.op("ConcatFromSequence", items, axis=0, shape=shape)],
    )
    return joined, flow.repeat(g, count, g.constant([], DType.int64), measure)


@rule("EmptyTensorList")
def _empty(g: Builder, shape: Value, limit: Value, *, element_dtype: DType) -> Value:
    return _blank(g, g.constant(0), element_dtype, _dims(shape)).value()


@rule("TensorListReserve")
def _reserve(g: Builder, shape: Value, length: Value, *, element_dtype: DType) -> Value:
    return _blank(g, length, element_dtype, _dims(shape)).value()


@rule("TensorListFromTensor")
def _from_tensor(g: Builder, rows: Value, shape: Value) -> Value:
    length = g.op("Gather", g.shape(rows), 0)
    indices = g.op("Range", 0, length, 1, shape=rows.shape and rows.shape[:1])
    blank = _blank(g, length, rows.dtype, _dims(shape))
    return replace(_list(_scattered(g, blank, indices, rows, grow=False)), rows=rows).value()


def _pieces(g: Builder, x: Value, lengths: Value, shape: Dims) -> Value:
    log, count = g.op("SplitToSequence", x, lengths, axis=0), g.op("Size", lengths)
    shape = refined_shape(shape, x.shape and (None, *x.shape[1:]))
    return ListValue(log, g.op("Range", 0, count, 1), shape).value()


@rule("TensorListSplit")
def _split(g: Builder, x: Value, shape: Value, lengths: Value) -> Value:
    return _pieces(g, x, lengths, _dims(shape))


@rule("TensorListLength")
def _list_length(g: Builder, items: Value) -> Value:
    return _length(g, _list(items))


@rule("TensorListGetItem", differs=_UNSET)
def _get_item(g: Builder, items: Value, index: Value, shape: Value) -> Value:
    return _item(g, _list(items), index, shape)


@rule("TensorListSetItem")
def _set_item(
    g: Builder, items: Value, index: Value, item: Value, *, resize_if_index_out_of_bounds: bool
) -> Value:
    return _written(g, _list(items), index, item, grow=resize_if_index_out_of_bounds).value()


@rule("TensorListPushBack")
def _push_back(g: Builder, items: Value, item: Value) -> Value:
    return _written(g, _list(items), _length(g, _list(items)), item, grow=True).value()


@rule("TensorListPopBack", differs=_UNSET)
def _pop_back(g: Builder, items: Value, shape: Value) -> tuple[Value, Value]:
    last = g.op("Sub", _length(g, _list(items)), 1)
    return _resized(g, _list(items), last).value(), _item(g, _list(items), last, shape)


@rule("TensorListResize")
def _resize(g: Builder, items: Value, length: Value) -> Value:
    return _resized(g, _list(items), length).value()


@rule("TensorListScatterIntoExistingList")
def _scatter_into(g: Builder, items: Value, rows: Value, indices: Value) -> Value:
    return _scattered(g, _list(items), indices, rows, grow=True)


@rule("TensorListScatter", "TensorListScatterV2")
def _scatter(
    g: Builder, rows: Value, indices: Value, shape: Value, length: Value | None = None
) -> Value:
    least = g.op("Max", g.int64(length), 0) if length else g.constant(0)
    return _scattered(g, _blank(g, least, rows.dtype, _dims(shape)), indices, rows, grow=True)


@rule("TensorListStack")
def _stack(g: Builder, items: Value, shape: Value) -> Value:
    return _stacked(g, _list(items), None, shape)


@rule("TensorListGather")
def _gather(g: Builder, items: Value, indices: Value, shape: Value) -> Value:
    return _stacked(g, _list(items), indices, shape)


@rule("TensorListConcat", "TensorListConcatV2", differs=_UNSET)
def _concat(
    g: Builder, items: Value, *shapes: Value, element_shape: Shape | None = None
) -> tuple[Value, Value]:
    if shapes and shapes[1].shape != (0,):
        raise UntranslatableError("it states the lengths of unset elements")
    return _joined(g, _list(items), element_shape.dims if element_shape else _dims(shapes[0]))


@rule("TensorArrayV3")
def _array(
    g: Builder, length: Value, *, dtype: DType, element_shape: Shape, dynamic_size: bool
) -> tuple[Value, Value]:
    """The handle holds only whether the array grows."""
    items = _blank(g, length, dtype, element_shape.dims).value()
    return Value(DType.resource, (), held=dynamic_size), items


@rule("TensorArrayWriteV3")
def _array_write(g: Builder, handle: Value, index: Value, item: Value, items: Value) -> Value:
    return _written(g, _list(items), index, item, grow=handle.held).value()


@rule("TensorArrayScatterV3")
def _array_scatter(g: Builder, handle: Value, indices: Value, rows: Value, items: Value) -> Value:
    return _scattered(g, _list(items), indices, rows, grow=handle.held)


@rule("TensorArraySplitV3")
def _array_split(g: Builder, handle: Value, x: Value, lengths: Value, items: Value) -> Value:
    return _pieces(g, x, lengths, None)


@rule("TensorArrayReadV3", differs=_UNSET)
def _array_read(g: Builder, handle: Value, index: Value, items: Value) -> Value:
    return _item(g, _list(items), index, None)


@rule("TensorArrayGatherV3")
def _array_gather(
    g: Builder, handle: Value, indices: Value, items: Value, *, element_shape: Shape
) -> Value:
    shape = refined_shape(_list(items).shape, element_shape.dims)
    return _stacked(g, replace(_list(items), shape=shape), indices, None)


@rule("TensorArrayConcatV3", differs=_UNSET)
def _array_concat(
    g: Builder, handle: Value, items: Value, *, element_shape_except0: Shape
) -> tuple[Value, Value]:
    inner = element_shape_except0.dims
    return _joined(g, _list(items), None if inner is None else (None, *inner))


@rule("TensorArraySizeV3")
def _array_size(g: Builder, handle: Value, items: Value) -> Value:
    return _length(g, _list(items))


@rule("TensorArrayCloseV3")
def _array_close(g: Builder, handle: Value) -> None:
    pass
