"""The row of SavedModel in the table of model formats."""

from collections.abc import Mapping, Sequence

from savedflow.serializer.dtypes import Array
from savedflow.serializer.formats import names
from savedflow.serializer.formats.savedmodel import graph_file
from savedflow.serializer.formats.savedmodel.bundle.index import Entry, encode_index
from savedflow.serializer.formats.savedmodel.meta_graphs import MetaGraph
from savedflow.serializer.formats.savedmodel.stored_variables import VARIABLE_OPS
from savedflow.serializer.snapshot import Snapshot, Tensor, graph_of
from savedflow.serializer.storage.files import missing


def served_graphs(snapshot: Snapshot) -> tuple[MetaGraph, ...]:
    meta_graphs = graph_file.meta_graphs(graph_of(snapshot), snapshot.graph_name)
    for meta in meta_graphs:
        if not snapshot.tensors and _has_variables(meta):
            raise missing(f"{snapshot.origin}/{names.BUNDLE_INDEX}", "the graph has variables")
        for asset in meta.assets:
            inside = (name.startswith(f"{asset.path}/") for name in snapshot.files)
            if asset.path not in snapshot.files and not any(inside):  # it can be a folder
                raise missing(f"{snapshot.origin}/{asset.path}", "the graph uses it")
    return meta_graphs


def _has_variables(meta: MetaGraph) -> bool:
    stored = meta.message
    return stored.HasField("object_graph_def") or (
        stored.HasField("saver_def") and any(n.op in VARIABLE_OPS for n in stored.graph_def.node)
    )


def stays_in_graph(tensor: Tensor) -> bool:
    return False


def index_files(
    snapshot: Snapshot, entries: Sequence[Entry], shards: Sequence[str], held: Mapping[str, Array]
) -> dict[str, bytes]:
    return {names.BUNDLE_INDEX: encode_index(entries, len(shards))} if entries else {}
