"""What the ops of a graph mean: its functions, and the signatures of its custom ops."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from savedflow.serializer.errors import CorruptModelError
from savedflow.serializer.graph.ir import Function, FunctionRef, Node
from savedflow.serializer.graph.ops import OpSignature, stock_signature


@dataclass(frozen=True)
class Library:
    functions: Mapping[str, Function] = field(default_factory=dict)
    custom_ops: Mapping[str, OpSignature] = field(default_factory=dict)

    def signature(self, op: str) -> OpSignature | None:
        return stock_signature(op) or self.custom_ops.get(op)

    def function(self, name: str) -> Function:
        if name not in self.functions:
            raise CorruptModelError(
                f"The graph calls the function {name!r}, which it does not hold. "
                "Export the model again."
            )
        return self.functions[name]

    def callees(self, node: Node) -> Iterator[str]:
        """The names of the functions that running ``node`` may call."""
        if node.op in self.functions:
            yield node.op
        for name in node.attrs:
            if name.startswith("_") or node.op == "Const":
                continue
            value = node.attrs[name]
            items: Iterable[object] = value if isinstance(value, tuple) else (value,)
            yield from (item.name for item in items if isinstance(item, FunctionRef) and item.name)
