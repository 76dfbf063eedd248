"""ONNX's element types, and the values of its ``TensorProto`` messages."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.formats.onnx.messages import (
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
)
from savedflow.serializer.formats.tensors.derived import DerivedTensor
from savedflow.serializer.formats.tensors.ranges import RawTensor, checked_shape
from savedflow.serializer.snapshot import ArrayTensor, Tensor
from savedflow.serializer.storage.files import File, MemoryFile

_NAMES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    8: "string",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    14: "complex64",
    15: "complex128",
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    25: "uint2",
    26: "int2",
}
DTYPES = {number: DType[name] for number, name in _NAMES.items()}
ELEMENT_TYPES = {dtype: number for number, dtype in DTYPES.items()}
# How many of these share a byte in ONNX. NumPy gives each its own.
PACKED = {DType.int4: 2, DType.uint4: 2, DType.float4_e2m1fn: 2, DType.int2: 4, DType.uint2: 4}
_DATA_FIELDS = (
    *("raw_data", "float_data", "int32_data", "int64_data", "double_data", "uint64_data"),
    *("string_data", "external_data", "data_location"),
)


def dtype_of(proto: TensorProto, origin: str) -> DType:
    if proto.data_type not in DTYPES:
        raise UnsupportedError(
            f"{proto.name!r} in {origin} has ONNX's element type {proto.data_type}, which "
            "savedflow cannot store. Export the model with another type."
        )
    return DTYPES[proto.data_type]


def clear_data(proto: TensorProto) -> None:
    for name in _DATA_FIELDS:
        proto.ClearField(name)


def is_external(proto: TensorProto) -> bool:
    return proto.data_location == TensorProto.EXTERNAL


def decode_tensor(proto: TensorProto, owner: File, raw: File | None = None) -> Tensor:
    """The value of ``proto``, which is in ``owner``. ``raw`` has its bytes, if it does not."""
    name, dtype = proto.name, dtype_of(proto, owner.name)
    shape = checked_shape(proto.dims, owner, name)
    count = math.prod(shape)
    if dtype is DType.string:
        if raw or len(proto.string_data) != count:
            raise owner.damaged(f"{name!r} does not hold its {count} strings")
        return ArrayTensor(np.array([*proto.string_data], object).reshape(shape), dtype, owner.name)
    raw = raw or MemoryFile(owner.name, _own_bytes(proto, dtype))
    size = -(-count // PACKED[dtype]) if dtype in PACKED else count * dtype.numpy.itemsize
    if raw.size != size:
        raise raw.damaged(f"{name!r} has {raw.size} bytes, but {dtype} {list(shape)} takes {size}")
    if dtype not in PACKED:
        return RawTensor(raw, 0, dtype, shape)
    packed = RawTensor(raw, 0, DType.uint8, (size,))
    return DerivedTensor(_Unpacker(dtype, shape), {name: packed}, dtype, shape)


def _own_bytes(proto: TensorProto, dtype: DType) -> bytes:
    """The typed fields hold wider numbers than they stand for, and small floats as their bits."""
    if proto.HasField("raw_data"):
        return proto.raw_data
    from onnx import helper  # slow to import, and exporters write raw data

    field = helper.tensor_dtype_to_field(proto.data_type)
    stored = np.array(
        getattr(proto, field), field.removesuffix("_data").replace("float", "float32")
    )
    narrow = stored if stored.dtype.kind == "f" else stored.astype(f"<u{dtype.numpy.itemsize}")
    return narrow.tobytes()


def _shifts(dtype: DType) -> Array:
    return np.arange(0, 8, 8 // PACKED[dtype], dtype=np.uint8)


def _mask(dtype: DType) -> np.uint8:
    return np.uint8(2 ** (8 // PACKED[dtype]) - 1)


class _Unpacker:
    def __init__(self, dtype: DType, shape: tuple[int, ...]) -> None:
        self._dtype, self._shape = dtype, shape

    def __call__(self, packed: Array) -> Array:
        bits = (packed[:, None] >> _shifts(self._dtype)) & _mask(self._dtype)
        return bits.ravel()[: math.prod(self._shape)].view(self._dtype.numpy).reshape(self._shape)


def put_data(proto: TensorProto, array: Array) -> None:
    """Store ``array``, which has the type and shape that ``proto`` declares, in it."""
    dtype, flat = DTYPES[proto.data_type], array.ravel()
    if dtype is DType.string:
        proto.string_data.extend(flat)
        return
    if dtype in PACKED:
        bits = np.pad(flat.view(np.uint8) & _mask(dtype), (0, -flat.size % PACKED[dtype]))
        flat = np.bitwise_or.reduce(bits.reshape(-1, PACKED[dtype]) << _shifts(dtype), axis=1)
    proto.raw_data = flat.tobytes()


def _attributes(model: ModelProto) -> Iterator[AttributeProto]:
    """Those of every node at any depth, and the defaults of functions."""

    def below(attributes: Iterable[AttributeProto]) -> Iterator[AttributeProto]:
        for attribute in attributes:
            yield attribute
            for graph in _graphs_in(attribute):
                yield from of(graph.node)

    def of(nodes: Iterable[NodeProto]) -> Iterator[AttributeProto]:
        return below(attribute for node in nodes for attribute in node.attribute)

    for graph in [model.graph, *_training_graphs(model)]:
        yield from of(graph.node)
    for function in model.functions:
        yield from below(function.attribute_proto)
        yield from of(function.node)


def _graphs_in(attribute: AttributeProto) -> list[GraphProto]:
    return [attribute.g, *attribute.graphs] if attribute.HasField("g") else [*attribute.graphs]


def _training_graphs(model: ModelProto) -> list[GraphProto]:
    return [
        graph for info in model.training_info for graph in (info.initialization, info.algorithm)
    ]


def inner_graphs(model: ModelProto) -> list[GraphProto]:
    """Every graph but the top one: branches and loop bodies at any depth."""
    return [*_training_graphs(model), *(g for a in _attributes(model) for g in _graphs_in(a))]


def inner_initializers(model: ModelProto) -> list[TensorProto]:
    """The initializers that stay in a snapshot's graph: inner graphs' and sparse ones."""
    inner = inner_graphs(model)
    sparse = [item for graph in [model.graph, *inner] for item in graph.sparse_initializer]
    dense = [proto for graph in inner for proto in graph.initializer]
    return dense + [part for item in sparse for part in (item.values, item.indices)]


def inner_tensors(model: ModelProto) -> list[TensorProto]:
    """Every tensor that stays in a snapshot's graph: those initializers, and attributes."""
    found = inner_initializers(model)
    for attribute in _attributes(model):
        sparse = [attribute.sparse_tensor, *attribute.sparse_tensors]
        found += [attribute.t, *attribute.tensors]
        found += [part for item in sparse for part in (item.values, item.indices)]
    return [proto for proto in found if proto.ListFields()]
