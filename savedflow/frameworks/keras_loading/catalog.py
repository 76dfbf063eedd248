"""Which objects of a model are Keras layers. This needs neither Keras nor TensorFlow."""

from dataclasses import dataclass

from savedflow.serializer.errors import NotAModelError, UnsupportedError
from savedflow.serializer.formats.savedmodel.keras_metadata import (
    KERAS_3_VERSION,
    METADATA_FILE,
    KerasNode,
    embedded_keras_metadata,
    read_keras_metadata,
)
from savedflow.serializer.formats.savedmodel.meta_graphs import (
    MetaGraph,
    read_meta_graphs,
    select_meta_graph,
)
from savedflow.serializer.formats.savedmodel.object_graph import ObjectGraph
from savedflow.serializer.graph.signatures import DEFAULT_SIGNATURE
from savedflow.serializer.options import RestoreOptions
from savedflow.serializer.snapshot import FetchedModel
from savedflow.serializer.storage.files import MemoryFile, damaged, missing


@dataclass(frozen=True)
class Catalog:
    """``nodes`` are the layers and metrics, by their ids in ``graph``. Node 0 is among them."""

    graph: ObjectGraph
    nodes: dict[int, KerasNode]


def read_catalog(model: FetchedModel, options: RestoreOptions) -> Catalog:
    meta_graph = select_meta_graph(read_meta_graphs(model.graph, model.origin), options.tags)
    graph = meta_graph.object_graph
    if graph is None or not graph.nodes:
        raise _not_keras(model.origin, meta_graph)
    name = f"{model.origin}/{METADATA_FILE}"
    if METADATA_FILE in model.files:
        data = (model.folder.path / METADATA_FILE).read_bytes()
        listed = read_keras_metadata(MemoryFile(name, data))
    else:
        listed = embedded_keras_metadata(graph, MemoryFile(model.origin, model.graph))
    nodes = {node.node_id: node for node in listed}
    if 0 not in nodes:
        if getattr(graph.nodes[0].kind, "identifier", "").startswith("_tf_keras_"):
            raise missing(name, "Keras wrote this model and needs that file to rebuild its layers")
        raise _not_keras(model.origin, meta_graph)
    for node in listed:
        if node.min_consumer > KERAS_3_VERSION:
            raise UnsupportedError(
                f"{name} has version {node.version}, and this savedflow reads up to "
                f"{KERAS_3_VERSION}. Upgrade savedflow."
            )
        if node.node_id not in graph.paths:
            raise damaged(name, f"it describes node {node.node_id}, which the model does not have")
    return Catalog(graph, nodes)


def _not_keras(origin: str, meta_graph: MetaGraph) -> NotAModelError:
    keys = sorted(meta_graph.signatures)
    key = DEFAULT_SIGNATURE if DEFAULT_SIGNATURE in keys or not keys else keys[0]
    call = f"savedflow.load(source).signatures[{key!r}](...)"
    return NotAModelError(
        f"{origin} holds no Keras layers: it never was a Keras model, or model.export() wrote it "
        f"and left them out. Call it with {call if keys else 'savedflow.load(source)'}, or use it "
        f"as one layer with keras.layers.TFSMLayer(folder, call_endpoint={key!r})."
    )
