"""The custom gradients of loaded functions, kept so that TensorFlow can still differentiate them.

A node names its gradient in an attribute. The gradient is a saved function, which captures
tensors from inside the function that holds the node.
"""

import dataclasses
from collections.abc import Mapping

from savedflow.engine.objects.calls import Gradients, LoadedTrace
from savedflow.engine.runtime.cells import handle
from savedflow.engine.tracing.session import HANDLE, Capture, Session
from savedflow.serializer.dtypes import Array
from savedflow.serializer.formats.savedmodel.object_graph import CapturedTensorObject
from savedflow.serializer.graph.ir import Node

_ATTRIBUTE = "_gradient_op_type"


@dataclasses.dataclass(frozen=True, eq=False)
class InnerTensor:
    """A tensor that a gradient captures. It has a value only while TensorFlow differentiates."""

    gradients: Gradients
    kind: CapturedTensorObject

    def captured(self) -> tuple[Capture, Array]:
        return Capture(self, HANDLE), handle(None)

    def saved_kind(self, session: Session) -> CapturedTensorObject:
        function = session.adopt(self.gradients.library, self.kind.function)
        return CapturedTensorObject(self.kind.tensor, function)


def used_gradients(session: Session) -> dict[str, LoadedTrace]:
    """Those of the functions adopted so far, renamed in ``session`` so that no two models clash."""
    names: dict[LoadedTrace, str] = {}

    def renamed(node: Node, original: Node, traces: Mapping[str, LoadedTrace]) -> Node:
        wanted = original.attrs.get(_ATTRIBUTE)
        trace = traces.get(wanted.decode(errors="replace")) if isinstance(wanted, bytes) else None
        if trace is None:
            return node
        name = names.setdefault(trace, f"CustomGradient-savedflow-{len(names)}")
        return dataclasses.replace(node, attrs={**node.attrs, _ATTRIBUTE: name.encode()})

    for (_, name), (library, fresh) in session.adopted.items():
        if (gradients := Gradients.of(library)) and gradients.traces:
            function = session.functions[fresh]
            pairs = zip(function.nodes, library.function(name).nodes, strict=True)
            nodes = tuple(renamed(node, original, gradients.traces) for node, original in pairs)
            session.functions[fresh] = dataclasses.replace(function, nodes=nodes)
    return {name: trace for trace, name in names.items()}
