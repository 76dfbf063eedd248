"""An ONNX model's signature as a server finds it. onnxruntime corrects the outputs' sizes."""

from typing import Any

from savedflow.frameworks.onnx_running import OnnxSignature
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.formats.onnx import layout
from savedflow.serializer.formats.onnx.graphs import signature_of
from savedflow.serializer.formats.onnx.models import with_inputs_for
from savedflow.serializer.graph.signatures import DEFAULT_SIGNATURE, Signature
from savedflow.serializer.graph.specs import TensorSpec
from savedflow.serializer.snapshot import Snapshot

_READ_BYTES = 1 << 16  # no size depends on the values of a larger weight


def loaded_signature(snapshot: Snapshot) -> tuple[Signature, list[str]]:
    """The signature and warnings. Raises unless onnxruntime loads the graph, here or on a GPU."""
    (graph,) = layout.served_graphs(snapshot)
    stated = graph.signatures[DEFAULT_SIGNATURE]
    large = {k for k, t in snapshot.tensors.items() if t.nbytes > _READ_BYTES}
    try:
        session = OnnxSignature(with_inputs_for(snapshot, large)).session
    except UnsupportedError as error:
        if type(error.__cause__).__name__ != "NotImplemented" and not graph.custom_ops():
            raise UnsupportedError(
                f"{str(error).strip()}\nA server could not load it, and Triton would not start. "
                "Export the model again, or upgrade onnxruntime if it is older than the server's."
            ) from error
        return stated, [
            f"onnxruntime cannot run {snapshot.origin} on this CPU, so its outputs are declared "
            "as the file states them. Check that Triton loads it (sync --server)."
        ]
    inputs = {name: value.parts[0].spec for name, value in stated.inputs.items()}
    outputs = {
        found.name: _spec(stated.outputs[found.name].parts[0].spec, found.shape)
        for found in session.get_outputs()
    }
    return signature_of(inputs, outputs), []


def _spec(stated: TensorSpec, sizes: list[Any]) -> TensorSpec:
    """onnxruntime gives no sizes both for a scalar and for an unknown rank."""
    shape = [size if isinstance(size, int) and size >= 0 else None for size in sizes]
    return TensorSpec(shape if shape or stated.shape == () else None, stated.type)
