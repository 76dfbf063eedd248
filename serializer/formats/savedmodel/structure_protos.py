"""The nested arguments and results of saved functions, from protobuf and back."""

import functools
from collections import namedtuple
from collections.abc import Mapping
from typing import Any

import numpy as np

from savedflow.protos.object_graph_pb2 import StructuredValue, TypeSpecProto
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import InvalidArgumentError, corrupt_graph
from savedflow.serializer.formats.savedmodel.tensor_protos import (
    decode_shape,
    decode_tensor,
    encode_shape,
    encode_tensor,
)
from savedflow.serializer.graph.ir import Shape
from savedflow.serializer.graph.specs import OpaqueSpec, RaggedSpec, SparseSpec, TensorSpec


@functools.cache
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    """The class, which refuses any name that is not a plain identifier."""
    return namedtuple(name, fields)


def _decode_type_spec(proto: TypeSpecProto) -> Any:
    if proto.type_spec_class == proto.SPARSE_TENSOR_SPEC:
        shape, dtype = decode_structure(proto.type_state)
        return SparseSpec(shape.dims, dtype)
    if proto.type_spec_class == proto.RAGGED_TENSOR_SPEC:
        shape, *rest = decode_structure(proto.type_state)
        return RaggedSpec(shape.dims, *rest)
    if proto.type_spec_class == proto.VARIABLE_SPEC:
        return OpaqueSpec("VariableSpec", proto.SerializeToString(deterministic=True))
    name = proto.type_spec_class_name or f"type spec {proto.type_spec_class}"
    return OpaqueSpec(name, proto.SerializeToString(deterministic=True))


def _decode(kind: str, value: Any) -> Any:
    match kind:
        case "none_value":
            return None
        case "tensor_shape_value":
            return Shape(decode_shape(value))
        case "tensor_dtype_value":
            return DType.from_number(value)
        case "tensor_spec_value" | "bounded_tensor_spec_value":
            return TensorSpec(decode_shape(value.shape), DType.from_number(value.dtype), value.name)
        case "type_spec_value":
            return _decode_type_spec(value)
        case "list_value":
            return list(map(decode_structure, value.values))
        case "tuple_value":
            return tuple(map(decode_structure, value.values))
        case "dict_value":
            return {key: decode_structure(value.fields[key]) for key in sorted(value.fields)}
        case "named_tuple_value":
            build = _named_tuple(value.name, tuple(pair.key for pair in value.values))
            return build(*(decode_structure(pair.value) for pair in value.values))
        case "tensor_value" | "numpy_value":
            return decode_tensor(value)
    return value


def decode_structure(proto: StructuredValue) -> Any:
    """An unset message gives ``None``."""
    kind = proto.WhichOneof("kind")
    try:
        return kind and _decode(kind, getattr(proto, kind))
    except (ValueError, TypeError, AttributeError) as error:
        raise corrupt_graph(
            f"A saved function's signature holds a malformed {kind} ({error})"
        ) from error


def _encode_type_spec(spec: SparseSpec | RaggedSpec) -> TypeSpecProto:
    state: tuple[Any, ...] = (Shape(spec.shape), spec.type)
    kind, name = TypeSpecProto.SPARSE_TENSOR_SPEC, "SparseTensorSpec"
    if isinstance(spec, RaggedSpec):
        state += (spec.ragged_rank, spec.splits_type)
        kind, name = TypeSpecProto.RAGGED_TENSOR_SPEC, "RaggedTensorSpec"
    return TypeSpecProto(
        type_spec_class=kind,
        type_state=encode_structure(state),
        type_spec_class_name=name,
        num_flat_components=len(spec.components),
    )


def _encode(value: Any) -> tuple[str, Any]:
    match value:
        case None:
            return "none_value", {}
        case bool():
            return "bool_value", value
        case int() if -(2**63) <= value < 2**63:
            return "int64_value", value
        case float():
            return "float64_value", value
        case str():
            return "string_value", value
        case Shape():
            return "tensor_shape_value", encode_shape(value.dims)
        case DType():
            return "tensor_dtype_value", value.value
        case TensorSpec():
            shape = encode_shape(value.shape)
            return "tensor_spec_value", {
                "name": value.name,
                "shape": shape,
                "dtype": value.type.value,
            }
        case SparseSpec() | RaggedSpec():
            return "type_spec_value", _encode_type_spec(value)
        case OpaqueSpec():
            return "type_spec_value", TypeSpecProto.FromString(value.stored)
        case np.ndarray() | np.generic():
            return "numpy_value", encode_tensor(np.asarray(value))
        case tuple() if hasattr(value, "_fields"):
            items = zip(value._fields, value, strict=True)
            pairs = [{"key": key, "value": encode_structure(item)} for key, item in items]
            return "named_tuple_value", {"name": type(value).__name__, "values": pairs}
        case tuple() | list():
            kind = "tuple_value" if isinstance(value, tuple) else "list_value"
            return kind, {"values": list(map(encode_structure, value))}
        case Mapping() if all(isinstance(key, str) for key in value):
            return "dict_value", {"fields": {k: encode_structure(v) for k, v in value.items()}}
    raise InvalidArgumentError(
        f"{value!r} cannot be saved in a function's signature. Use arrays, numbers, strings and "
        "None, in lists, tuples and dicts with string keys."
    )


def encode_structure(value: Any) -> StructuredValue:
    kind, encoded = _encode(value)
    return StructuredValue(**{kind: encoded})
