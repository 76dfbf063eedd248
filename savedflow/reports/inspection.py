"""What a stored model or checkpoint holds, without reading its weights."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from savedflow.engine.runtime.pruning import function_ops, missing_ops, prune
from savedflow.serializer.formats.model_formats import ServedGraph
from savedflow.serializer.formats.names import ASSETS
from savedflow.serializer.formats.savedmodel.checkpoint_graph import (
    GRAPH_KEY,
    read_checkpoint_graph,
)
from savedflow.serializer.formats.savedmodel.keras_metadata import (
    KERAS_3_VERSION,
    METADATA_FILE,
    KerasNode,
    embedded_keras_metadata,
    read_keras_metadata,
)
from savedflow.serializer.formats.savedmodel.meta_graphs import MetaGraph
from savedflow.serializer.formats.savedmodel.stored_variables import stored_variables
from savedflow.serializer.graph.signatures import Signature, SignatureValue
from savedflow.serializer.report import Report
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.sources import graph_of, open_source, require_model, stored_manifest
from savedflow.serializer.sources.checkpoints import is_keras_model_file
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions
from savedflow.transforms.matching.purposes import named_purpose, node_purposes

_ROLES = {"weight": "weights", "trainable": "weights", "optimizer": "optimizer", "graph": "graph"}


@dataclass(frozen=True)
class SignatureSummary:
    """Inputs and outputs are described as ``float32 [None, 3]``."""

    name: str
    method: str
    inputs: dict[str, str]
    outputs: dict[str, str]
    runs_here: bool
    missing_ops: list[str]


@dataclass(frozen=True)
class GraphSummary:
    """``ops`` are those that the signatures and initializers run."""

    tags: list[str]
    signatures: list[SignatureSummary]
    ops: list[str]


@dataclass(frozen=True)
class TensorSummary:
    key: str
    dtype: str
    shape: list[int]
    role: str
    bytes: int


@dataclass(frozen=True)
class LayerSummary:
    path: str
    name: str
    class_name: str


@dataclass(frozen=True)
class Inspection(Report):
    """``bytes`` is by role. ``digest`` and ``lineage`` are set for models that savedflow wrote."""

    source: str
    kind: str
    layout: str
    how_to_load: list[str]
    tensorflow_version: str | None
    digest: str | None
    lineage: dict[str, str] | None
    graphs: list[GraphSummary]
    layers: list[LayerSummary]
    variables: list[TensorSummary]
    files: dict[str, int]
    bytes: dict[str, int]


def inspect(source: LocationLike, *, storage_options: StorageOptions | None = None) -> Inspection:
    """Describe a model or checkpoint: its kind, signatures, variables, sizes and ops."""
    return inspect_snapshot(open_source(Location.of(source, storage_options)))


def inspect_snapshot(snapshot: Snapshot) -> Inspection:
    served = require_model(snapshot) if snapshot.graph else ()
    graphs = [graph for graph in served if isinstance(graph, MetaGraph)]
    keras = _keras_nodes(snapshot, graphs)
    variables = _variables(snapshot, graphs)
    sizes = Counter(weights=0, optimizer=0, assets=0, graph=0, other=0)
    for variable in variables:
        sizes[variable.role] += variable.bytes
    for name, file in snapshot.files.items():
        sizes["assets" if name.startswith(ASSETS) else "other"] += file.size
    sizes["graph"] += snapshot.graph.size if snapshot.graph else 0
    layers = [
        LayerSummary(n.path, str(n.metadata.get("name")), str(n.metadata.get("class_name")))
        for n in keras
        if n.identifier != "_tf_keras_metric"
    ]
    return Inspection(
        source=snapshot.origin,
        kind=_kind(snapshot, graphs, keras),
        layout=snapshot.kind,
        how_to_load=list(_how_to_load(snapshot, graphs, bool(keras))),
        tensorflow_version=(graphs[0].tensorflow_version or None) if graphs else None,
        digest=snapshot.digest,
        lineage=_lineage(snapshot),
        graphs=[_graph(g) if isinstance(g, MetaGraph) else _onnx_graph(g) for g in served],
        layers=layers,
        variables=variables,
        files={name: file.size for name, file in sorted(snapshot.files.items())},
        bytes=dict(sizes),
    )


def describe_values(values: Mapping[str, SignatureValue]) -> dict[str, str]:
    return {name: str(value.spec) for name, value in values.items()}


def _graph(meta: MetaGraph) -> GraphSummary:
    assets = [asset.tensor for asset in meta.assets if asset.tensor.node in meta.nodes]
    at_load = function_ops(
        meta.library, prune(meta.library, meta.nodes, assets, (), meta.initializers)
    )
    used: dict[str, set[str]] = {}
    signatures = []
    for name, signature in meta.signatures.items():
        used[name] = _ops(meta, signature)
        missing = missing_ops(used[name] | at_load)
        inputs, outputs = describe_values(signature.inputs), describe_values(signature.outputs)
        signatures.append(
            SignatureSummary(name, signature.method, inputs, outputs, not missing, missing)
        )
    return GraphSummary(list(meta.tags), signatures, sorted(at_load.union(*used.values())))


def _onnx_graph(graph: ServedGraph) -> GraphSummary:
    signatures = [
        SignatureSummary(name, "", describe_values(s.inputs), describe_values(s.outputs), True, [])
        for name, s in graph.signatures.items()
    ]
    return GraphSummary(list(graph.tags), signatures, sorted(set(graph.ops())))


def _ops(meta: MetaGraph, signature: Signature) -> set[str]:
    feeds = list(dict.fromkeys(endpoint.tensor for endpoint in signature.feeds.values()))
    return function_ops(meta.library, prune(meta.library, meta.nodes, feeds, signature.fetches))


def _keras_nodes(snapshot: Snapshot, graphs: Sequence[MetaGraph]) -> list[KerasNode]:
    if METADATA_FILE in snapshot.files:
        return read_keras_metadata(snapshot.files[METADATA_FILE])
    objects = graphs[0].object_graph if graphs else None
    return embedded_keras_metadata(objects, graph_of(snapshot)) if objects else []


def _variables(snapshot: Snapshot, graphs: Sequence[MetaGraph]) -> list[TensorSummary]:
    """A graph tells each one's role best, then a checkpoint's objects, and last its name."""
    nodes = read_checkpoint_graph(snapshot.tensors)
    told: dict[str | None, str] = {GRAPH_KEY: "graph"}
    for number, purpose in node_purposes(nodes).items():
        told |= {item.key: purpose for item in nodes[number].attributes.values()}
    if snapshot.graph and not graphs:  # in ONNX, all that is stored is served
        told |= dict.fromkeys(snapshot.tensors, "weight")
    for meta in graphs:
        told |= {v.key: v.role for v in stored_variables(meta, nodes) if v.role != "non-trainable"}
    found = []
    for key, tensor in sorted(snapshot.tensors.items()):
        role = _ROLES.get(told.get(key) or named_purpose(key, tensor), "other")
        found.append(TensorSummary(key, str(tensor.dtype), list(tensor.shape), role, tensor.nbytes))
    return found


def _kind(snapshot: Snapshot, graphs: Sequence[MetaGraph], keras: Sequence[KerasNode]) -> str:
    if snapshot.graph and not graphs:
        return "ONNX model"
    if not graphs:
        if snapshot.kind == "weights":
            return "Keras model file" if is_keras_model_file(snapshot) else "weights file"
        return "object-based checkpoint" if GRAPH_KEY in snapshot.tensors else "TF1 checkpoint"
    if keras:
        return f"Keras {3 if keras[0].version >= KERAS_3_VERSION else 2} SavedModel"
    return "TF2 SavedModel" if graphs[0].object_graph else "TF1 SavedModel"


def _how_to_load(snapshot: Snapshot, graphs: Sequence[MetaGraph], keras: bool) -> Iterator[str]:
    place = repr(snapshot.origin)
    if not snapshot.graph:
        if is_keras_model_file(snapshot):
            yield f"savedflow.load({place})"
            yield f"savedflow.load({place}, runtime='keras')"
        yield f"savedflow.read_variables({place})"
        yield f"savedflow.convert({place}, destination, template=an_earlier_export)"
        return
    tags = f", tags={list(graphs[0].tags)}" if len(graphs) > 1 else ""
    yield f"savedflow.load({place}{tags})"
    if graphs:
        yield f"savedflow.load({place}{tags}, runtime='tensorflow')"
    if keras:
        yield f"savedflow.load({place}, runtime='keras')"


def _lineage(snapshot: Snapshot) -> dict[str, str] | None:
    manifest = stored_manifest(snapshot)
    if manifest is None:
        return None
    made = manifest.lineage
    created = datetime.fromtimestamp(made.created_unix_ms // 1000, UTC).isoformat()
    return {"source": made.source, "created": created, "writer": made.writer}
