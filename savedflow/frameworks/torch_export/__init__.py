"""A live PyTorch module as an ONNX template: every weight can be replaced, and that is proven."""

from typing import Any

import torch

from savedflow.frameworks.torch_export.calls import Examples, Served
from savedflow.frameworks.torch_export.copying import inference_copy
from savedflow.frameworks.torch_export.graphs import trace
from savedflow.frameworks.torch_export.naming import describe
from savedflow.frameworks.torch_export.proving import prove
from savedflow.serializer.formats.onnx.models import snapshot_of
from savedflow.serializer.formats.onnx.templates import write_record
from savedflow.serializer.snapshot import Snapshot


def export(module: Any, inputs: Any) -> Snapshot:
    """Works on a copy, and leaves the state of PyTorch's random numbers as it was."""
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.no_grad():
        model = inference_copy(module)
        examples = Examples(model, inputs)
        served = Served(model, examples).eval()
        graph, tensors, paths, limits = trace(served, examples)
        record, warnings = describe(model, paths)
        write_record(graph, record)
        snapshot = snapshot_of(graph, type(model).__name__, tensors)
        prove(snapshot, record, served, examples)
    return snapshot.changed(warnings=(*limits, *warnings))
