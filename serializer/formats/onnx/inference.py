"""A model's signature as a server finds it, which may say more of the outputs than the file."""

import contextlib

from onnx import helper, shape_inference
from onnx.checker import ValidationError

from savedflow.serializer.formats.onnx.graphs import OnnxGraph
from savedflow.serializer.formats.onnx.layout import stays_in_graph
from savedflow.serializer.formats.onnx.models import model_of
from savedflow.serializer.formats.onnx.tensor_protos import put_data
from savedflow.serializer.graph.signatures import DEFAULT_SIGNATURE, Signature
from savedflow.serializer.snapshot import Snapshot


def inferred_signature(snapshot: Snapshot) -> Signature:
    """Only the small constants are read. The other weights count as inputs of their shape."""
    model = model_of(snapshot)
    graph, stated = model.graph, OnnxGraph(model).signatures[DEFAULT_SIGNATURE]
    inputs = {info.name for info in graph.input}
    for position, weight in reversed(list(enumerate(graph.initializer))):
        tensor = snapshot.tensors[weight.name]
        if stays_in_graph(tensor) and not tensor.holds_objects:
            put_data(weight, tensor.read(0, tensor.rows).reshape(tensor.shape))
            continue
        if weight.name not in inputs:
            fed = helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
            graph.input.append(fed)
        del graph.initializer[position]
    with contextlib.suppress(shape_inference.InferenceError, ValidationError):
        model = shape_inference.infer_shapes(model)
    return Signature(stated.inputs, OnnxGraph(model).signatures[DEFAULT_SIGNATURE].outputs)
