"""What serving uses of a model: stored values, and the constants of its graph."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from savedflow.engine.runtime.pruning import prune
from savedflow.engine.runtime.usage import variable_use
from savedflow.serializer.dtypes import Array
from savedflow.serializer.formats.savedmodel.meta_graphs import MetaGraph
from savedflow.serializer.formats.savedmodel.stored_variables import VARIABLE_OPS, restored_tensors
from savedflow.serializer.graph.ir import Function, Node
from savedflow.serializer.graph.library import Library


class Serving:
    """The signatures and initializers of all of a model's meta graphs."""

    def __init__(self, meta_graphs: Sequence[MetaGraph]) -> None:
        self.meta_graphs = meta_graphs

    @functools.cached_property
    def _calls(self) -> list[tuple[MetaGraph, Function]]:
        return [(meta, call) for meta in self.meta_graphs for call in _calls(meta, meta.signatures)]

    @functools.cached_property
    def _setups(self) -> list[tuple[MetaGraph, Function]]:
        return [
            (meta, prune(meta.library, meta.nodes, (), (), meta.initializers))
            for meta in self.meta_graphs
        ]

    @functools.cached_property
    def restored(self) -> dict[MetaGraph, dict[str, list[str]]]:
        """The keys that go into each top-level node."""
        return {
            meta: {node: [t.key for t in found] for node, found in restored_tensors(meta).items()}
            for meta in self.meta_graphs
        }

    @functools.cached_property
    def _use(self) -> tuple[set[str], set[str]]:
        reads: set[str] = set()
        writes: set[str] = set()
        for meta, function in [*self._calls, *self._setups]:
            use, keys = variable_use(meta.library, function), self.restored[meta]
            reads.update(*(keys.get(name, ()) for name in use.reads))
            writes.update(*(keys.get(name, ()) for name in use.writes))
        for meta, function in self._calls:
            tables = (node.name for node in function.nodes if node.op not in VARIABLE_OPS)
            reads.update(*(self.restored[meta].get(name, ()) for name in tables))
        return reads, writes

    @property
    def reads(self) -> set[str]:
        return self._use[0]

    @property
    def writes(self) -> set[str]:
        return self._use[1]

    @functools.cached_property
    def scopes(self) -> dict[str, tuple[str, ...]]:
        """The name scopes around the first use of each key, in the order of those uses."""
        found: dict[str, tuple[str, ...]] = {}
        for meta, call in self._calls:
            for keys, scope in _uses(meta.library, call, self.restored[meta], ()):
                for key in keys:
                    found.setdefault(key, scope)
        return found

    def body(self, prefix: str) -> tuple[Function, int] | None:
        """The first function with nodes in this name scope, and its signature's count of inputs."""
        for meta, call in self._calls:
            names = (
                name for node in meta.library.walk(call) for name in meta.library.callees(node)
            )
            for function in map(meta.library.function, names):
                if any(node.name.startswith(prefix) for node in function.nodes):
                    return function, len(call.inputs)
        return None

    def bodies(self) -> Iterator[tuple[Function, int, dict[str, Array]]]:
        """Each function of each signature, with its count of inputs and its constants by name.

        A table stands for its position in ``table_contents``.
        """
        steps = enumerate(self.table_steps)
        tables = {name: np.array(at) for at, (names, _) in steps for name in names}
        for meta, call in self._calls:
            for function, constants in _with_constants(meta.library, call, tables, ()):
                yield function, len(call.inputs), constants

    def nodes(self, signatures: Iterable[str]) -> Iterator[Node]:
        """The nodes behind these signatures, those of each function in their order."""
        for meta in self.meta_graphs:
            for call in _calls(meta, signatures):
                yield from meta.library.walk(call)

    @functools.cached_property
    def signatures(self) -> list[str]:
        return list(dict.fromkeys(key for meta in self.meta_graphs for key in meta.signatures))

    @functools.cached_property
    def numbers(self) -> list[Array]:
        return float_constants(self.nodes(self.signatures))

    def has_constant(self, value: Array) -> bool:
        """Whether the graph holds these numbers, in any shape and floating type."""
        with np.errstate(over="ignore"):
            return any(
                np.array_equal(known.ravel(), value.ravel().astype(known.dtype), equal_nan=True)
                for known in self.numbers
                if known.size == value.size
            )

    @functools.cached_property
    def table_contents(self) -> list[list[Array]]:
        """For each step of initialization that takes constants, such as keys and values, those."""
        return [arrays for _, arrays in self.table_steps]

    @functools.cached_property
    def table_steps(self) -> list[tuple[list[str], list[Array]]]:
        """The same, each with the tables that the step is given."""
        found = []
        for meta, setup in self._setups:
            for node in setup.nodes:
                given = [meta.nodes[source.node] for source in node.inputs]
                inside = [
                    inner
                    for name in meta.library.callees(node)
                    for inner in meta.library.walk(meta.library.function(name))
                ]
                if arrays := [array for array in _constants([*given, *inside]) if array.ndim]:
                    found.append(([x.name for x in given if "Table" in x.op], arrays))
        return found


