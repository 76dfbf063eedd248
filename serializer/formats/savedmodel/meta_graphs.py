"""Typed views of a SavedModel's meta graphs. Each part is decoded when it is first used."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple, TypeVar

from google.protobuf.message import DecodeError, Message

from savedflow.protos import object_graph_pb2
from savedflow.protos import saved_model_pb2 as pb
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.savedmodel.graph_protos import decode_library, decode_nodes
from savedflow.serializer.formats.savedmodel.object_graph import ObjectGraph
from savedflow.serializer.formats.savedmodel.structure_protos import decode_structure
from savedflow.serializer.formats.savedmodel.tensor_protos import decode_shape, decode_tensor
from savedflow.serializer.graph.ir import Node, Output
from savedflow.serializer.graph.library import Library
from savedflow.serializer.graph.signatures import SPARSE_PARTS, Endpoint, Signature, SignatureValue
from savedflow.serializer.graph.specs import SparseSpec, TensorSpec
from savedflow.serializer.storage.files import damaged

INIT_SIGNATURE = "__saved_model_init_op"
_TRAIN_SIGNATURE = "__saved_model_train_op"
INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")
_M = TypeVar("_M", bound=Message)


class AssetFile(NamedTuple):
    """``path`` is relative to the model, as in ``assets/vocab.txt``; ``tensor`` is fed with it."""

    path: str
    tensor: Output


class SaverOps(NamedTuple):
    """``restore`` names the node to run, with the checkpoint's prefix fed to ``filename``."""

    filename: Output
    restore: str
    save: Output


class CollectedVariable(NamedTuple):
    """An entry of one of TF1's collections of variables."""

    node: str
    initializer: str
    trainable: bool


