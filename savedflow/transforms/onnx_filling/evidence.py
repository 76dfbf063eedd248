"""What an ONNX file that nobody has proven shows of where its values came from."""

import math
import re
from collections.abc import Iterator, Mapping

from savedflow.serializer.dtypes import DType
from savedflow.serializer.formats.onnx.messages import (
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
)
from savedflow.serializer.formats.onnx.templates import TemplateRecord
from savedflow.serializer.snapshot import Tensor

# PyTorch's exporter lists the module's tensors, and its optimizer says what it folded.
_SIGNATURE = "pkg.torch.export.ExportedProgram.graph_signature"
_DECLARED = re.compile(r": (PARAMETER|BUFFER|CONSTANT_TENSOR) target='(.*)'( persistent=False)?")
_OPTIMIZER = "pkg.onnxscript."
_FOLDED_FROM = f"{_OPTIMIZER}optimizer.folded_from"
_INDICES = (DType.int32, DType.int64, DType.bool)
_INDEX_NUMBERS = (TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL)


class Evidence:
    """
    Attributes:
        state: The names of the module's ``state_dict``, if the file lists them.
        folded: The names among them that went into other initializers.
        constants: The initializers that need come from no checkpoint.
        is_optimized: Whether PyTorch's optimizer has left its marks.
        embeds_arrays: Whether nodes hold arrays of their own, which may be weights.
    """

    def __init__(self, model: ModelProto, tensors: Mapping[str, Tensor]) -> None:
        graph, self._tensors = model.graph, tensors
        listed = "".join(p.value for p in graph.metadata_props if p.key == _SIGNATURE)
        declared = {
            name: kind != "CONSTANT_TENSOR" and not transient
            for kind, name, transient in _DECLARED.findall(listed)
        }
        self.state = {name for name, is_stored in declared.items() if is_stored}
        values: list[ValueInfoProto | TensorProto]
        values = [*graph.value_info, *graph.initializer]
        origins = {
            value.name: set(re.findall("'([^']*)'", note.value))
            for value in values
            for note in value.metadata_props
            if note.key == _FOLDED_FROM and value.name in tensors
        }
        self.folded = self.state & set().union(*origins.values())
        self.constants = {
            key
            for key, tensor in tensors.items()
            if key not in self.state
            and (
                key in declared
                or holds_indices(tensor)
                or (
                    not origins[key] & self.state if key in origins else math.prod(tensor.shape) < 2
                )
            )
        }
        marks = (note.key for node in graph.node for note in node.metadata_props)
        self.is_optimized = bool(origins) or any(key.startswith(_OPTIMIZER) for key in marks)
        nodes = [*graph.node, *(node for function in model.functions for node in function.node)]
        self.embeds_arrays = any(
            math.prod(held.dims) > 1 and held.data_type not in _INDEX_NUMBERS
            for node in nodes
            for held in _embedded(node)
            if held.name not in tensors
        )

    def assumed_record(self) -> TemplateRecord:
        """Each initializer takes the value of its own name. Only answers can confirm that."""
        absent = [] if self.is_optimized else sorted(self.state - self._tensors.keys())
        return TemplateRecord(weights={key: [key] for key in self._tensors}, unread=absent)


def holds_indices(tensor: Tensor) -> bool:
    """Shapes, positions and masks, which training does not change."""
    return tensor.dtype in _INDICES


def _embedded(node: NodeProto) -> Iterator[TensorProto]:
    for attribute in node.attribute:
        yield attribute.t
        if node.op_type == "Constant":
            yield TensorProto(dims=[len(attribute.floats)])
        for graph in (attribute.g, *attribute.graphs):
            yield from graph.initializer
            yield from (held for inner in graph.node for held in _embedded(inner))
