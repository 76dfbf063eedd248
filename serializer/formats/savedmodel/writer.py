"""A new ``SavedModel`` message, from the same types that ``saved_model`` reads one into."""

from collections.abc import Iterable, Mapping

from savedflow.protos import graph_pb2, object_graph_pb2
from savedflow.protos import saved_model_pb2 as pb
from savedflow.serializer.formats.names import ASSETS
from savedflow.serializer.formats.savedmodel.attr_protos import encode_attr
from savedflow.serializer.formats.savedmodel.graph_protos import encode_graph
from savedflow.serializer.formats.savedmodel.meta_graphs import (
    INIT_COLLECTIONS,
    INIT_SIGNATURE,
    AssetFile,
    SaverOps,
)
from savedflow.serializer.formats.savedmodel.structure_protos import encode_structure
from savedflow.serializer.formats.savedmodel.tensor_protos import encode_shape, encode_tensor
from savedflow.serializer.graph.ir import Node
from savedflow.serializer.graph.library import Library
from savedflow.serializer.graph.ops import OpSignature, Port
from savedflow.serializer.graph.signatures import SPARSE_PARTS, Endpoint, Signature, SignatureValue
from savedflow.serializer.graph.specs import SparseSpec, TensorSpec

_WRITER = "savedflow"  # stands where TensorFlow records its version


def encode_saved_model(
    nodes: Iterable[Node],
    library: Library,
    signatures: Mapping[str, Signature],
    assets: Iterable[AssetFile],
    saver: SaverOps,
    init_op: str,
    objects: object_graph_pb2.SavedObjectGraph,
    gradients: Mapping[str, str],
) -> bytes:
    """One meta graph, tagged ``serve``. Equal arguments give equal bytes."""
    meta = pb.MetaGraphDef(
        meta_info_def={
            "tags": ["serve"],
            "tensorflow_version": _WRITER,
            "tensorflow_git_version": _WRITER,
            "stripped_default_attrs": True,
            "stripped_op_list": {"op": [_op(op) for _, op in sorted(library.custom_ops.items())]},
        },
        graph_def=encode_graph(nodes, library),
        saver_def={
            "filename_tensor_name": str(saver.filename),
            "save_tensor_name": str(saver.save),
            "restore_op_name": saver.restore,
            "version": pb.SaverDef.V2,
        },
        signature_def={key: _signature(signature) for key, signature in signatures.items()},
        asset_file_def=[
            {"filename": path.removeprefix(ASSETS), "tensor_info": {"name": str(tensor)}}
            for path, tensor in assets
        ],
        object_graph_def=objects,
    )
    for name, function in gradients.items():
        meta.graph_def.library.registered_gradients.add(
            registered_op_type=name, gradient_func=function
        )
    meta.signature_def[INIT_SIGNATURE].outputs[INIT_SIGNATURE].name = init_op
    meta.collection_def[INIT_COLLECTIONS[0]].node_list.value.append(init_op)
    model = pb.SavedModel(saved_model_schema_version=1, meta_graphs=[meta])
    return model.SerializeToString(deterministic=True)


def _signature(signature: Signature) -> pb.SignatureDef:
    return pb.SignatureDef(
        inputs={name: _value(value) for name, value in signature.inputs.items()},
        outputs={name: _value(value) for name, value in signature.outputs.items()},
        method_name=signature.method,
        defaults={name: encode_tensor(value) for name, value in signature.defaults.items()},
    )


def _typed(spec: TensorSpec | SparseSpec) -> pb.TensorInfo:
    return pb.TensorInfo(dtype=spec.type.value, tensor_shape=encode_shape(spec.shape))  # type: ignore[arg-type]


def _dense(part: Endpoint) -> pb.TensorInfo:
    info = _typed(part.spec)
    info.name = str(part.tensor)
    return info


def _value(value: SignatureValue) -> pb.TensorInfo:
    if isinstance(value.spec, TensorSpec):
        return _dense(value.parts[0])
    if isinstance(value.spec, SparseSpec):
        info = _typed(value.spec)
        for name, part in zip(SPARSE_PARTS, value.parts, strict=True):
            setattr(info.coo_sparse, f"{name}_tensor_name", str(part.tensor))
        return info
    spec, parts = encode_structure(value.spec).type_spec_value, map(_dense, value.parts)
    return pb.TensorInfo(composite_tensor={"type_spec": spec, "components": parts})


def _op(op: OpSignature) -> graph_pb2.OpDef:
    """Enough of a custom op's definition to read the functions that use it."""

    def port(item: Port) -> dict[str, object]:
        fields = dict(vars(item))
        dtype = fields.pop("dtype")
        return {**fields, "type": dtype.value if dtype else 0}

    return graph_pb2.OpDef(
        name=op.name,
        input_arg=map(port, op.inputs),
        output_arg=map(port, op.outputs),
        attr=[{"name": k, "default_value": encode_attr(v)} for k, v in op.defaults.items()],
        is_stateful=op.stateful,
    )
