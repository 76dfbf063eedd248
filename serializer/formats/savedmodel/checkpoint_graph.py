"""The object graph that a TF2 checkpoint holds, and the keys that it gives its tensors."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from savedflow.protos import object_graph_pb2 as pb
from savedflow.serializer.dtypes import DType
from savedflow.serializer.formats.savedmodel.object_graph import (
    Linked,
    Slot,
    decode_links,
    encode_links,
)
from savedflow.serializer.snapshot import ArrayTensor, Tensor
from savedflow.serializer.storage.files import damaged

GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
VARIABLE_VALUE = "VARIABLE_VALUE"
TABLE_PARTS = ("-keys", "-values")  # a mutable table's two tensors end in these


class Attribute(NamedTuple):
    """A stored value. ``full_name`` is its variable's name, and need not be unique."""

    key: str
    full_name: str = ""


@dataclass(frozen=True)
class CheckpointNode:
    children: Mapping[str, int] = field(default_factory=dict)
    slots: tuple[Slot, ...] = ()
    attributes: Mapping[str, Attribute] = field(default_factory=dict)


def read_checkpoint_graph(tensors: Mapping[str, Tensor]) -> tuple[CheckpointNode, ...]:
    """The nodes, the root first. A name-based checkpoint has none."""
    if GRAPH_KEY not in tensors:
        return ()
    tensor = tensors[GRAPH_KEY]
    if (tensor.dtype, tensor.shape) != (DType.string, ()):
        raise damaged(tensor.origin, "its object graph is not one string")
    try:
        nodes = pb.TrackableObjectGraph.FromString(tensor.read(0, 1)[0]).nodes
    except DecodeError as error:
        raise damaged(tensor.origin, "its object graph cannot be parsed") from error
    return tuple(
        CheckpointNode(
            *decode_links(node, len(nodes), tensor.origin),
            {item.name: Attribute(item.checkpoint_key, item.full_name) for item in node.attributes},
        )
        for node in nodes
    )


def encode_checkpoint_graph(nodes: Sequence[CheckpointNode]) -> ArrayTensor:
    """The tensor to store under ``GRAPH_KEY``."""
    message = pb.TrackableObjectGraph()
    for node in nodes:
        message.nodes.add(
            attributes=[
                {"name": name, "full_name": full_name, "checkpoint_key": key}
                for name, (key, full_name) in node.attributes.items()
            ],
            **encode_links(node),
        )
    return ArrayTensor(np.array(message.SerializeToString(deterministic=True), dtype=object))


def key_path(names: Iterable[str]) -> str:
    """Child names as they stand in a checkpoint key."""
    return "/".join(name.replace(".", "..").replace("/", ".S") for name in names)


def attribute_key(path: str, attribute: str = VARIABLE_VALUE) -> str:
    return f"{path}/.ATTRIBUTES/{key_path([attribute])}"


def slot_path(variable_path: str, optimizer_path: str, name: str) -> str:
    return f"{variable_path}/.OPTIMIZER_SLOT/{optimizer_path}/{key_path([name])}"


def pair_nodes(nodes: Sequence[Linked], others: Sequence[Linked], root: int = 0) -> dict[int, int]:
    """For each of ``nodes``, the one of ``others`` that the same names lead to from ``root``."""
    pairs = {0: root} if nodes and others else {}
    queue = list(pairs)
    for node in queue:
        theirs = others[pairs[node]].children
        for name, child in nodes[node].children.items():
            if name in theirs and child not in pairs:
                pairs[child] = theirs[name]
                queue.append(child)
    return pairs | dict(paired_slots(nodes, others, pairs))


def paired_slots(
    nodes: Sequence[Linked], others: Sequence[Linked], pairs: Mapping[int, int]
) -> Iterator[tuple[int, int]]:
    """The slots that paired optimizers keep for paired variables, unless already in ``pairs``."""
    for node, other in pairs.items():
        slots = {(of, name): slot for of, name, slot in others[other].slots}
        for of, name, slot in nodes[node].slots:
            if slot not in pairs and (pairs.get(of, -1), name) in slots:
                yield slot, slots[pairs[of], name]
