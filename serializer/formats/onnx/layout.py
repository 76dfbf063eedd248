"""The row of ONNX in the table of model formats."""

from collections.abc import Mapping, Sequence

from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.formats import names
from savedflow.serializer.formats.onnx.graphs import OnnxGraph
from savedflow.serializer.formats.onnx.messages import TensorProto
from savedflow.serializer.formats.onnx.models import check_initializers, check_size, model_of
from savedflow.serializer.formats.onnx.tensor_protos import (
    PACKED,
    inner_tensors,
    is_external,
    put_data,
)
from savedflow.serializer.formats.savedmodel.bundle.index import Entry
from savedflow.serializer.snapshot import Snapshot, Tensor, graph_of

_SMALL_BYTES = 256
_SIZES_BYTES = 1 << 16  # a list of sizes, as that of a Split, can be long


def served_graphs(snapshot: Snapshot) -> tuple[OnnxGraph]:
    model = model_of(snapshot)
    check_initializers(model, snapshot.tensors, snapshot.origin)
    return (OnnxGraph(model),)


def stays_in_graph(tensor: Tensor) -> bool:
    """onnxruntime infers shapes from small constants, and only if they are not external."""
    if tensor.holds_objects or tensor.dtype in PACKED:
        return True
    is_sizes = tensor.dtype in (DType.int32, DType.int64) and len(tensor.shape) == 1
    return tensor.nbytes <= (_SIZES_BYTES if is_sizes else _SMALL_BYTES)


def index_files(
    snapshot: Snapshot, entries: Sequence[Entry], shards: Sequence[str], held: Mapping[str, Array]
) -> dict[str, bytes]:
    """The graph is its own index: each initializer is either held in it, or in a shard."""
    places = {entry.key: (shards[entry.shard], entry.offset, entry.size) for entry in entries}
    model = model_of(snapshot)
    check_initializers(model, snapshot.tensors, snapshot.origin)
    if any(map(is_external, [*model.graph.initializer, *inner_tensors(model)])):
        raise graph_of(snapshot).damaged("it names external data that is no part of the model")
    sizes = (snapshot.tensors[k].nbytes // PACKED.get(snapshot.tensors[k].dtype, 1) for k in held)
    check_size(graph_of(snapshot).size + sum(sizes), snapshot.origin)
    for proto in model.graph.initializer:
        if proto.name in held:
            put_data(proto, held[proto.name])
            continue
        proto.data_location = TensorProto.EXTERNAL
        for key, value in zip(("location", "offset", "length"), places[proto.name], strict=True):
            proto.external_data.add(key=key, value=str(value))
    return {names.ONNX_GRAPH: model.SerializeToString(deterministic=True)}