class MetaGraph:
    """``message`` is for other code in ``formats``, which patches only a ``GraphDraft``'s."""

    def __init__(self, message: pb.MetaGraphDef, origin: str) -> None:
        self.message, self.origin = message, origin
        info = message.meta_info_def
        self.tags = tuple(info.tags)
        self.tensorflow_version = info.tensorflow_version
        self.tensorflow_git_version = info.tensorflow_git_version

    @functools.cached_property
    def nodes(self) -> Mapping[str, Node]:
        """The top-level graph, which serving runs."""
        return decode_nodes(self.message.graph_def)

    @functools.cached_property
    def library(self) -> Library:
        return decode_library(self.message.graph_def, self.message.meta_info_def.stripped_op_list)

    def named(self, origin: str) -> "MetaGraph":
        """For the same bytes in another place. Nodes and functions are decoded once for both."""
        twin = MetaGraph(self.message, origin)
        twin.nodes, twin.library = self.nodes, self.library
        return twin

    def ops(self) -> Iterator[str]:
        yield from (node.op for node in self.nodes.values())
        for function in self.library.functions.values():
            yield from (node.op for node in function.nodes)

    @functools.cached_property
    def object_graph(self) -> ObjectGraph | None:
        """``None`` for a TF1 model."""
        objects = self.message.object_graph_def
        return ObjectGraph(objects, self.origin) if objects.nodes else None

    @property
    def gradients(self) -> dict[str, str]:
        """The trace of each custom gradient, by the name that nodes use for it."""
        return {
            item.registered_op_type: item.gradient_func
            for item in self.message.graph_def.library.registered_gradients
            if item.gradient_func in self.message.object_graph_def.concrete_functions
        }

    @functools.cached_property
    def signatures(self) -> Mapping[str, Signature]:
        """Those that can be called, sorted by key."""
        return {
            key: Signature(
                {name: self._value(info) for name, info in sorted(stored.inputs.items())},
                {name: self._value(info) for name, info in sorted(stored.outputs.items())},
                stored.method_name,
                {name: decode_tensor(value) for name, value in stored.defaults.items()},
            )
            for key, stored in sorted(self.message.signature_def.items())
            if key not in (INIT_SIGNATURE, _TRAIN_SIGNATURE)
        }

    def _value(self, info: pb.TensorInfo) -> SignatureValue:
        if info.HasField("composite_tensor"):
            composite = info.composite_tensor
            wrapped = object_graph_pb2.StructuredValue(type_spec_value=composite.type_spec)
            spec = decode_structure(wrapped)
            parts = tuple(part for item in composite.components for part in self._value(item).parts)
            if isinstance(spec, SparseSpec) and len(parts) != len(SPARSE_PARTS):
                raise damaged(self.origin, f"a signature's sparse tensor has {len(parts)} parts")
            return SignatureValue(spec, parts)
        shape = decode_shape(info.tensor_shape) if info.HasField("tensor_shape") else None
        if info.HasField("coo_sparse"):
            names = [getattr(info.coo_sparse, f"{part}_tensor_name") for part in SPARSE_PARTS]
            sparse = SparseSpec(shape, self._dtype(info, info.coo_sparse.values_tensor_name))
            tensors = map(Output.parse, names)
            return SignatureValue(sparse, tuple(map(Endpoint, tensors, sparse.components)))
        dense = TensorSpec(shape, self._dtype(info, info.name))
        return SignatureValue(dense, (Endpoint(Output.parse(info.name), dense),))

    def _dtype(self, info: pb.TensorInfo, name: str) -> DType:
        """A TF1 signature may be written by hand, and omit or misstate the graph's type."""
        if info.dtype and self.message.object_graph_def.nodes:
            return DType.from_number(info.dtype)
        tensor = Output.parse(name)
        node = self.nodes.get(tensor.node)
        op = node and self.library.signature(node.op)
        dtypes = self.library.output_types(node) if node and op else []
        if tensor.position < len(dtypes):
            return dtypes[tensor.position]
        if not info.dtype:
            raise damaged(self.origin, f"a signature names {name!r}, which is not a tensor")
        return DType.from_number(info.dtype)

    @functools.cached_property
    def assets(self) -> tuple[AssetFile, ...]:
        stored = list(self.message.asset_file_def) or [
            _parse(pb.AssetFileDef, item.value, self.origin)
            for item in self._collection("saved_model_assets").any_list.value
        ]
        return tuple(
            AssetFile(self._asset_path(item.filename), Output.parse(item.tensor_info.name))
            for item in stored
        )

    def _asset_path(self, filename: str) -> str:
        path = PurePosixPath(filename)
        if path.is_absolute() or ".." in filename.replace("\\", "/").split("/") or "\0" in filename:
            raise damaged(self.origin, f"its asset {filename!r} lies outside the model")
        return str("assets" / path)

    @functools.cached_property
    def init_op(self) -> str | None:
        """The node that loaders run after restoring, in any of its three spellings."""
        if INIT_SIGNATURE in self.message.signature_def:
            outputs = self.message.signature_def[INIT_SIGNATURE].outputs
            if INIT_SIGNATURE in outputs:
                return Output.parse(outputs[INIT_SIGNATURE].name).node
        for collection in INIT_COLLECTIONS:
            names = self.collected_nodes(collection)
            if len(names) > 1:
                raise damaged(self.origin, f"it has {len(names)} ops as its {collection}")
            if names:
                return names[0]
        return None

    @property
    def initializers(self) -> tuple[str, ...]:
        """The init op or, as in TensorFlow's Python loader, those of tables and local variables."""
        if self.init_op:
            return (self.init_op,)
        local = self.collected_variables("local_variables")
        names = [*(item.initializer for item in local), *self.collected_nodes("table_initializer")]
        return tuple(filter(None, names))

    @property
    def saver(self) -> SaverOps | None:
        stored = self.message.saver_def
        if not stored.restore_op_name:
            return None
        return SaverOps(
            Output.parse(stored.filename_tensor_name),
            Output.parse(stored.restore_op_name).node,
            Output.parse(stored.save_tensor_name),
        )

    def collected_nodes(self, collection: str) -> tuple[str, ...]:
        names = self._collection(collection).node_list.value
        return tuple(Output.parse(name).node for name in names)

    def collected_variables(self, collection: str) -> tuple[CollectedVariable, ...]:
        """``collection`` is ``variables``, ``trainable_variables`` or ``local_variables``."""
        stored = self._collection(collection).bytes_list.value
        return (
            *(CollectedVariable(name, "", False) for name in self.collected_nodes(collection)),
            *(
                CollectedVariable(
                    Output.parse(item.variable_name).node,
                    Output.parse(item.initializer_name).node,
                    item.trainable,
                )
                for item in (_parse(pb.VariableDef, data, self.origin) for data in stored)
            ),
        )

    def _collection(self, name: str) -> Any:
        return self.message.collection_def.get(name) or pb.CollectionDef()


def _parse(kind: type[_M], data: bytes, origin: str) -> _M:
    try:
        return kind.FromString(data)
    except DecodeError as error:
        raise damaged(origin, f"its {kind.__name__} message cannot be parsed") from error


def read_meta_graphs(graph: bytes | pb.SavedModel, origin: str) -> tuple[MetaGraph, ...]:
    """The meta graphs in file order. ``origin`` names the model in messages."""
    message = _parse(pb.SavedModel, graph, origin) if isinstance(graph, bytes) else graph
    if not message.meta_graphs:
        raise damaged(origin, "it holds no meta graph")
    return tuple(MetaGraph(stored, origin) for stored in message.meta_graphs)


def select_meta_graph(graphs: Sequence[MetaGraph], tags: Iterable[str] | None) -> MetaGraph:
    """The meta graph with exactly these tags; with ``None``, the only one."""
    if tags is None:
        found, cause = graphs if len(graphs) == 1 else (), f"{len(graphs)} meta graphs"
    else:
        wanted = set(tags)
        found = [graph for graph in graphs if set(graph.tags) == wanted]
        cause = f"no meta graph with the tags {sorted(wanted)}"
    if found:
        return found[0]
    choices = ", ".join(str(list(graph.tags)) for graph in graphs)
    raise InvalidArgumentError(
        f"{graphs[0].origin} has {cause}. Pass one of these as `tags`: {choices}."
    )
