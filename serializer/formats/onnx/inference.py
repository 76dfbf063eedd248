"""A model's signature as a server finds it, which may say more of the outputs than the file."""

import contextlib

from onnx import shape_inference
from onnx.checker import ValidationError

from savedflow.serializer.formats.onnx.graphs import OnnxGraph
from savedflow.serializer.formats.onnx.layout import stays_in_graph
from savedflow.serializer.formats.onnx.models import make_inputs, model_of
from savedflow.serializer.formats.onnx.tensor_protos import put_data
from savedflow.serializer.graph.signatures import DEFAULT_SIGNATURE, Signature
from savedflow.serializer.snapshot import Snapshot


def inferred_signature(snapshot: Snapshot) -> Signature:
    """Only the small constants are read. The other weights count as inputs of their shape."""
    model = model_of(snapshot)
    stated, tensors = OnnxGraph(model).signatures[DEFAULT_SIGNATURE], snapshot.tensors
    make_inputs(model, {k for k, t in tensors.items() if t.holds_objects or not stays_in_graph(t)})
    for weight in model.graph.initializer:
        tensor = tensors[weight.name]
        put_data(weight, tensor.read(0, tensor.rows).reshape(tensor.shape))
    with contextlib.suppress(shape_inference.InferenceError, ValidationError):
        model = shape_inference.infer_shapes(model)
    return Signature(stated.inputs, OnnxGraph(model).signatures[DEFAULT_SIGNATURE].outputs)
