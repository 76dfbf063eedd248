"""The object graph of a TF2 model, as typed nodes that refer to each other by number."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

from savedflow.protos import object_graph_pb2 as pb
from savedflow.serializer.dtypes import DType
from savedflow.serializer.formats.savedmodel.structure_protos import (
    decode_structure,
    encode_structure,
)
from savedflow.serializer.formats.savedmodel.tensor_protos import decode_shape, encode_shape
from savedflow.serializer.graph.specs import Dims
from savedflow.serializer.storage.files import damaged

GENERIC = "_generic_user_object"
SIGNATURE_MAP = "signature_map"
LIST, TUPLE, DICT = "trackable_list_wrapper", "trackable_tuple_wrapper", "trackable_dict_wrapper"


class Slot(NamedTuple):
    """An optimizer keeps the node ``slot``, under ``name``, for the node ``variable``."""

    variable: int
    name: str
    slot: int


@dataclass(frozen=True)
class FunctionSpec:
    """A Python signature. ``arguments`` has the fields of ``inspect.FullArgSpec``."""

    arguments: Any
    is_method: bool = False
    input_signature: Any = None
    jit_compile: int = 0


@dataclass(frozen=True)
class UserObject:
    identifier: str
    metadata: str = ""
    version: int = 1
    min_consumer: int = 1


@dataclass(frozen=True)
class AssetObject:
    index: int  # into the meta graph's assets


@dataclass(frozen=True)
class VariableObject:
    dtype: DType
    shape: Dims
    trainable: bool = False
    name: str = ""
    synchronization: int = 0
    aggregation: int = 0


@dataclass(frozen=True)
class ConstantObject:
    operation: str  # a Const node of the top-level graph


@dataclass(frozen=True)
class ResourceObject:
    device: str = ""


@dataclass(frozen=True)
class CapturedTensorObject:
    """A tensor inside a function, which a custom gradient takes."""

    tensor: str
    function: str


@dataclass(frozen=True)
class FunctionObject:
    traces: tuple[str, ...]
    spec: FunctionSpec | None


@dataclass(frozen=True)
class ConcreteFunctionObject:
    """One trace that takes flat tensors by keyword, as signatures do."""

    trace: str
    keywords: tuple[str, ...]
    positional: int = 0
    spec: FunctionSpec | None = None


Kind: TypeAlias = (
    UserObject
    | AssetObject
    | VariableObject
    | ConstantObject
    | ResourceObject
    | CapturedTensorObject
    | FunctionObject
    | ConcreteFunctionObject
)


@dataclass(frozen=True)
class ObjectNode:
    """``kind`` is ``None`` for what savedflow does not know.

    ``saveables`` maps a checkpoint attribute to the nodes of its save and restore functions.
    """

    kind: Kind | None
    children: Mapping[str, int] = field(default_factory=dict)
    slots: tuple[Slot, ...] = ()
    dependencies: Mapping[str, int] = field(default_factory=dict)
    saveables: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    registered_name: str = ""
    registered_saver: str = ""


@dataclass(frozen=True)
class StoredTrace:
    """A library function as Python sees it.

    Attributes:
        inputs: ``(args, kwargs)``, with a spec for each tensor and Python values as they were.
        captures: The nodes that it takes after those tensors.
    """

    inputs: Any
    outputs: Any
    captures: tuple[int, ...]


class Linked(Protocol):
    """A node of either object graph: the model's or the checkpoint's."""

    @property
    def children(self) -> Mapping[str, int]: ...

    @property
    def slots(self) -> Sequence[Slot]: ...


def first_paths(
    nodes: Sequence[Linked], root: int = 0, follow: Callable[[str, int], bool] = lambda *_: True
) -> dict[int, tuple[str, ...]]:
    """The first breadth-first path of names to each node, by the children that ``follow`` takes."""
    paths: dict[int, tuple[str, ...]] = {root: ()} if nodes else {}
    queue = list(paths)
    for parent in queue:
        for name, child in nodes[parent].children.items():
            if child not in paths and follow(name, child):
                paths[child] = (*paths[parent], name)
                queue.append(child)
    return paths


def decode_links(node: Any, count: int, origin: str) -> tuple[dict[str, int], tuple[Slot, ...]]:
    """The children and slots in a message of either object graph, which has ``count`` nodes."""
    children = {child.local_name: child.node_id for child in node.children}
    slots = tuple(
        Slot(slot.original_variable_node_id, slot.slot_name, slot.slot_variable_node_id)
        for slot in node.slot_variables
    )
    _check_ids([*children.values(), *(i for s in slots for i in (s[0], s[2]))], count, origin)
    return children, slots


def encode_links(node: Linked) -> dict[str, Any]:
    return {
        "children": _references(node.children),
        "slot_variables": [
            {"original_variable_node_id": of, "slot_name": name, "slot_variable_node_id": slot}
            for of, name, slot in node.slots
        ],
    }


def _references(links: Mapping[str, int]) -> list[dict[str, Any]]:
    return [{"node_id": node, "local_name": name} for name, node in links.items()]


def _check_ids(ids: Sequence[int], count: int, origin: str) -> None:
    for node in ids:
        if not 0 <= node < count:
            raise damaged(origin, f"its object graph refers to node {node}, but has {count} nodes")


class ObjectGraph:
    """Node 0 is the root. Traces are decoded on demand, as a Keras model has thousands."""

    def __init__(self, message: pb.SavedObjectGraph, origin: str) -> None:
        self._message, self.origin = message, origin

    @functools.cached_property
    def nodes(self) -> tuple[ObjectNode, ...]:
        count = len(self._message.nodes)
        return tuple(_decode_node(node, count, self.origin) for node in self._message.nodes)

    @functools.cached_property
    def paths(self) -> dict[int, tuple[str, ...]]:
        return first_paths(self.nodes)

    @property
    def captures(self) -> dict[str, tuple[int, ...]]:
        """Those of every trace, by its name."""
        return {name: (*t.bound_inputs,) for name, t in self._message.concrete_functions.items()}

    def trace(self, name: str) -> StoredTrace:
        if name not in self._message.concrete_functions:
            raise damaged(self.origin, f"its object graph lacks the trace {name!r}")
        message = self._message.concrete_functions[name]
        _check_ids(message.bound_inputs, len(self._message.nodes), self.origin)
        inputs, outputs = (
            decode_structure(part) if part.WhichOneof("kind") else None
            for part in (message.canonicalized_input_signature, message.output_signature)
        )
        return StoredTrace(inputs, outputs, tuple(message.bound_inputs))


def _decode_node(node: pb.SavedObject, count: int, origin: str) -> ObjectNode:
    dependencies = {link.local_name: link.node_id for link in node.dependencies}
    saveables = {
        name: (pair.save_function, pair.restore_function)
        for name, pair in sorted(node.saveable_objects.items())
    }
    _check_ids([*dependencies.values(), *(i for p in saveables.values() for i in p)], count, origin)
    return ObjectNode(
        _decode_kind(node),
        *decode_links(node, count, origin),
        dependencies,
        saveables,
        node.registered_name,
        node.registered_saver,
    )


def _decode_kind(node: pb.SavedObject) -> Kind | None:
    match node.WhichOneof("kind"):
        case "user_object":
            user, version = node.user_object, node.user_object.version
            return UserObject(
                user.identifier, user.metadata, version.producer, version.min_consumer
            )
        case "asset":
            return AssetObject(node.asset.asset_file_def_index)
        case "variable":
            variable = node.variable
            return VariableObject(
                DType.from_number(variable.dtype),
                decode_shape(variable.shape),
                variable.trainable,
                variable.name,
                variable.synchronization,
                variable.aggregation,
            )
        case "constant":
            return ConstantObject(node.constant.operation)
        case "resource":
            return ResourceObject(node.resource.device)
        case "captured_tensor":
            inner = node.captured_tensor
            return CapturedTensorObject(inner.name, inner.concrete_function)
        case "function":
            function = node.function
            return FunctionObject(tuple(function.concrete_functions), _decode_spec(function))
        case "bare_concrete_function":
            bare = node.bare_concrete_function
            return ConcreteFunctionObject(
                bare.concrete_function_name,
                tuple(bare.argument_keywords),
                bare.allowed_positional_arguments,
                _decode_spec(bare),
            )
    return None


def _decode_spec(function: pb.SavedFunction | pb.SavedBareConcreteFunction) -> FunctionSpec | None:
    spec = function.function_spec
    if not spec.HasField("fullargspec"):
        return None
    declared = decode_structure(spec.input_signature) if spec.HasField("input_signature") else None
    return FunctionSpec(
        decode_structure(spec.fullargspec), spec.is_method, declared, spec.jit_compile
    )


def encode_object_graph(
    nodes: Sequence[ObjectNode], traces: Mapping[str, StoredTrace]
) -> pb.SavedObjectGraph:
    message = pb.SavedObjectGraph()
    for node in nodes:
        message.nodes.add(
            dependencies=_references(node.dependencies),
            saveable_objects={
                name: pb.SaveableObject(save_function=save, restore_function=restore)
                for name, (save, restore) in node.saveables.items()
            },
            registered_name=node.registered_name,
            registered_saver=node.registered_saver,
            **encode_links(node),
            **_encode_kind(node.kind),
        )
    for name, trace in traces.items():
        stored = message.concrete_functions[name]
        stored.bound_inputs.extend(trace.captures)
        stored.canonicalized_input_signature.CopyFrom(encode_structure(trace.inputs))
        stored.output_signature.CopyFrom(encode_structure(trace.outputs))
    return message


def _encode_kind(kind: Kind | None) -> dict[str, Any]:
    match kind:
        case UserObject(identifier, metadata, producer, min_consumer):
            version = {"producer": producer, "min_consumer": min_consumer}
            fields = {"identifier": identifier, "metadata": metadata, "version": version}
            return {"user_object": fields}
        case AssetObject(index):
            return {"asset": pb.SavedAsset(asset_file_def_index=index)}
        case VariableObject():
            typed = {"dtype": kind.dtype.value, "shape": encode_shape(kind.shape)}
            return {"variable": vars(kind) | typed}
        case ConstantObject(operation):
            return {"constant": pb.SavedConstant(operation=operation)}
        case ResourceObject(device):
            return {"resource": pb.SavedResource(device=device)}
        case CapturedTensorObject(tensor, function):
            return {"captured_tensor": pb.CapturedTensor(name=tensor, concrete_function=function)}
        case FunctionObject(traces, spec):
            return {"function": {"concrete_functions": traces, "function_spec": _encode_spec(spec)}}
        case ConcreteFunctionObject(trace, keywords, positional, spec):
            bare = pb.SavedBareConcreteFunction(
                concrete_function_name=trace,
                argument_keywords=keywords,
                allowed_positional_arguments=positional,
                function_spec=_encode_spec(spec),
            )
            return {"bare_concrete_function": bare}
    return {}


def _encode_spec(spec: FunctionSpec | None) -> pb.FunctionSpec | None:
    if spec is None:
        return None
    return pb.FunctionSpec(
        fullargspec=encode_structure(spec.arguments),
        is_method=spec.is_method,
        input_signature=encode_structure(spec.input_signature),
        jit_compile=pb.FunctionSpec.JitCompile.Name(spec.jit_compile),
    )
