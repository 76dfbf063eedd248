"""What serving uses of a model: stored values, and the constants of its graph."""

import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from savedflow.serializer.dtypes import Array
from savedflow.serializer.formats.object_graph import ConcreteFunctionObject
from savedflow.serializer.formats.saved_model import MetaGraph
from savedflow.serializer.formats.stored_variables import VARIABLE_OPS, restored_tensors
from savedflow.serializer.graph.ir import Function, Node
from savedflow.serializer.runtime.pruning import prune
from savedflow.serializer.runtime.usage import variable_use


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

    def captured(self) -> Iterator[int]:
        """The objects that signatures capture, if the top-level graph does not restore them.

        ``tf.saved_model.save`` writes Keras 3 layers so, and only Python's loader can run them.
        """
        for meta, call in self._calls:
            names = {node.name for node in call.nodes if node.op in VARIABLE_OPS}
            if (graph := meta.object_graph) and names - self.restored[meta].keys():
                signatures = graph.nodes[0].children.get("signatures")
                for child in graph.nodes[signatures].children.values() if signatures else ():
                    if isinstance(kind := graph.nodes[child].kind, ConcreteFunctionObject):
                        yield from graph.trace(kind.trace).captures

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
                    found.append(arrays)
        return found


def served_keys(meta_graphs: Sequence[MetaGraph]) -> set[str]:
    """The keys of the variables and mutable tables that signatures and initializers read."""
    return Serving(meta_graphs).reads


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


def _calls(meta: MetaGraph, keys: Iterable[str]) -> Iterator[Function]:
    for key in keys:
        if signature := meta.signatures.get(key):
            feeds = [feed.tensor for feed in signature.feeds.values()]
            yield prune(
                meta.library, meta.nodes, feeds, signature.fetches, name=f"signature {key!r}"
            )
