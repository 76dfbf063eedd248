"""Which lookup tables a graph searches and which it fills, found without running it."""

from collections.abc import Iterator, Sequence

import numpy as np

from savedflow.engine.runtime.pruning import live_nodes
from savedflow.engine.runtime.usage import dataset_inputs
from savedflow.serializer.graph.ir import Function, Node, Output
from savedflow.serializer.graph.library import Library

STATIC_TABLES = frozenset({"HashTable", "HashTableV2"})  # a mutable one may well start empty
_FILLS = ("InitializeTable", "LookupTableImport")
FROM_FILE = "InitializeTableFromTextFile"

_Tables = frozenset[str]


def resource_name(node: Node) -> str:
    """The name under which a session knows the node's variable or table."""
    shared = node.attrs.get("shared_name")
    return shared.decode(errors="replace") if isinstance(shared, bytes) and shared else node.name


class TableUse:
    """Follows table handles through calls, branches and loops."""

    def __init__(self, library: Library) -> None:
        self.searched: set[str] = set()
        self.filled: set[str] = set()
        self._library = library
        self._results: dict[tuple[str, tuple[_Tables, ...]], list[_Tables]] = {}

    def follow(self, function: Function, arguments: tuple[_Tables, ...] = ()) -> list[_Tables]:
        """The tables that each result may be, given those that each argument may be."""
        call = function.name, arguments
        if call not in self._results:
            self._results[call] = []  # what a function that calls itself gets
            held = {Output(a.name): t for a, t in zip(function.inputs, arguments, strict=False)}
            for node in live_nodes(self._library, function):
                outputs = self._visit(node, [held.get(source, _Tables()) for source in node.inputs])
                held.update({Output(node.name, i): each for i, each in enumerate(outputs)})
            self._results[call] = [held.get(output, _Tables()) for output in function.returns]
        return self._results[call]

    def _visit(self, node: Node, inputs: list[_Tables]) -> Sequence[_Tables]:
        if node.op in STATIC_TABLES:
            return [_Tables({resource_name(node)})]
        if callees := list(self._library.callees(node)):
            if "Dataset" in node.op:
                for callee, captures in dataset_inputs(self._library, node, inputs):
                    if callee:
                        self._call(callee, captures)
                return []
            results = [self._call(callee, inputs) for callee in callees]
            count = max(map(len, results))
            return [_Tables().union(*(r[i] for r in results if i < len(r))) for i in range(count)]
        if node.op.startswith((*_FILLS, "LookupTable")):
            (self.filled if node.op.startswith(_FILLS) else self.searched).update(*inputs[:1])
            return []
        return inputs if node.op == "IdentityN" else inputs[:1] * 2  # a Switch has two outputs

    def _call(self, name: str, inputs: list[_Tables]) -> list[_Tables]:
        """Captures come last on both sides."""
        function = self._library.function(name)
        padded = [_Tables()] * len(function.inputs) + inputs
        return self.follow(function, tuple(padded[len(inputs) :]))


def outside_files(library: Library, functions: Sequence[Function]) -> Iterator[str]:
    """The paths that are written into the graph as a table's file, and not fed as an asset."""
    called = (library.callees(node) for each in functions for node in library.walk(each))
    inner = sorted({name for callees in called for name in callees})
    for function in [*functions, *map(library.function, inner)]:
        sources = {n.inputs[1].node for n in function.nodes if n.op.startswith(FROM_FILE)}
        for node in function.nodes if sources else ():
            value = node.attrs.get("value") if node.name in sources else None
            if isinstance(value, np.ndarray) and value.dtype == object:
                yield from (path.decode(errors="replace") for path in value.flat)
