"""Shapes and tensor values, from protobuf and back."""

import math
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from savedflow.protos.tensor_pb2 import TensorProto, TensorShapeProto, VariantTensorDataProto
from savedflow.serializer import limits
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import CorruptModelError, UnsupportedError, corrupt_graph
from savedflow.serializer.formats.coding import read_varint, read_varints
from savedflow.serializer.graph.ir import ListConstant, Shape
from savedflow.serializer.graph.specs import Dims

# The repeated field that lists a type's values, and the type of that field's items.
_LISTED: dict[DType, tuple[str, Any]] = {
    DType.float32: ("float_val", np.float32),
    DType.float64: ("double_val", np.float64),
    DType.complex64: ("scomplex_val", np.float32),
    DType.complex128: ("dcomplex_val", np.float64),
    DType.int64: ("int64_val", np.int64),
    DType.uint32: ("uint32_val", np.uint32),
    DType.uint64: ("uint64_val", np.uint64),
    DType.bool: ("bool_val", np.bool_),
    DType.string: ("string_val", object),
}


def decode_shape(proto: TensorShapeProto) -> Dims:
    if proto.unknown_rank:
        return None
    return tuple(None if dim.size < 0 else dim.size for dim in proto.dim)


def encode_shape(dims: Dims) -> TensorShapeProto:
    if dims is None:
        return TensorShapeProto(unknown_rank=True)
    return TensorShapeProto(dim=[{"size": -1 if size is None else size} for size in dims])


def _damaged(cause: str) -> CorruptModelError:
    return corrupt_graph(f"A constant in the graph {cause}")


def _listed(proto: TensorProto, dtype: DType) -> Array:
    if dtype in (DType.float16, DType.bfloat16):
        return np.array(proto.half_val, np.int32).astype(np.uint16).view(dtype.numpy)
    if dtype.name.startswith(("float8", "float4")):
        return np.frombuffer(proto.float8_val, dtype.numpy)
    if dtype not in _LISTED:
        return np.array(proto.int_val, np.int32).astype(dtype.numpy)
    field, item = _LISTED[dtype]
    values: Array = np.array(getattr(proto, field)[:], item)
    return values[: len(values) // 2 * 2].view(dtype.numpy) if dtype.numpy.kind == "c" else values


def _tensor_list(proto: VariantTensorDataProto) -> Array:
    """Its metadata lists the unset places, and then has the type, the limit and the shape."""
    try:
        count, position = read_varint(proto.metadata, 0)
        (*places, number, limit), position = read_varints(proto.metadata, position, count + 2)
        shape = decode_shape(TensorShapeProto.FromString(proto.metadata[position:]))
    except (ValueError, DecodeError) as error:
        raise _damaged("is a tensor list with damaged metadata") from error
    items: list[Array | None] = list(map(decode_tensor, proto.tensors))
    for place in sorted(places):
        items.insert(min(place, len(items)), None)
    signed_limit = limit if limit < 2**31 else -1
    return np.array(ListConstant((*items,), DType.from_number(number), Shape(shape), signed_limit))


def _packed_strings(content: bytes, count: int) -> Array:
    """All the lengths come first, and then all the bytes."""
    try:
        lengths, position = read_varints(content, 0, count)
    except ValueError as error:
        raise _damaged(f"holds fewer than its {count} strings") from error
    bounds = list(accumulate(lengths, initial=position))
    if bounds[-1] != len(content):
        raise _damaged("holds strings that differ from their stated lengths")
    return np.array([content[start:stop] for start, stop in pairwise(bounds)], object)


def decode_tensor(proto: TensorProto) -> Array:
    """A read-only array. One value that stands for many is stored once."""
    dtype, shape = DType.from_number(proto.dtype), [dim.size for dim in proto.tensor_shape.dim]
    content = proto.tensor_content
    kinds = [variant.type_name for variant in proto.variant_val]
    if dtype is DType.variant and not shape and kinds == ["tensorflow::TensorList"]:
        return _tensor_list(proto.variant_val[0])
    if dtype in (DType.resource, DType.variant):
        raise UnsupportedError(
            f"The graph holds an encoded {dtype} constant, which savedflow cannot read. "
            'Load the model with runtime="tensorflow".'
        )
    if (
        len(shape) > limits.MAX_RANK
        or min(shape, default=0) < 0
        or math.prod(filter(None, shape)) > limits.MAX_ELEMENTS
    ):
        raise _damaged(f"claims the shape {shape}")
    count = math.prod(shape)
    if content and dtype is not DType.string:
        if len(content) != count * dtype.numpy.itemsize:
            raise _damaged(f"is {dtype}{shape}, but holds {len(content)} bytes")
        return np.frombuffer(content, dtype.numpy).reshape(shape)
    values = _packed_strings(content, count) if content else _listed(proto, dtype)[:count]
    if not len(values):
        values = np.array([b""], object) if dtype is DType.string else np.zeros(1, dtype.numpy)
    if len(values) == 1 and count != 1:
        return np.broadcast_to(values, shape)
    if len(values) < count:  # the last value stands for the rest
        values = np.pad(values, (0, count - len(values)), "edge")
    values.flags.writeable = False
    return values.reshape(shape)


def encode_tensor(array: Array, dtype: DType | None = None) -> TensorProto:
    """``dtype`` is needed only for the quantized types, which NumPy holds as plain integers."""
    dtype = dtype or DType.of(array.dtype)
    proto = TensorProto(dtype=dtype.value, tensor_shape=encode_shape(array.shape))  # type: ignore[arg-type]
    if array.shape == () and isinstance(array[()], ListConstant):
        raise UnsupportedError(
            "The model captures a constant tensor list, which savedflow cannot write into a new "
            "graph. Save the model as it was loaded."
        )
    if dtype is DType.string:
        proto.string_val.extend(array.flat)
    else:
        proto.tensor_content = array.astype(dtype.numpy, copy=False).tobytes()
    return proto
