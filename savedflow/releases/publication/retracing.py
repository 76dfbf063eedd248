"""Recognizing a graph that was traced twice in one process, where TensorFlow numbers names anew."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from savedflow.releases.contents import Contents
from savedflow.serializer.formats.savedmodel.meta_graphs import MetaGraph
from savedflow.serializer.graph.ir import FunctionRef, Node
from savedflow.serializer.storage.files import hash_bytes

_LABELS = frozenset({"_gradient_op_type", "_user_specified_name"})


def traced_digest(contents: Contents) -> str:
    """Like the content digest, whatever functions, their nodes and resources are called."""
    if not isinstance(contents.meta, MetaGraph):
        return contents.digest
    manifest = contents.manifest
    others = tuple(entry for entry in manifest.files if entry.name != manifest.graph_name)
    values = replace(manifest, files=others).digest(without=contents.seeds)
    return hash_bytes(ascii((values, _Outline(contents.meta).whole())).encode()).hex()


class _Outline:
    """A graph with places instead of node names, and bodies instead of function names."""

    def __init__(self, meta: MetaGraph) -> None:
        self._meta = meta
        self._functions: dict[str, bytes] = {}
        self._resources: dict[object, int] = {}

    def whole(self) -> object:
        meta = self._meta
        top = self._nodes(meta.nodes.values(), _places(meta.nodes))
        signatures = [
            (key, item.inputs, item.outputs, item.method, self._attrs(item.defaults))
            for key, item in meta.signatures.items()
        ]
        functions = sorted(map(self._function, meta.library.functions))
        ends = meta.tags, meta.assets, meta.init_op, meta.saver
        return list(meta.nodes), top, signatures, functions, ends

    def _function(self, name: str) -> bytes:
        if name not in self._functions:
            self._functions[name] = b""  # what a function that calls itself gets
            function = self._meta.library.function(name)
            places = _places([a.name for a in function.inputs] + [n.name for n in function.nodes])
            outline = (
                [argument.dtype for argument in function.inputs],
                self._nodes(function.nodes, places),
                [(places[output.node], output.position) for output in function.returns],
                sorted(places[effect] for effect in function.effects),
            )
            self._functions[name] = hash_bytes(ascii(outline).encode())
        return self._functions[name]

    def _nodes(self, nodes: Iterable[Node], places: Mapping[str, int]) -> list[object]:
        return [
            (
                self._function(node.op) if node.op in self._meta.library.functions else node.op,
                [(places[source.node], source.position) for source in node.inputs],
                sorted(places[name] for name in node.controls),
                node.device,
                self._attrs(node.attrs),
            )
            for node in nodes
        ]

    def _attrs(self, attrs: Mapping[str, object]) -> list[object]:
        return [(name, self._value(name, attrs[name])) for name in sorted(attrs.keys() - _LABELS)]

    def _value(self, name: str, value: object) -> object:
        if name == "shared_name" and value:
            return self._resources.setdefault(value, len(self._resources))
        if isinstance(value, tuple):
            return [self._value(name, item) for item in value]
        if isinstance(value, FunctionRef):
            return self._function(value.name), self._attrs(value.attrs)
        if isinstance(value, np.ndarray):
            data = ascii(value.tolist()).encode() if value.dtype == object else value.tobytes()
            return value.dtype.name, value.shape, hash_bytes(data)
        return value


def _places(names: Iterable[str]) -> dict[str, int]:
    return {name: place for place, name in enumerate(names)}
