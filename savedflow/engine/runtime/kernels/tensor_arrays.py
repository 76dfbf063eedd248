"""TF1's tensor arrays: resources that last for one call, with each element written once.

The ``flow`` scalar that the ops pass on carries nothing but their order.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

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
from savedflow.serializer.graph.ir import Shape
from savedflow.serializer.graph.specs import Dims


@dataclass
class TensorArray:
    size: int
    dtype: DType
    shape: Dims
    grows: bool
    uniform: bool
    clears: bool
    items: dict[int, Array | None] = field(default_factory=dict)  # None once it is cleared
    shapes: dict[int, Dims] = field(default_factory=dict)
    adds: bool = False  # a gradient's array sums what is written to one element
    gradients: dict[bytes, "TensorArray"] = field(default_factory=dict)

    def _check(self, index: int) -> None:
        if not 0 <= index < self.size:
            raise ValueError(f"there is no element {index} in an array of {self.size}")

    def write(self, pairs: Iterable[tuple[int, Array]]) -> None:
        for index, item in pairs:
            if self.grows:
                self.size = max(self.size, index + 1)
            self._check(index)
            if self.adds and (earlier := self.items.get(index)) is not None:
                require_shape(item, earlier.shape, "the value")
                item = np.asarray(earlier + item)
            elif index in self.items:
                raise ValueError(f"element {index} has been written or read before")
            shape = merged(self.shape, item.shape)
            self.items[index], self.shape = item, shape if self.uniform else self.shape
            self.shapes[index] = item.shape

    def read(self, index: int) -> Array:
        self._check(index)
        shape = self.shapes.get(index, self.shape)
        item = self.items[index] if index in self.items else blank(shape, self.dtype)
        if item is None:
            raise ValueError(f"element {index} was cleared when it was first read")
        self.items[index] = None if self.clears else item
        return item


def _array(tensor: Array) -> TensorArray:
    return content(tensor, TensorArray)


@kernel("TensorArrayV3")
def _create(
    size: Array,
    *,
    dtype: DType,
    element_shape: Shape,
    dynamic_size: bool,
    identical_element_shapes: bool,
    clear_after_read: bool,
) -> tuple[Array, Array]:
    options = dynamic_size, identical_element_shapes, clear_after_read
    array = TensorArray(count(size, "size"), dtype, element_shape.dims, *options)
    return handle(array), np.zeros((), np.float32)


@kernel("TensorArrayWriteV3")
def _write(tensor: Array, index: Array, value: Array, flow: Array) -> Array:
    _array(tensor).write([(scalar(index, "index"), value)])
    return flow


@kernel("TensorArrayScatterV3")
def _scatter(tensor: Array, indices: Array, value: Array, flow: Array) -> Array:
    require_shape(indices, value.shape[:1], "indices")
    _array(tensor).write(zip(indices.tolist(), rows_of(value), strict=True))
    return flow


@kernel("TensorArraySplitV3")
def _split(tensor: Array, value: Array, lengths: Array, flow: Array) -> Array:
    array, pieces = _array(tensor), pieces_of(value, lengths)
    if len(pieces) < array.size:
        raise ValueError(f"{len(pieces)} pieces do not fill an array of {array.size}")
    array.write(enumerate(pieces))
    return flow


@kernel("TensorArrayReadV3")
def _read(tensor: Array, index: Array, flow: Array) -> Array:
    return _array(tensor).read(scalar(index, "index"))


@kernel("TensorArrayGatherV3")
def _gather(tensor: Array, indices: Array, flow: Array, *, element_shape: Shape) -> Array:
    array = _array(tensor)
    array.shape = merged(array.shape, element_shape.dims)
    return stacked(list(map(array.read, vector(indices, "indices"))), array.shape, array.dtype)


@kernel("TensorArrayConcatV3")
def _concat(tensor: Array, flow: Array, *, element_shape_except0: Shape) -> tuple[Array, Array]:
    array = _array(tensor)
    items = list(map(array.read, range(array.size)))
    return concatenated(items, element_shape_except0.dims, array.dtype)


@kernel("TensorArraySizeV3")
def _size(tensor: Array, flow: Array) -> Array:
    return np.array(_array(tensor).size, np.int32)


@kernel("TensorArrayCloseV3")
def _close(tensor: Array) -> None:
    _array(tensor).items.clear()


@kernel("TensorArrayGradV3")
def _gradient(tensor: Array, flow: Array, *, source: bytes) -> tuple[Array, Array]:
    array = _array(tensor)
    array.grows = False
    if source not in array.gradients:
        array.gradients[source] = replace(
            array, clears=True, adds=True, items={}, shapes=dict(array.shapes), gradients={}
        )
    return handle(array.gradients[source]), flow
