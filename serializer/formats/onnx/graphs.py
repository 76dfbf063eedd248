"""An ONNX graph as a server offers it: one signature."""

import functools
from collections.abc import Iterator, Mapping

from savedflow.serializer.dtypes import DType
from savedflow.serializer.formats.onnx.messages import (
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    ValueInfoProto,
)
from savedflow.serializer.formats.onnx.tensor_protos import (
    DTYPES,
    decode_tensor,
    inner_graphs,
    inner_initializers,
)
from savedflow.serializer.graph.ir import Output
from savedflow.serializer.graph.signatures import (
    DEFAULT_SIGNATURE,
    Endpoint,
    Signature,
    SignatureValue,
)
from savedflow.serializer.graph.specs import TensorSpec
from savedflow.serializer.snapshot import Tensor
from savedflow.serializer.storage.files import MemoryFile

_STOCK_DOMAINS = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")


class OnnxGraph:
    """An input that has an initializer is a weight, and no part of the signature."""

    tags: tuple[str, ...] = ("serve",)

    def __init__(self, model: ModelProto) -> None:
        self.model, graph = model, model.graph
        weights = {proto.name for proto in graph.initializer}
        weights |= {item.values.name for item in graph.sparse_initializer}
        inputs = {str(info.name): _spec(info) for info in graph.input if info.name not in weights}
        outputs = {str(info.name): _spec(info) for info in graph.output}
        self.signatures: Mapping[str, Signature] = {
            DEFAULT_SIGNATURE: signature_of(inputs, outputs)
        }

    @functools.cached_property
    def _graphs(self) -> list[GraphProto]:
        return [self.model.graph, *inner_graphs(self.model)]

    @functools.cached_property
    def _nodes(self) -> list[NodeProto]:
        bodies: list[GraphProto | FunctionProto] = [*self._graphs, *self.model.functions]
        return [node for body in bodies for node in body.node]

    def ops(self) -> Iterator[str]:
        return map(_op_name, self._nodes)

    def custom_ops(self) -> list[str]:
        """Those of a domain that needs a library of its own."""
        known = {*_STOCK_DOMAINS, *(function.domain for function in self.model.functions)}
        return sorted({_op_name(node) for node in self._nodes if node.domain not in known})

    def used_names(self) -> set[str]:
        read = {name for node in self._nodes for name in node.input}
        return read | {info.name for graph in self._graphs for info in graph.output}

    def computed_types(self) -> set[DType]:
        """Those of inputs, casts and weights, unless a weight is only stored in its type."""
        casts = [node for node in self._nodes if node.op_type == "Cast"]
        operands = {name for node in self._nodes if node.op_type != "Cast" for name in node.input}
        numbers = {item.i for node in casts for item in node.attribute if item.name == "to"}
        numbers |= {p.data_type for g in self._graphs for p in g.initializer if p.name in operands}
        numbers |= {info.type.tensor_type.elem_type for info in self.model.graph.input}
        return {DTYPES[number] for number in numbers if number in DTYPES}

    def inner_weights(self, origin: str) -> list[tuple[str, Tensor]]:
        """By name, the initializers that are not among a snapshot's tensors."""
        owner, protos = MemoryFile(origin, b""), inner_initializers(self.model)
        return [(p.name, decode_tensor(p, owner)) for p in protos if p.data_type in DTYPES]


def _op_name(node: NodeProto) -> str:
    return f"{node.domain}.{node.op_type}" if node.domain else str(node.op_type)


def signature_of(inputs: Mapping[str, TensorSpec], outputs: Mapping[str, TensorSpec]) -> Signature:
    return Signature(_values(inputs), _values(outputs))


def _values(specs: Mapping[str, TensorSpec]) -> dict[str, SignatureValue]:
    named = sorted(specs.items())
    return {name: SignatureValue(spec, (Endpoint(Output(name, 0), spec),)) for name, spec in named}


def _spec(info: ValueInfoProto) -> TensorSpec:
    """Sequences, maps and optionals count as variants."""
    tensor = info.type.tensor_type
    dims = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None
        for dim in tensor.shape.dim
    ]
    shape = dims if tensor.HasField("shape") else None
    return TensorSpec(shape, DTYPES.get(tensor.elem_type, DType.variant))
