"""Whether a source is a model, with everything that its graph needs."""

from savedflow.serializer.formats import names
from savedflow.serializer.formats.savedmodel import graph_file
from savedflow.serializer.formats.savedmodel.meta_graphs import MetaGraph, read_meta_graphs
from savedflow.serializer.formats.savedmodel.stored_variables import VARIABLE_OPS
from savedflow.serializer.snapshot import Snapshot, graph_of
from savedflow.serializer.sources.locating import open_source
from savedflow.serializer.storage.files import missing
from savedflow.serializer.storage.location import Location


def require_model(snapshot: Snapshot) -> tuple[MetaGraph, ...]:
    """The model's meta graphs. Refuses it if it lacks its graph, its variables or an asset."""
    graph = graph_of(snapshot)
    meta_graphs = read_meta_graphs(graph_file.parse(graph, snapshot.graph_name), graph.name)
    for meta in meta_graphs:
        if not snapshot.tensors and _has_variables(meta):
            raise missing(f"{snapshot.origin}/{names.BUNDLE_INDEX}", "the graph has variables")
        for asset in meta.assets:
            inside = (name.startswith(f"{asset.path}/") for name in snapshot.files)
            if asset.path not in snapshot.files and not any(inside):  # it can be a folder
                raise missing(f"{snapshot.origin}/{asset.path}", "the graph uses it")
    return meta_graphs


def open_model(place: Location) -> Snapshot:
    snapshot = open_source(place)
    require_model(snapshot)
    return snapshot


def _has_variables(meta: MetaGraph) -> bool:
    stored = meta.message
    return stored.HasField("object_graph_def") or (
        stored.HasField("saver_def") and any(n.op in VARIABLE_OPS for n in stored.graph_def.node)
    )
