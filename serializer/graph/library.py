"""What the ops of a graph mean: its functions, and the signatures of its custom ops."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import CorruptModelError, UnsupportedError, corrupt_graph
from savedflow.serializer.graph.ir import Function, FunctionRef, Node
from savedflow.serializer.graph.ops import OpSignature, Port, stock_signature


def damaged_node(node: Node, error: Exception) -> CorruptModelError:
    return corrupt_graph(
        f"The node {node.name!r} ({node.op}) has a missing or damaged attribute ({error})"
    )


@dataclass(frozen=True, eq=False)
class Library:
    functions: Mapping[str, Function] = field(default_factory=dict)
    custom_ops: Mapping[str, OpSignature] = field(default_factory=dict)

    def signature(self, op: str) -> OpSignature | None:
        return stock_signature(op) or self.custom_ops.get(op)

    def require_signature(self, op: str) -> OpSignature:
        """Also for a function that is used as an op."""
        if op in self.functions:
            function = self.functions[op]
            inputs = tuple(Port(*argument) for argument in function.inputs)
            outputs = tuple(Port(*argument) for argument in function.outputs)
            return OpSignature(op, inputs, outputs, {}, stateful=True)
        signature = self.signature(op)
        if signature is None:
            raise UnsupportedError(
                f"The model uses the op {op} without listing its inputs and outputs. "
                'Load it with runtime="tensorflow", after importing the package that has the op.'
            )
        return signature

    def attrs(self, node: Node) -> Mapping[str, Any]:
        """The node's attributes, with the op's defaults for those that it leaves out."""
        return self.require_signature(node.op).with_defaults(node.attrs)

    def output_types(self, node: Node) -> list[DType]:
        attrs, ports = self.attrs(node), self.require_signature(node.op).outputs
        try:
            return [DType(dtype) for port in ports for dtype in port.dtypes(attrs)]
        except (KeyError, TypeError, ValueError) as error:
            raise damaged_node(node, error) from error

    def function(self, name: str) -> Function:
        if name not in self.functions:
            raise corrupt_graph(f"The graph calls the function {name!r}, which it does not hold")
        return self.functions[name]

    def callees(self, node: Node) -> Iterator[str]:
        """The names of the functions that running ``node`` may call."""
        if node.op in self.functions:
            yield node.op
        signature = self.signature(node.op)
        for name in signature.function_attrs if signature else ():
            value = node.attrs.get(name)
            items: Iterable[object] = value if isinstance(value, tuple) else (value,)
            yield from (item.name for item in items if isinstance(item, FunctionRef) and item.name)

    def walk(
        self, function: Function, select: Callable[[Function], Sequence[Node]] = attrgetter("nodes")
    ) -> Iterator[Node]:
        """The nodes that ``select`` picks from ``function`` and from every function they call."""
        pending, seen = [function], set()
        while pending:
            for node in select(pending.pop()):
                yield node
                for name in self.callees(node):
                    if name not in seen:
                        seen.add(name)
                        pending.append(self.function(name))

    def is_stateful(self, function: Function) -> bool:
        signatures = (self.signature(node.op) for node in self.walk(function))
        return any(signature.stateful for signature in signatures if signature)
