"""Which variables a function reads and writes, found without running it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, repeat
from typing import TypeVar
from weakref import WeakKeyDictionary

from savedflow.engine.runtime.pruning import live_nodes
from savedflow.serializer.dtypes import DType
from savedflow.serializer.formats.savedmodel.stored_variables import VARIABLE_OPS
from savedflow.serializer.graph.ir import Function, Node, Output
from savedflow.serializer.graph.library import Library

_T = TypeVar("_T")

_FORWARDS = frozenset(
    prefix + op
    for prefix in ("", "Ref")
    for op in ("Identity", "Enter", "Exit", "Merge", "NextIteration", "Switch")
)
_OVERWRITES = frozenset({"Assign", "AssignVariableOp", "DestroyResourceOp"})
_UPDATES = (
    "Apply",
    "Assign",
    "CountUpTo",
    "ResourceApply",
    "ResourceCountUpTo",
    "ResourceScatter",
    "ResourceSparseApply",
    "ResourceStridedSliceAssign",
    "Rng",
    "Scatter",
    "SparseApply",
    "Stateful",
    "StridedSliceAssign",
)
_NO_VALUE = ("DisableCopyOnRead", "InitializeTable", "IsVariableInit", "LookupTable", "VarIsInit")


@dataclass(frozen=True)
class VariableUse:
    """By the names of a function's resource arguments, or of variable nodes inside it.

    An update such as ``assign_add`` both reads and writes; a plain assignment only writes.
    """

    reads: frozenset[str]
    writes: frozenset[str]


@dataclass
class _Summary:
    reads: set[str] = field(default_factory=set)
    writes: set[str] = field(default_factory=set)
    returns: list[set[str]] = field(default_factory=list)  # the variables that each may be


# Signatures call the same functions, and both matching and the gates ask about them.
_finished: WeakKeyDictionary[Library, dict[str, _Summary]] = WeakKeyDictionary()


def variable_use(library: Library, function: Function | str) -> VariableUse:
    """Looks through calls, branches and loops."""
    start = library.function(function) if isinstance(function, str) else function
    summary = _Analysis(library).summarize(start)
    # A TF1 variable that is returned is read on the way out.
    returned = zip(start.outputs, summary.returns, strict=True)
    fetched = [names for output, names in returned if output.dtype is not DType.resource]
    return VariableUse(frozenset(summary.reads.union(*fetched)), frozenset(summary.writes))


def dataset_inputs(
    library: Library, node: Node, inputs: Sequence[_T]
) -> Iterator[tuple[str | None, list[_T]]]:
    """Each function of a dataset op with its captures, and under ``None`` the op's own inputs."""
    attrs, rest, callees = library.attrs(node), iter(inputs), library.callees(node)
    for port in library.require_signature(node.op).inputs:
        callee = next(callees, None) if port.name.endswith("other_arguments") else None
        yield callee, list(islice(rest, port.count(attrs)))
    yield from ((callee, []) for callee in callees)


class _Analysis:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._finished = _finished.setdefault(library, {})
        self._summaries: dict[str, _Summary] = {}
        self._is_recursive = False  # then a summary may lack what its callers go on to do

    def summarize(self, function: Function) -> _Summary:
        is_stored = self._library.functions.get(function.name) is function
        if is_stored and function.name in self._finished:
            return self._finished[function.name]
        if function.name in self._summaries:
            self._is_recursive = True
            return self._summaries[function.name]
        summary = self._summaries[function.name] = _Summary()
        origins: defaultdict[Output, set[str]] = defaultdict(set)
        for argument in function.inputs:
            if argument.dtype is DType.resource:
                origins[Output(argument.name)] = {argument.name}
        for node in live_nodes(self._library, function):
            outputs = self._visit(node, [origins[output] for output in node.inputs], summary)
            origins.update({Output(node.name, i): names for i, names in enumerate(outputs)})
        summary.returns = [origins[output] for output in function.returns]
        if is_stored and not self._is_recursive:
            self._finished[function.name] = summary
        return summary

    def _visit(self, node: Node, inputs: list[set[str]], summary: _Summary) -> Sequence[set[str]]:
        """Record what the node does, and return the variables that each output may stand for."""
        if node.op in VARIABLE_OPS:
            return [{node.name}]
        if callees := list(self._library.callees(node)):
            if "Dataset" in node.op:
                return self._call_on_elements(node, inputs, summary)
            return self._call(callees, inputs, summary)
        if node.op == "IdentityN":
            return inputs
        if node.op.endswith("Switch") and node.op in _FORWARDS:
            summary.reads |= inputs[1]
            return [inputs[0]] * 2
        if node.op in _FORWARDS:
            return [set().union(*inputs)]
        if node.op.startswith(_NO_VALUE):
            summary.reads.update(*inputs[1:])
            return []
        signature = self._library.signature(node.op)
        ports = signature.inputs if signature and node.op.startswith(_UPDATES) else ()
        written = [
            names
            for port, names in zip(ports, inputs, strict=False)
            if port.is_ref or port.dtype is DType.resource
        ]
        summary.writes.update(*written)
        summary.reads.update(*(inputs[1:] if node.op in _OVERWRITES else inputs))
        return written[:1] if ports and ports[0].is_ref and "CountUpTo" not in node.op else []

    def _call_on_elements(
        self, node: Node, inputs: list[set[str]], summary: _Summary
    ) -> list[set[str]]:
        for callee, given in dataset_inputs(self._library, node, inputs):
            if callee:
                self._call([callee], given, summary)
            else:
                summary.reads.update(*given)
        return []

    def _call(
        self, callees: list[str], inputs: list[set[str]], summary: _Summary
    ) -> list[set[str]]:
        outputs: defaultdict[int, set[str]] = defaultdict(set)
        for name in callees:
            callee = self._library.function(name)
            inner = self.summarize(callee)
            # Captures come last on both sides. What the op keeps, such as a condition, is first.
            summary.reads.update(*inputs[: max(len(inputs) - len(callee.inputs), 0)])
            passed = chain(reversed(inputs), repeat(set[str]()))
            given = dict(zip((a.name for a in reversed(callee.inputs)), passed, strict=False))
            for argument in callee.inputs:
                if argument.dtype is not DType.resource:
                    summary.reads |= given[argument.name]
            summary.reads.update(*(given.get(each, {each}) for each in inner.reads))
            summary.writes.update(*(given.get(each, {each}) for each in inner.writes))
            for position, names in enumerate(inner.returns):
                outputs[position].update(*(given.get(each, {each}) for each in names))
        return list(outputs.values())
