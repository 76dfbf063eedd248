"""PyTorch's exporter, with nothing folded, and the graph that it gives made fit to publish."""

import contextlib
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import onnx
import torch
from onnxscript import ir

from savedflow.frameworks.torch_export.axes import free_outputs, name_axes, output_shapes
from savedflow.frameworks.torch_export.calls import Examples, Served
from savedflow.serializer.formats.onnx.tensor_protos import ELEMENT_TYPES
from savedflow.serializer.snapshot import ArrayTensor, Tensor

_TRACED_ROWS = 2  # PyTorch takes a size of 1 to be fixed
_OWNER = "model."  # the attribute of Served


def trace(
    served: Served, examples: Examples
) -> tuple[onnx.ModelProto, dict[str, Tensor], dict[str, str], list[str]]:
    """The graph without data; by initializer, its value and its path in the module; warnings."""
    largest = max(
        examples.batches, key=lambda batch: sum(t[:1].numel() for t in batch.values() if t.ndim)
    )
    inputs = examples.resized(largest, _TRACED_ROWS)
    outputs = output_shapes(served, examples)
    free = {name: examples.free_axes(name) for name in inputs}
    with _quietly():
        program = torch.onnx.export(
            served,
            (list(inputs.values()),),
            dynamic_shapes=(
                [dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in free.values()],
            ),
            input_names=list(inputs),
            output_names=list(outputs),
            optimize=False,
            verbose=False,
        )
    model, bounds = program.model, program.exported_program.range_constraints
    limits = name_axes(model.graph, free, {str(size): span.upper for size, span in bounds.items()})
    free_outputs(model.graph, outputs)
    for node in model.graph.all_nodes():
        if node.op_type == "CastLike":
            _as_cast(node)
    tensors, paths = _take_initializers(model.graph)
    graph = ir.to_proto(model)
    for name, tensor in tensors.items():
        kind = ELEMENT_TYPES[tensor.dtype]
        graph.graph.initializer.add(name=name, data_type=kind, dims=tensor.shape)
    _clear_notes(graph)
    return graph, tensors, paths, limits


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own insides, and of packages that the model does not use.

    It also buries the cause of a failure under advice for PyTorch's developers.
    """
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except torch.onnx.OnnxExporterError as error:
        raise error.__cause__ or error from None
    finally:
        logger.setLevel(level)


def _as_cast(node: Any) -> None:
    """onnxruntime folds no ``CastLike``, and then fuses nothing around it."""
    constant = ir.convenience.get_const_tensor(node.inputs[1])  # the exporter leaves these untyped
    dtype = node.inputs[1].dtype if constant is None else constant.dtype
    if dtype is not None:
        node.attributes["to"] = ir.AttrInt64("to", int(dtype))
        node.op_type = "Cast"
        node.resize_inputs(1)


def _take_initializers(graph: Any) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Each is named by its path, unless a value of the graph is."""
    taken = {value.name for node in graph.all_nodes() for value in node.outputs}
    taken |= {*graph.initializers, *(value.name for value in graph.inputs)}
    tensors: dict[str, Tensor] = {}
    paths = {}
    for key in list(graph.initializers):
        value, path = graph.initializers.pop(key), key.removeprefix(_OWNER)
        value.name = key if path in taken else path
        tensors[value.name], paths[value.name] = ArrayTensor(value.const_value.numpy().copy()), path
    return tensors, paths


def _clear_notes(message: Any) -> None:
    """They hold the author's file paths and lines of code."""
    for field, value in message.ListFields():
        if field.name in ("metadata_props", "doc_string"):
            message.ClearField(field.name)
        elif field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                _clear_notes(part)
