"""Edits to a stored model's messages, which leave all else in them as it was."""

from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from savedflow.protos import object_graph_pb2 as pb
from savedflow.protos.saved_model_pb2 import SavedModel
from savedflow.serializer.formats import names
from savedflow.serializer.formats.savedmodel import graph_file
from savedflow.serializer.formats.savedmodel.graph_cutting import remove_at
from savedflow.serializer.formats.savedmodel.meta_graphs import MetaGraph, read_meta_graphs
from savedflow.serializer.formats.savedmodel.object_graph import GENERIC
from savedflow.serializer.snapshot import ArrayTensor, Snapshot, Tensor
from savedflow.serializer.storage.files import File, MemoryFile


class GraphDraft:
    """A copy of a stored graph to patch. Views of it that were decoded before a patch are stale."""

    def __init__(self, file: File, name: str) -> None:
        self._message: SavedModel = graph_file.parse(file, name)
        self.meta_graphs: Sequence[MetaGraph] = read_meta_graphs(self._message, file.name)

    def applied_to(self, snapshot: Snapshot) -> Snapshot:
        name = names.GRAPH_NAMES[0]
        graph = MemoryFile(name, self._message.SerializeToString(deterministic=True))
        return snapshot.changed(graph=graph, graph_name=name)


def clear_devices(meta: MetaGraph) -> bool:
    """Unpin every op, variable and resource, and say whether any was pinned."""
    graph, objects = meta.message.graph_def, meta.message.object_graph_def.nodes
    variables = [node.variable for node in objects if node.HasField("variable")]
    holders: list[Any] = [
        *graph.node,
        *(node for function in graph.library.function for node in function.node_def),
        *variables,
        *(part for item in variables for part in item.experimental_distributed_variable_components),
        *(node.resource for node in objects if node.HasField("resource")),
    ]
    pinned = [holder for holder in holders if holder.device]
    for holder in pinned:
        holder.device = ""
    return bool(pinned)


def cut_objects(meta: MetaGraph, objects: Set[int]) -> None:
    """Empty these nodes and the functions that use them. Keras' metadata needs the numbers kept."""
    graph = meta.message.object_graph_def
    traces = {n for n, t in graph.concrete_functions.items() if objects & set(t.bound_inputs)}
    for name in traces:
        del graph.concrete_functions[name]
    gone = set(objects)
    for number, node in enumerate(graph.nodes):
        if node.HasField("function") and traces & set(own := node.function.concrete_functions):
            remove_at(own, [at for at, name in enumerate(own) if name in traces])
            gone.update(() if own else (number,))
        elif node.bare_concrete_function.concrete_function_name in traces:
            gone.add(number)
    _unlink(graph.nodes, gone)
    for number, node in enumerate(graph.nodes):
        links = node.dependencies
        remove_at(links, [at for at, link in enumerate(links) if link.node_id in gone])
        if number in gone:
            node.user_object.identifier = GENERIC
            node.user_object.version.producer = node.user_object.version.min_consumer = 1


def cut_checkpoint_objects(stored: Tensor, objects: Set[int]) -> ArrayTensor:
    """The checkpoint's object graph, with these nodes emptied."""
    graph = pb.TrackableObjectGraph.FromString(stored.read(0, 1)[0])
    _unlink(graph.nodes, objects)
    return ArrayTensor(np.array(graph.SerializeToString(deterministic=True), dtype=object))


def _unlink(nodes: Sequence[Any], gone: Set[int]) -> None:
    for number, node in enumerate(nodes):
        if number in gone:
            node.Clear()
        links = node.children
        remove_at(links, [at for at, link in enumerate(links) if link.node_id in gone])
