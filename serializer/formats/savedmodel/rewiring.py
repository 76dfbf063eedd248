"""Mending the serving graph that ``tf.saved_model.save`` writes for Keras 3 layers.

Its signatures are handed one copy of each variable, and its saver restores another. Python's
loader reads neither, so the fault shows only in a server, on the first request.
"""

from collections.abc import Iterator, Sequence

from savedflow.serializer.formats.savedmodel.checkpoint_graph import read_checkpoint_graph
from savedflow.serializer.formats.savedmodel.graph_patches import GraphDraft
from savedflow.serializer.formats.savedmodel.meta_graphs import MetaGraph
from savedflow.serializer.formats.savedmodel.stored_variables import (
    restored_tensors,
    stored_variables,
)
from savedflow.serializer.graph.ir import FunctionRef, Node
from savedflow.serializer.snapshot import Snapshot


def rewired(snapshot: Snapshot, meta_graphs: Sequence[MetaGraph]) -> Snapshot:
    """With signatures that read the restored variables; ``snapshot`` itself if they all do."""
    changes = [list(_changes(meta, snapshot)) for meta in meta_graphs]
    if snapshot.graph is None or not any(changes):
        return snapshot
    draft = GraphDraft(snapshot.graph, snapshot.graph_name)
    for meta, found in zip(draft.meta_graphs, changes, strict=True):
        nodes = {node.name: node for node in meta.message.graph_def.node}
        for call, position, variable in found:
            nodes[call].input[position] = variable
    return draft.applied_to(snapshot)


def _changes(meta: MetaGraph, snapshot: Snapshot) -> Iterator[tuple[str, int, str]]:
    """A call, one of its inputs, and the restored variable that belongs there."""
    strays = list(_stray_inputs(meta))
    if not strays or meta.object_graph is None:
        return
    holders = {found[0].key: name for name, found in restored_tensors(meta).items()}
    variables = stored_variables(meta, read_checkpoint_graph(snapshot.tensors))
    restored = {item.node: holders[item.key] for item in variables if item.key in holders}
    for call, positions in strays:
        function = call.attrs.get("f")
        if isinstance(function, FunctionRef):
            captures = meta.object_graph.trace(function.name).captures  # these come last
            objects = dict(enumerate(captures, len(call.inputs) - len(captures)))
            for position in positions:
                if variable := restored.get(objects.get(position, -1)):
                    yield call.name, position, variable


def _stray_inputs(meta: MetaGraph) -> Iterator[tuple[Node, list[int]]]:
    """The calls that are handed variables which the restore op is not, and at which inputs."""
    restore = meta.nodes.get(meta.saver.restore) if meta.saver else None
    if restore is None or restore.op != "StatefulPartitionedCall":
        return
    handles = {node.name for node in meta.message.graph_def.node if node.op == "VarHandleOp"}
    handles -= {source.node for source in restore.inputs}
    traces = meta.message.object_graph_def.concrete_functions
    for node in meta.message.graph_def.node:
        positions = [at for at, name in enumerate(node.input) if name in handles]
        if positions and "f" in node.attr and node.attr["f"].func.name in traces:
            yield meta.nodes[node.name], positions
