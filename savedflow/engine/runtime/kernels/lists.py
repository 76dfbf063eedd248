"""Tensor lists: values inside variant tensors, which a change replaces."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from savedflow.engine.runtime.cells import content, handle
from savedflow.engine.runtime.kernels.elements import (
    blank,
    concatenated,
    merged,
    pieces_of,
    rows_of,
    stacked,
)
from savedflow.engine.runtime.kernels.operands import count, require_shape, scalar, vector
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.graph.ir import ListConstant, Shape
from savedflow.serializer.graph.specs import Dims, fits

_Writes: TypeAlias = "tuple[int, Array, _Writes] | None"  # the latest first


class TensorList:
    """Writes are only noted until something reads, so a loop fills a list in linear time."""

    def __init__(
        self, items: Sequence[Array | None], dtype: DType, shape: Dims, limit: int = -1
    ) -> None:
        self.dtype, self.shape, self.limit, self.length = dtype, shape, limit, len(items)
        self._state: tuple[Sequence[Array | None], _Writes] = items, None

    @property
    def items(self) -> Sequence[Array | None]:
        items, writes = self._state
        if writes:
            latest: dict[int, Array] = {}
            while writes:
                index, item, writes = writes
                latest.setdefault(index, item)
            items = [*items, *[None] * (self.length - len(items))]
            for index, item in latest.items():
                items[index] = item
            self._state = items, None
        return items

    def holding(self, items: Sequence[Array | None]) -> "TensorList":
        return TensorList(items, self.dtype, self.shape, self.limit)

    def with_item(self, index: int, item: Array, *, grow: bool = True) -> "TensorList":
        if item.dtype != self.dtype.numpy or not fits(self.shape, item.shape):
            raise ValueError(
                f"the list holds {self.dtype} of shape {self.shape}, "
                f"not {DType.of(item.dtype)} of shape {item.shape}"
            )
        if index < 0 or not grow:
            self.position(index)
        items, writes = self._state
        changed = self.holding(items)
        changed.length, changed._state = max(self.length, index + 1), (items, (index, item, writes))
        return changed

    def position(self, index: int) -> int:
        if not 0 <= index < self.length:
            raise ValueError(f"there is no element {index} in a list of {self.length}")
        return index


def _dims(shape: Array) -> Dims:
    if not shape.ndim and shape.item() == -1:
        return None
    return tuple(None if size < 0 else size for size in vector(shape, "element_shape"))


def live_list(tensor: Array) -> Array:
    """``tensor``, with a list that the graph stores as a constant made ready for use."""
    held = tensor.flat[0] if tensor.size else None
    if isinstance(held, ListConstant):
        return handle(TensorList(held.items, held.dtype, held.shape.dims, held.limit))
    return tensor


def _list(tensor: Array) -> TensorList:
    return content(live_list(tensor), TensorList)


@kernel("EmptyTensorList")
def _empty(shape: Array, limit: Array, *, element_dtype: DType) -> Array:
    return handle(TensorList([], element_dtype, _dims(shape), scalar(limit, "max_num_elements")))


@kernel("TensorListReserve")
def _reserve(shape: Array, length: Array, *, element_dtype: DType) -> Array:
    return handle(TensorList([None] * count(length, "num_elements"), element_dtype, _dims(shape)))


@kernel("TensorListFromTensor")
def _from_tensor(tensor: Array, shape: Array, *, element_dtype: DType) -> Array:
    merged(_dims(shape), tensor.shape[1:])
    return handle(TensorList(rows_of(tensor), element_dtype, _dims(shape)))


@kernel("TensorListSplit")
def _split(tensor: Array, shape: Array, lengths: Array, *, element_dtype: DType) -> Array:
    merged(_dims(shape), (None, *tensor.shape[1:]))
    return handle(TensorList(pieces_of(tensor, lengths), element_dtype, _dims(shape)))


@kernel("TensorListLength")
def _length(tensor: Array) -> Array:
    return np.array(_list(tensor).length, np.int32)


@kernel("TensorListElementShape")
def _element_shape(tensor: Array, *, shape_type: DType) -> Array:
    shape = _list(tensor).shape
    dims = -1 if shape is None else [-1 if size is None else size for size in shape]
    return np.array(dims, shape_type.numpy)


def _item(held: TensorList, index: int, shape: Array) -> Array:
    item = held.items[held.position(index)]
    return blank(merged(held.shape, _dims(shape)), held.dtype, held.items) if item is None else item


@kernel("TensorListGetItem")
def _get_item(tensor: Array, index: Array, shape: Array) -> Array:
    return _item(_list(tensor), index.item(), shape)


@kernel("TensorListSetItem")
def _set_item(
    tensor: Array, index: Array, item: Array, *, resize_if_index_out_of_bounds: bool
) -> Array:
    return handle(_list(tensor).with_item(index.item(), item, grow=resize_if_index_out_of_bounds))


@kernel("TensorListScatterIntoExistingList")
def _scatter_into(tensor: Array, values: Array, indices: Array) -> Array:
    require_shape(indices, values.shape[:1], "indices")
    held = _list(tensor)
    for index, row in zip(indices.tolist(), rows_of(values), strict=True):
        held = held.with_item(index, row)
    return handle(held)


@kernel("TensorListScatter", "TensorListScatterV2")
def _scatter(
    values: Array,
    indices: Array,
    shape: Array,
    length: Array | None = None,
    *,
    element_dtype: DType,
) -> Array:
    size = -1 if length is None else scalar(length, "num_elements")
    if size < -1 or indices.max(initial=-1) >= size >= 0:
        raise ValueError(f"the indices {indices.tolist()} do not fit a list of {size}")
    empty = TensorList([None] * size, element_dtype, _dims(shape))
    return _scatter_into(handle(empty), values, indices)


@kernel("TensorListPushBack")
def _push_back(tensor: Array, item: Array) -> Array:
    held = _list(tensor)
    if held.length >= held.limit >= 0:
        raise ValueError(f"the list is full, with {held.limit} elements")
    return handle(held.with_item(held.length, item))


@kernel("TensorListPopBack")
def _pop_back(tensor: Array, shape: Array) -> tuple[Array, Array]:
    held = _list(tensor)
    return handle(held.holding(held.items[:-1])), _item(held, held.length - 1, shape)


@kernel("TensorListResize")
def _resize(tensor: Array, size: Array) -> Array:
    held, length = _list(tensor), count(size, "size")
    return handle(held.holding([*held.items[:length], *[None] * (length - held.length)]))


@kernel("TensorListStack")
def _stack(tensor: Array, shape: Array, *, num_elements: int) -> Array:
    held = _list(tensor)
    if num_elements not in (-1, held.length):
        raise ValueError(f"the list has {held.length} elements, not {num_elements}")
    return stacked(held.items, merged(held.shape, _dims(shape)), held.dtype)


@kernel("TensorListGather")
def _gather(tensor: Array, indices: Array, shape: Array) -> Array:
    held = _list(tensor)
    items = [held.items[held.position(index)] for index in indices.ravel().tolist()]
    return stacked(items, merged(held.shape, _dims(shape)), held.dtype)


def _concat(held: TensorList, shape: Dims, leading: Sequence[int]) -> tuple[Array, Array]:
    """``leading`` has the lengths of unset elements, where their shape does not."""
    shapes = [held.shape, *{item.shape for item in held.items if item is not None}]
    inner = merged(shape and shape[1:], *(each and each[1:] for each in shapes))
    firsts = {each[0] for each in shapes if each} - {None}
    rows = (held.shape or (None,))[0] or (firsts.pop() if len(firsts) == 1 else None)
    items = []
    for position, item in enumerate(held.items):
        length = leading[position] if rows is None and position < len(leading) else rows
        unset = None if inner is None else (length, *inner)
        items.append(blank(unset, held.dtype) if item is None else item)
    return concatenated(items, inner, held.dtype)


@kernel("TensorListConcat")
def _concat_v1(tensor: Array, *, element_shape: Shape) -> tuple[Array, Array]:
    return _concat(_list(tensor), element_shape.dims, ())


@kernel("TensorListConcatV2")
def _concat_v2(tensor: Array, shape: Array, leading: Array) -> tuple[Array, Array]:
    return _concat(_list(tensor), _dims(shape), leading.ravel().tolist())
