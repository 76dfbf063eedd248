"""An ONNX graph as a server offers it: one signature."""

from collections.abc import Iterable, Mapping

from onnx import ModelProto, ValueInfoProto

from savedflow.serializer.dtypes import DType
from savedflow.serializer.formats.onnx.tensor_protos import DTYPES
from savedflow.serializer.formats.savedmodel.meta_graphs import Endpoint, Signature, SignatureValue
from savedflow.serializer.graph.ir import Output
from savedflow.serializer.graph.specs import TensorSpec

SIGNATURE = "serving_default"


class OnnxGraph:
    """An input that has an initializer is a weight, and no part of the signature."""

    tags: tuple[str, ...] = ("serve",)

    def __init__(self, model: ModelProto) -> None:
        self.model, graph = model, model.graph
        weights = {proto.name for proto in graph.initializer}
        weights |= {item.values.name for item in graph.sparse_initializer}
        inputs = _values(info for info in graph.input if info.name not in weights)
        self.signatures: Mapping[str, Signature] = {
            SIGNATURE: Signature(inputs, _values(graph.output))
        }


def _values(infos: Iterable[ValueInfoProto]) -> dict[str, SignatureValue]:
    specs = sorted({str(info.name): _spec(info) for info in infos}.items())
    return {name: SignatureValue(spec, (Endpoint(Output(name, 0), spec),)) for name, spec in specs}


def _spec(info: ValueInfoProto) -> TensorSpec:
    """Sequences, maps and optionals count as variants."""
    tensor = info.type.tensor_type
    dims = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None
        for dim in tensor.shape.dim
    ]
    shape = dims if tensor.HasField("shape") else None
    return TensorSpec(shape, DTYPES.get(tensor.elem_type, DType.variant))
