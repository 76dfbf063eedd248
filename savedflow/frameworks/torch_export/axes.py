"""Which axes of an exported graph are free, and what they are called."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, TypeAlias

from onnxscript import ir

from savedflow.frameworks.torch_export.calls import Examples, Served
from savedflow.serializer.errors import TracingError

Shapes: TypeAlias = Mapping[str, list[tuple[int, ...]]]

_ROWS = (2, 3)
_ANY_SIZE = 1 << 15


def output_shapes(served: Served, examples: Examples) -> Shapes:
    """Those that PyTorch gives. An example first runs as it is, to tell its own faults apart."""
    shapes = defaultdict(list)
    for batch in examples.batches:
        served.answers([batch[name].clone() for name in examples.batches[0]])
        for rows in _ROWS:
            try:
                outputs = served.answers(list(examples.resized(batch, rows).values()))
            except Exception as error:  # of the module's own code
                raise TracingError(
                    f"The module takes the example, but not with {rows} rows. The batch must be "
                    "each input's first axis, and of any size. Wrap the module in one that "
                    "transposes other inputs, such as an LSTM's state.\n"
                    f"{type(error).__name__}: {error}"
                ) from error
            for name, tensor in outputs.items():
                shapes[name].append(tuple(tensor.shape))
    return shapes


def name_axes(graph: Any, free: Mapping[str, list[int]], largest: Mapping[str, Any]) -> list[str]:
    """Gives warnings. ``largest`` has the sizes up to which the trace holds."""
    names: dict[str, str] = {}
    warnings = []
    for value, (name, axes) in zip(graph.inputs, free.items(), strict=True):
        for axis in axes:
            size = str(value.shape[axis])
            most = int(size) if size.isdigit() else largest.get(size, _ANY_SIZE)
            if size.isdigit() or (not axis and most < _ANY_SIZE):
                raise TracingError(
                    f"The module fixes axis {axis} of {name!r} at {most} or less, where any size "
                    "must do. The batch is each input's first axis. In forward(), take sizes from "
                    "x.shape, not from len(x) or int(), and do not branch or loop on them."
                )
            if most < _ANY_SIZE and size not in names:
                warnings.append(
                    f"The export holds while axis {axis} of {name!r} is at most {most}. Nothing "
                    "checks that, and a longer input may get a wrong answer."
                )
            names.setdefault(size, f"{name}_{axis}" if axis else "batch")
    for value in (*graph.inputs, *_computed(graph)):
        if value.shape is not None:
            value.shape = ir.Shape([names.get(size, size) for size in _sizes(value)])
    return warnings


def free_outputs(graph: Any, shapes: Shapes) -> None:
    """After an LSTM or a GRU, PyTorch declares the traced length, and Triton would insist on it."""
    freed = {}
    for value in graph.outputs:
        seen = zip(_sizes(value), *shapes[value.name], strict=False)
        sizes = [
            f"{value.name}_{axis}" if isinstance(size, int) and {*found} != {size} else size
            for axis, (size, *found) in enumerate(seen)
        ]
        if sizes != _sizes(value):
            freed[value] = ir.Shape(sizes)
    if freed:  # the same length would be inferred again from the values before them
        for value in _computed(graph):
            value.shape = freed.get(value, value.shape) if value.is_graph_output() else None


def _computed(graph: Any) -> list[Any]:
    return [value for node in graph.all_nodes() for value in node.outputs]


def _sizes(value: Any) -> list[Any]:
    return [getattr(size, "value", size) for size in value.shape or ()]