def is_floating(array: Array) -> bool:
    return "float" in array.dtype.name


def float_constants(nodes: Iterable[Node]) -> list[Array]:
    listed = list(nodes)
    buckets = (node.attrs.get("boundaries", ()) for node in listed if node.op == "Bucketize")
    return [*filter(is_floating, _constants(listed)), *(np.array(b, np.float32) for b in buckets)]


def _constants(nodes: Iterable[Node]) -> Iterator[Array]:
    for node in nodes:
        if node.op == "Const" and isinstance(value := node.attrs.get("value"), np.ndarray):
            yield value


def _with_constants(
    library: Library, function: Function, given: Mapping[str, Array], callers: tuple[str, ...]
) -> Iterator[tuple[Function, dict[str, Array]]]:
    """A captured constant is an argument, whose value only the outermost caller has."""
    known = dict(given)
    for node in function.nodes:
        for value in _constants([node]):
            known[node.name] = value
        if node.op in ("Cast", "Identity", "Reshape") and node.inputs[0].node in known:
            known[node.name] = known[node.inputs[0].node]
        elif name := _callee(library, node, callers):
            callee = library.function(name)
            arguments = zip(callee.inputs, node.inputs, strict=False)
            passed = {x.name: known[source.node] for x, source in arguments if source.node in known}
            yield from _with_constants(library, callee, passed, (*callers, name))
    yield function, known


def _callee(library: Library, node: Node, callers: tuple[str, ...]) -> str | None:
    name = next(library.callees(node), None) if node.op.endswith("PartitionedCall") else None
    return None if name in callers else name


def _uses(
    library: Library, function: Function, held: Mapping[str, list[str]], callers: tuple[str, ...]
) -> Iterator[tuple[list[str], tuple[str, ...]]]:
    """``held`` has the keys behind the function's nodes or arguments."""
    for node in function.nodes:
        given = [held.get(source.node, []) for source in node.inputs]
        scope = tuple(node.name.split("/")[:-1])
        if (name := _callee(library, node, callers)) is None:
            yield from ((keys, scope) for keys in given if keys)
        elif any(given):
            callee = library.function(name)
            passed = dict(zip((argument.name for argument in callee.inputs), given, strict=False))
            inside = _uses(library, callee, passed, (*callers, name))
            yield from ((keys, scope + inner) for keys, inner in inside)


def _calls(meta: MetaGraph, keys: Iterable[str]) -> Iterator[Function]:
    for key in keys:
        if signature := meta.signatures.get(key):
            feeds = [feed.tensor for feed in signature.feeds.values()]
            yield prune(
                meta.library, meta.nodes, feeds, signature.fetches, name=f"signature {key!r}"
            )
