"""Which checkpoint key holds which variable or table of a meta graph, and what it is for."""

import builtins
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from savedflow.serializer.collecting import reachable
from savedflow.serializer.dtypes import DType
from savedflow.serializer.formats.savedmodel.checkpoint_graph import (
    VARIABLE_VALUE,
    CheckpointNode,
    pair_nodes,
)
from savedflow.serializer.formats.savedmodel.meta_graphs import MetaGraph
from savedflow.serializer.formats.savedmodel.object_graph import (
    ObjectGraph,
    ObjectNode,
    UserObject,
    VariableObject,
    first_paths,
)
from savedflow.serializer.graph.ir import FunctionRef, Node, Output, Shape
from savedflow.serializer.graph.ops import CALL_OPS
from savedflow.serializer.graph.ordering import sources
from savedflow.serializer.graph.specs import Dims
from savedflow.serializer.storage.files import damaged

Role: TypeAlias = Literal["trainable", "non-trainable", "optimizer", "metric"]

VARIABLE_OPS = frozenset({"Variable", "VariableV2", "VarHandleOp"})
_WRITERS = ("Assign", "AssignVariableOp", "LookupTableImport", "LookupTableImportV2")
_PASSING = ("Identity", "RefIdentity", "Reshape", "Cast")
_OPTIMIZERS = (
    "optimizer",
    "experimentalOptimizer",
    "tf_deprecated_optimizer",
    "_keras_3_optimizer",
)
_METRIC = "_tf_keras_metric"
_SLICE = re.compile(r"([0-9]+ )+(-|[0-9]+,[0-9]+)(:(-|[0-9]+,[0-9]+))*")


class Restored(NamedTuple):
    """A tensor that the saver reads. ``slice`` is its spec for a partition, and otherwise empty."""

    key: str
    slice: str = ""

    @property
    def is_sound(self) -> bool:
        """Whether ``slice``, if there is one, names a part of its whole."""
        if not _SLICE.fullmatch(self.slice):
            return not self.slice
        shape, index = self.place
        inside = ((cut.stop or 0) <= size for cut, size in zip(index, shape, strict=True))
        return len(index) == len(shape) and all(inside)

    @property
    def place(self) -> tuple[tuple[int, ...], tuple[builtins.slice, ...]]:
        """A partition's whole shape, and its index in the whole."""
        *sizes, extents = self.slice.split(" ")
        bounds = [
            [] if text == "-" else list(map(int, text.split(","))) for text in extents.split(":")
        ]
        index = tuple(slice(pair[0], sum(pair)) if pair else slice(None) for pair in bounds)
        return tuple(map(int, sizes)), index


@dataclass(frozen=True)
class StoredVariable:
    """A variable; each partition of a TF1 variable is one, with the same ``key``.

    Attributes:
        path: In TF2 its first path, joined by ``/``, and in TF1 its node's name.
        key: ``None`` if it is not in the checkpoint, as with TF1's local variables.
        node: Its number in the object graph, or in TF1 its name in the top-level graph.
    """

    path: str
    name: str
    key: str | None
    dtype: DType
    shape: Dims
    role: Role
    node: int | str


def stored_variables(meta: MetaGraph, checkpoint: Sequence[CheckpointNode]) -> list[StoredVariable]:
    """``checkpoint`` is the object graph of the model's own checkpoint."""
    if meta.object_graph is None:
        return list(_graph_variables(meta))
    return list(_object_variables(meta.object_graph, checkpoint))


def is_optimizer(name: str, node: ObjectNode) -> bool:
    """Whether ``node``, a child called ``name``, is an optimizer."""
    return isinstance(node.kind, UserObject) and (
        node.kind.identifier in _OPTIMIZERS or bool(node.slots) or name == "optimizer"
    )


def _reachable(nodes: Sequence[ObjectNode], *, metrics: bool) -> set[int]:
    """What the root leads to without passing an optimizer, nor a metric unless ``metrics``."""

    def follow(name: str, child: int) -> bool:
        is_metric = getattr(nodes[child].kind, "identifier", "") == _METRIC
        return not (is_optimizer(name, nodes[child]) or is_metric > metrics)

    return set(first_paths(nodes, 0, follow))


def _object_variables(
    objects: ObjectGraph, checkpoint: Sequence[CheckpointNode]
) -> Iterator[StoredVariable]:
    nodes, pairs = objects.nodes, pair_nodes(objects.nodes, checkpoint)
    model, measured = _reachable(nodes, metrics=False), _reachable(nodes, metrics=True)
    paths = {node: "/".join(path) for node, path in objects.paths.items()}
    for number, node in enumerate(nodes):
        for of, name, slot in node.slots:
            paths.setdefault(slot, f"{paths.get(number, '')}/{name}/{paths.get(of, '')}")
    for number, node in enumerate(nodes):
        if not isinstance(kind := node.kind, VariableObject):
            continue
        stored = checkpoint[pairs[number]].attributes if number in pairs else {}
        key = stored[VARIABLE_VALUE].key if VARIABLE_VALUE in stored else None
        role: Role = "trainable" if kind.trainable else "non-trainable"
        if number not in model:
            role = "metric" if number in measured else "optimizer"
        path = paths.get(number, kind.name)
        yield StoredVariable(path, kind.name, key, kind.dtype, kind.shape, role, number)


