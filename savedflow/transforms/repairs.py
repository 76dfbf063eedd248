"""Changes to a stored model that leave its answers as they are."""

import dataclasses
from collections.abc import Set

from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.savedmodel import graph_patches, keras_keys, keras_metadata
from savedflow.serializer.formats.savedmodel.checkpoint_graph import GRAPH_KEY, pair_nodes
from savedflow.serializer.formats.savedmodel.graph_cutting import cut_variables
from savedflow.serializer.formats.savedmodel.graph_patches import GraphDraft
from savedflow.serializer.formats.savedmodel.object_graph import ObjectGraph, first_paths
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.sources import graph_of, require_saved_model
from savedflow.serializer.storage.files import File, MemoryFile
from savedflow.transforms.matching.purposes import is_optimizer
from savedflow.transforms.matching.sides import Side


def without_devices(snapshot: Snapshot) -> Snapshot:
    require_saved_model(snapshot, "Clearing devices")
    draft = GraphDraft(graph_of(snapshot), snapshot.graph_name)
    pinned = [graph_patches.clear_devices(meta) for meta in draft.meta_graphs]
    return draft.applied_to(snapshot) if any(pinned) else snapshot


def without_optimizer(snapshot: Snapshot) -> Snapshot:
    """Functions that need the optimizer go with it. A signature that does is refused."""
    require_saved_model(snapshot, "Dropping the optimizer")
    model, draft = Side(snapshot), GraphDraft(graph_of(snapshot), snapshot.graph_name)
    keys = {key for key, purpose in model.purposes.items() if purpose == "optimizer"}
    if not model.nodes:
        keys |= {key for key, item in model.variables.items() if item.role == "optimizer"}
    used = keys & (model.serving.reads | model.serving.writes)
    if used and (model.nodes or used & model.serving.writes):
        raise InvalidArgumentError(
            f"A signature of {snapshot.origin} uses {model.names[min(used)]!r}, which belongs to "
            "an optimizer. Leave out drop_optimizer (--drop-optimizer)."
        )
    keys -= used  # TF1 models are often served from moving averages
    if not keys:
        return snapshot
    tensors = {key: tensor for key, tensor in snapshot.tensors.items() if key not in keys}
    files = dict(snapshot.files)
    for meta, patched in zip(model.serving.meta_graphs, draft.meta_graphs, strict=True):
        restored = model.serving.restored[meta]
        cut_variables(patched, {node for node, own in restored.items() if keys & set(own)}, keys)
        if meta.object_graph:
            objects, stored = _optimizer_objects(meta.object_graph, model, keys)
            graph_patches.cut_objects(patched, objects)
            tensors[GRAPH_KEY] = graph_patches.cut_checkpoint_objects(tensors[GRAPH_KEY], stored)
            files |= _keras_files(model, objects, keys)
    return draft.applied_to(snapshot).changed(tensors=tensors, files=files)


def _optimizer_objects(
    graph: ObjectGraph, model: Side, keys: Set[str]
) -> tuple[set[int], set[int]]:
    """The optimizers and all that only they hold, in the model's graph and in its checkpoint's."""
    pairs = pair_nodes(graph.nodes, model.nodes)
    cut = {
        n for n, node in enumerate(model.nodes) if keys & {a.key for a in node.attributes.values()}
    }
    cut |= {
        child
        for node in model.nodes
        for name, child in node.children.items()
        if is_optimizer(name, model.nodes[child])
    }
    staying = first_paths(graph.nodes, 0, lambda _, child: pairs.get(child) not in cut).keys()
    slots = {slot.slot for node in graph.nodes for slot in node.slots}
    objects = (graph.paths.keys() | slots) - staying
    kept = {
        item.key
        for n in objects & pairs.keys()
        for item in model.nodes[pairs[n]].attributes.values()
    }
    if weights := sorted(key for key in kept - keys if model.purposes.get(key) == "weight"):
        raise InvalidArgumentError(
            f"In {model.snapshot.origin}, only the optimizer holds the weight {weights[0]!r}. "
            "Leave out drop_optimizer (--drop-optimizer), or use `savedflow export`."
        )
    return objects, {pairs[node] for node in objects if node in pairs}


def _keras_files(model: Side, objects: Set[int], keys: Set[str]) -> dict[str, File]:
    """As Keras would have described the model with ``include_optimizer=False``."""
    written = {}
    if file := model.snapshot.files.get(keras_metadata.METADATA_FILE):
        nodes = [n for n in keras_metadata.read_keras_metadata(file) if n.node_id not in objects]
        for node in nodes:
            node.metadata.pop("training_config", None)
            if "optimizers" in node.metadata:
                node.metadata.update(optimizers={}, compile_config=None)
        written[keras_metadata.METADATA_FILE] = keras_metadata.write_keras_metadata(nodes)
    if table := model.key_table:
        variables = tuple(entry for entry in table.variables if entry.key not in keys)
        table = dataclasses.replace(table, variables=variables)
        written[keras_keys.KEY_TABLE_FILE] = keras_keys.write_key_table(table)
    return {name: MemoryFile(name, data) for name, data in written.items()}
