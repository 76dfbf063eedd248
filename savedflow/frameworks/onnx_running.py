"""Running an ONNX model in onnxruntime."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from savedflow.engine.objects.signatures import Signatures
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import InvalidArgumentError, UnsupportedError
from savedflow.serializer.extras import require
from savedflow.serializer.formats.onnx import layout
from savedflow.serializer.formats.onnx.graphs import SIGNATURE, OnnxGraph
from savedflow.serializer.formats.tensors.reading import read_tensor
from savedflow.serializer.options import RestoreOptions
from savedflow.serializer.snapshot import ArrayTensor, FetchedModel, Snapshot, Tensor, byte_view
from savedflow.serializer.storage.files import MemoryFile

_FATAL = 4  # every lesser error is raised too, and may quote the inputs


class OnnxSignature:
    """Call it with an array for each of ``inputs``, by keyword. It gives the outputs by name.

    ``session`` is the ``onnxruntime.InferenceSession``.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        signature = layout.served_graphs(snapshot)[0].signatures[SIGNATURE]
        self.inputs = {name: feed.spec for name, feed in signature.feeds.items()}
        self.outputs = {name: value.spec for name, value in signature.outputs.items()}
        self.defaults: Mapping[str, Array] = {}
        self.session, self._origin = open_session(snapshot), snapshot.origin

    def __call__(self, /, **inputs: Any) -> dict[str, Any]:
        if inputs.keys() != self.inputs.keys():
            raise InvalidArgumentError(
                f"{SIGNATURE!r} takes {sorted(self.inputs)}, but was given {sorted(inputs)}."
            )
        arrays = {n: s.convert(inputs[n], f"The input {n!r}") for n, s in self.inputs.items()}
        try:
            feeds = {n: _as(bytes.decode, a) if a.dtype == object else a for n, a in arrays.items()}
            results = self.session.run(list(self.outputs), feeds)
        except Exception as error:  # onnxruntime's errors share no base
            raise InvalidArgumentError(f"{self._origin} fails on these inputs: {error}") from error
        return {
            name: _as(str.encode, value) if getattr(value, "dtype", None) == np.object_ else value
            for name, value in zip(self.outputs, results, strict=True)
        }


class OnnxModel:
    """What ``savedflow.load`` gives for an ONNX model."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.signatures = Signatures({SIGNATURE: OnnxSignature(snapshot)})


def restore(model: FetchedModel, options: RestoreOptions) -> OnnxModel:
    graph = MemoryFile(model.origin, model.graph)
    refused = {
        f"runtime={options.runtime!r}": options.runtime != "numpy",
        "tags": options.tags not in (None, frozenset(OnnxGraph.tags)),
        "restore_variables=False": not options.restore_variables,
    }
    if given := [option for option, is_given in refused.items() if is_given]:
        raise InvalidArgumentError(
            f"{model.origin} is an ONNX model, which runs in onnxruntime. Leave out {given[0]}."
        )
    return OnnxModel(Snapshot(model.origin, "onnx", model.tensors, graph, model.graph_name))


def open_session(snapshot: Snapshot) -> Any:
    """An ``InferenceSession`` on the CPU, with the snapshot's verified weights."""
    runtime = require("onnxruntime", "onnx", "Running an ONNX model")
    held, places = {}, {}
    buffers: dict[str, memoryview] = {}
    for key, tensor in snapshot.tensors.items():
        array = _values(key, tensor)
        if layout.stays_in_graph(tensor):
            held[key] = array
        else:
            name = f"weights-{len(buffers)}"
            places[key], buffers[name] = (name, 0, array.nbytes), byte_view(array)
    model, options = layout.linked(snapshot, places, held), runtime.SessionOptions()
    options.log_severity_level = _FATAL
    if buffers:
        sizes = [len(buffer) for buffer in buffers.values()]
        options.add_external_initializers_from_files_in_memory(
            list(buffers), list(buffers.values()), sizes
        )
    try:
        return runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise UnsupportedError(
            f"onnxruntime {runtime.__version__} cannot load {snapshot.origin}: {error}"
        ) from error


def _values(key: str, tensor: Tensor) -> Array:
    if isinstance(tensor, ArrayTensor) and tensor.dtype is not DType.string:
        return tensor.read(0, tensor.rows)  # with no copy
    return read_tensor(key, tensor)


def _as(convert: Any, text: Array) -> Array:
    """onnxruntime has text as ``str``, and savedflow as ``bytes``."""
    return np.array([convert(item) for item in text.flat], object).reshape(text.shape)
