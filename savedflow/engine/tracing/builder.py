"""Collects the nodes of one function, and knows which function is being traced."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from savedflow.engine.tracing.blame import refusal
from savedflow.engine.tracing.dims import Axes, Size, known
from savedflow.engine.tracing.session import (
    HANDLE,
    Capture,
    Session,
    fingerprint,
    is_large,
    unique_name,
)
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.graph.ir import Argument, AttrValue, Function, Node, Output, Shape
from savedflow.serializer.graph.ops import OpSignature, stock_signature

_READS = ("ReadVariableOp", "LookupTableFindV2", "LookupTableSizeV2", "ReadFile")
_active: ContextVar["GraphBuilder | None"] = ContextVar("savedflow_trace", default=None)


@dataclass(frozen=True, eq=False)
class GraphValue:
    """A tensor of ``graph``, or a ``constant`` that joins whichever graph uses it."""

    type: DType
    dims: Axes | None
    graph: "GraphBuilder | None" = None
    output: Output = Output("")  # noqa: RUF009
    constant: Array | None = None


def is_tracing() -> bool:
    return _active.get() is not None


def active() -> "GraphBuilder":
    graph = _active.get()
    if graph is None:
        raise _escaped()
    return graph


def _escaped() -> Exception:
    return refusal(
        "A traced value is used outside the function, branch or loop body that made it. "
        "Return it from there, or keep it in a Variable with assign()."
    )


def signature_of(op: str) -> OpSignature:
    signature = stock_signature(op)
    if signature is None:
        raise refusal(f"TensorFlow has no op named {op}.")
    return signature


class GraphBuilder:
    """A function under construction. A branch or loop body has the enclosing one as ``parent``."""

    def __init__(self, session: Session, parent: "GraphBuilder | None" = None) -> None:
        if np.lib.NumpyVersion(np.__version__) < "2.1.0":
            raise UnsupportedError(
                f"Tracing NumPy code needs NumPy 2.1 or newer, and this is {np.__version__}. "
                "Upgrade NumPy, which beside TensorFlow needs TensorFlow 2.19 or newer."
            )
        self.session, self.parent = session, parent
        self.outermost: GraphBuilder = parent.outermost if parent else self
        self.read_first: dict[tuple[int, str], bool] = {}  # by owner and attribute
        self.undo = ExitStack()
        self.captures: dict[int, tuple[Capture, GraphValue]] = {}
        self.borrowed: dict[
            Output, tuple[GraphValue, GraphValue]
        ] = {}  # the parent's value, and ours
        self.callees: dict[str, Function] = {}
        self._arguments: dict[str, str] = {}  # our name for each, and the user's
        self._nodes: list[Node] = []
        self._counts: Counter[str] = Counter()
        self._pure: dict[Hashable, list[GraphValue]] = {}
        self._last_write: tuple[str, ...] = ()
        self._reads: list[str] = []

    @contextmanager
    def recording(self) -> Iterator[None]:
        token = _active.set(self)
        try:
            with self.undo:
                yield
        finally:
            _active.reset(token)

    def argument(self, name: str, dtype: DType, dims: Sequence[Any] | None) -> GraphValue:
        plain = name.isascii() and name[:1].isalpha() and not name.lower().startswith("output")
        unique = unique_name(name.lower() if plain else f"arg_{name.lower()}", self._arguments)
        self._arguments[unique] = name
        return GraphValue(dtype, _with_sizes(dims), self, Output(unique))

    def capture(self, capture: Capture) -> GraphValue:
        """The argument of the outermost function that stands for ``capture.source``."""
        if self.parent:
            return self.parent.capture(capture)
        if id(capture.source) not in self.captures:
            value = self.argument("capture", capture.spec.type, capture.spec.shape)
            self.captures[id(capture.source)] = (capture, value)
        return self.captures[id(capture.source)][1]

    def local(self, value: GraphValue) -> GraphValue:
        """``value`` as a tensor of this graph."""
        if value.graph is self:
            return value
        if value.constant is not None and not (self.parent and is_large(value.constant)):
            return self._constant(value, value.constant)
        if self.parent is None:
            raise _escaped()
        outer = self.parent.local(value)
        if outer.output not in self.borrowed:
            self.borrowed[outer.output] = (outer, self.argument("outer", outer.type, outer.dims))
        return self.borrowed[outer.output][1]

    def _constant(self, value: GraphValue, array: Array) -> GraphValue:
        attrs: dict[str, AttrValue] = {"dtype": value.type}
        key = fingerprint(array)
        if key not in self._pure:
            results = [(value.type, value.dims)]
            if is_large(array):
                cell = self.capture(Capture(self.session.constant(array), HANDLE))
                self._pure[key] = self._append("ReadVariableOp", (cell.output,), attrs, results)
            else:
                self._pure[key] = self._append("Const", (), {**attrs, "value": array}, results)
        return self._pure[key][0]

    def add(
        self,
        op: str,
        inputs: Sequence[GraphValue],
        attrs: Mapping[str, AttrValue],
        results: Sequence[tuple[DType, Sequence[Any] | None]],
    ) -> list[GraphValue]:
        """Add a node. Pure ones are shared; those that touch state run in program order."""
        outputs = tuple(self.local(value).output for value in inputs)
        if not signature_of(op).stateful and op not in _READS:
            key = (op, outputs, repr(attrs))
            if key not in self._pure:
                self._pure[key] = self._append(op, outputs, attrs, results)
            return self._pure[key]
        if op in _READS:
            values = self._append(op, outputs, attrs, results, self._last_write)
            self._reads.append(self._nodes[-1].name)
        else:
            values = self._append(op, outputs, attrs, results, self.effects())
            self._last_write, self._reads = (self._nodes[-1].name,), []
        return values

    def effects(self) -> tuple[str, ...]:
        """The nodes that the next change of state must wait for."""
        return (*self._last_write, *self._reads)

    def _append(
        self,
        op: str,
        inputs: tuple[Output, ...],
        attrs: Mapping[str, AttrValue],
        results: Sequence[tuple[DType, Sequence[Any] | None]],
        controls: tuple[str, ...] = (),
    ) -> list[GraphValue]:
        name = f"{op}_{self._counts[op]}"
        self._counts[op] += 1
        values = [
            GraphValue(dtype, _with_sizes(dims), self, Output(name, position))
            for position, (dtype, dims) in enumerate(results)
        ]
        shapes = {"_output_shapes": shapes_of(values)} if values else {}
        self._nodes.append(Node(name, op, inputs, {**attrs, **shapes}, controls))
        return values

    def returns(self, values: Sequence[GraphValue]) -> list[GraphValue]:
        """A node for each result, as TensorFlow expects of a function."""
        return [
            self._append("Identity", (self.local(v).output,), {"T": v.type}, [(v.type, v.dims)])[0]
            for v in values
        ]

    def finish(
        self, name: str, inputs: Sequence[GraphValue], returns: Sequence[GraphValue]
    ) -> Function:
        """The function from ``inputs`` to ``returns``, without the nodes that nothing needs."""
        needed = {value.output.node for value in returns} | set(self.effects())
        for node in reversed(self._nodes):
            if node.name in needed:
                needed.update(node.controls, (source.node for source in node.inputs))
        return Function(
            self.session.function_name(name),
            tuple(Argument(value.output.node, value.type) for value in inputs),
            tuple(Argument(f"output_{i}", value.type) for i, value in enumerate(returns)),
            tuple(node for node in self._nodes if node.name in needed),
            tuple(value.output for value in returns),
            self.effects(),
            {"_input_shapes": shapes_of(inputs)} if inputs else {},
            {
                i: {"_user_specified_name": self._arguments[value.output.node].encode()}
                for i, value in enumerate(inputs)
            },
        )


def shapes_of(values: Sequence[GraphValue]) -> tuple[Shape, ...]:
    return tuple(Shape(known(value.dims)) for value in values)


def _with_sizes(dims: Sequence[Any] | None) -> Axes | None:
    if dims is None:
        return None
    return tuple(Size() if d is None else d if isinstance(d, Size) else int(d) for d in dims)
