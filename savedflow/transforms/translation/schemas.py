"""What the ONNX standard says about an op: its types, and the shapes of its results."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.formats.onnx.tensor_protos import DTYPES, ELEMENT_TYPES
from savedflow.transforms.translation.values import UntranslatableError, Value

OPSETS = {"": 20, "ai.onnx.ml": 4}  # onnxruntime has had both since 1.17
IR_VERSION = 9

_LONGEST_SHAPE_INPUT = 64
_UNUSABLE = ("complex", "float8", "float4", "q", "resource", "variant")


@functools.cache
def schema(op: str) -> Any:
    domain = "" if onnx.defs.has(op) else "ai.onnx.ml"
    return onnx.defs.get_schema(op, OPSETS[domain], domain)


@functools.cache
def element_type(dtype: DType) -> int:
    if dtype.name.startswith(_UNUSABLE) or dtype.name.endswith(("int4", "int2")):
        raise UntranslatableError(f"ONNX does not compute with {dtype}")
    return ELEMENT_TYPES[dtype]


def tensor_proto(array: Array) -> onnx.TensorProto:
    if not array.dtype.hasobject:
        return numpy_helper.from_array(array)
    proto = onnx.TensorProto(data_type=onnx.TensorProto.STRING, dims=array.shape)
    proto.string_data.extend(array.flat)
    return proto


def type_proto(value: Value) -> onnx.TypeProto:
    shape = None if value.is_sequence else value.shape
    tensor = helper.make_tensor_type_proto(element_type(value.dtype), shape)
    return helper.make_sequence_type_proto(tensor) if value.is_sequence else tensor


def node_proto(
    op: str, inputs: Sequence[str], outputs: Sequence[str], attrs: Mapping[str, Any]
) -> onnx.NodeProto:
    node = helper.make_node(op, inputs, outputs, domain=schema(op).domain or None)
    for name, value in attrs.items():
        if isinstance(value, DType):
            value = element_type(value)
        elif isinstance(value, np.ndarray):
            value = tensor_proto(value)
        kind = int(schema(op).attributes[name].type)
        value = float(value) if kind == onnx.AttributeProto.FLOAT else value
        node.attribute.append(helper.make_attribute(name, value, attr_type=kind))
    return node


@functools.cache
def _formal_inputs(op: str) -> list[tuple[str, DType]]:
    """Each input's type parameter, and the type that a plain number gets there by default."""
    choices = (("int64", DType.int64), ("float", DType.float32), ("bool", DType.bool))
    return [
        (
            formal.type_str,
            next((d for name, d in choices if f"tensor({name})" in formal.types), DType.string),
        )
        for formal in schema(op).inputs
    ]


def input_type(op: str, inputs: Sequence[object], position: int) -> DType:
    """For a plain number: the type of another input that must match it, or the usual one."""
    formals = _formal_inputs(op)
    formals = formals + formals[-1:] * (len(inputs) - len(formals))
    parameter, usual = formals[position]
    pairs = zip(formals, inputs, strict=False)
    return next((v.dtype for (p, _), v in pairs if p == parameter and isinstance(v, Value)), usual)


def infer(
    op: str, inputs: Sequence[Value | None], attrs: Mapping[str, Any], count: int
) -> list[Value]:
    """The results of a node, with their types and shapes."""
    given = {f"i{n}": value for n, value in enumerate(inputs) if value}
    names = [f"i{n}" if value else "" for n, value in enumerate(inputs)]
    node = node_proto(op, names, [f"o{n}" for n in range(count)], attrs)
    data = {
        name: tensor_proto(value.constant)
        for name, value in given.items()
        if value.constant is not None and value.constant.size <= _LONGEST_SHAPE_INPUT
    }
    types = {name: type_proto(value) for name, value in given.items()}
    opsets = [helper.make_opsetid(*pair) for pair in OPSETS.items()]
    try:
        found = onnx.shape_inference.infer_node_outputs(schema(op), node, types, data, None, opsets)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise UntranslatableError(f"ONNX's {op} does not take its inputs ({error})") from error
    return [_value(found[name]) for name in node.output]


def _value(proto: onnx.TypeProto) -> Value:
    is_sequence = proto.HasField("sequence_type")
    tensor = (proto.sequence_type.elem_type if is_sequence else proto).tensor_type
    dims = tuple(d.dim_value if d.HasField("dim_value") else None for d in tensor.shape.dim)
    dtype = DTYPES[tensor.elem_type]
    return Value(dtype, dims if tensor.HasField("shape") else None, is_sequence=is_sequence)