def _graph_variables(meta: MetaGraph) -> Iterator[StoredVariable]:
    restored = restored_tensors(meta)
    collected = [
        item for name in ("variables", "local_variables") for item in meta.collected_variables(name)
    ]
    trainable = {item.node for item in meta.collected_variables("trainable_variables")}
    trainable |= {item.node for item in collected if item.trainable}
    metrics = set(meta.collected_nodes("metric_variables"))
    present = [node.name for node in meta.message.graph_def.node if node.op in VARIABLE_OPS]
    known = set(present)
    for name in dict.fromkeys([*(item.node for item in collected if item.node in known), *present]):
        attrs = meta.nodes[name].attrs
        dtype, shape = attrs.get("dtype"), attrs.get("shape")
        if not isinstance(dtype, DType):
            raise damaged(meta.origin, f"its variable {name!r} has no dtype")
        role: Role = "non-trainable"
        if name in trainable:
            role = "trainable"
        elif name in metrics:
            role = "metric"
        elif name.rpartition("/")[0] in trainable:  # a slot is named after its variable
            role = "optimizer"
        key = restored[name][0].key if name in restored else None
        dims = shape.dims if isinstance(shape, Shape) else None
        yield StoredVariable(name, name, key, dtype, dims, role, name)


def restored_tensors(meta: MetaGraph) -> dict[str, tuple[Restored, ...]]:
    """What the saver puts into each variable or table, by its node in the top-level graph.

    A variable gets one tensor, and a table its keys and its values. This reads the restore op,
    so it holds for both generations, and for savers that rename.
    """
    if meta.saver is None:
        return {}
    if meta.saver.restore not in meta.nodes:
        raise damaged(meta.origin, f"its restore op {meta.saver.restore!r} is not in its graph")
    nodes, scope = meta.nodes, _CallScope(meta, meta.nodes, {}, ())
    needed = reachable(
        [meta.saver.restore], lambda n: sorted(sources(nodes[n])) if n in nodes else ()
    )
    return dict(write for name in needed if name in nodes for write in scope.writes(nodes[name]))


@dataclass(frozen=True)
class _CallScope:
    """The top-level graph, or one call of a function with the origins of its arguments."""

    meta: MetaGraph
    nodes: Mapping[str, Node]
    arguments: Mapping[str, Restored | str | None]
    callers: tuple[str, ...]

    def writes(self, node: Node) -> Iterator[tuple[str, tuple[Restored, ...]]]:
        called = node.attrs.get("f") if node.op in CALL_OPS else FunctionRef(node.op)
        if node.op in _WRITERS and node.inputs:
            target, *values = map(self._origin, node.inputs)
            tensors = tuple(value for value in values if isinstance(value, Restored))
            if isinstance(target, str) and tensors:
                yield target, tensors
        elif (
            isinstance(called, FunctionRef)
            and called.name in self.meta.library.functions
            and called.name not in self.callers
        ):
            function = self.meta.library.function(called.name)
            origins = map(self._origin, node.inputs)
            inner = _CallScope(
                self.meta,
                {item.name: item for item in function.nodes},
                {item.name: origin for item, origin in zip(function.inputs, origins, strict=False)},
                (*self.callers, called.name),
            )
            for item in function.nodes:
                yield from inner.writes(item)

    def _origin(self, value: Output) -> Restored | str | None:
        """The checkpoint tensor, or the name of the top-level node, that ``value`` comes from."""
        for _ in range(len(self.nodes)):  # a damaged graph may have a cycle
            node = self.nodes.get(value.node)
            if node is None or node.op not in _PASSING or not node.inputs:
                break
            value = node.inputs[0]
        node = self.nodes.get(value.node)
        if node is None:
            return self.arguments.get(value.node)
        if node.op == "RestoreV2":
            texts = [self._text(source, value.position) for source in node.inputs[1:3]]
            return Restored(*texts) if len(texts) == 2 and texts[0] else None
        return None if self.callers else node.name

    def _text(self, source: Output, position: int) -> str:
        value = self.nodes[source.node].attrs.get("value") if source.node in self.nodes else None
        if not isinstance(value, np.ndarray) or value.dtype != object or position >= value.size:
            return ""
        return str(value.flat[position].decode(errors="surrogateescape"))
