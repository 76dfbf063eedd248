"""What the runtime's kernels can tell about a node before anything runs."""

from collections.abc import Sequence

import numpy as np

from savedflow.engine.runtime.lowering import is_pure
from savedflow.engine.runtime.registry import bind, kernels
from savedflow.serializer.dtypes import Array
from savedflow.serializer.graph.ir import Node
from savedflow.serializer.graph.library import Library
from savedflow.transforms.translation.values import UNKNOWN, Value

_FIRST, _ALL = slice(1), slice(None)
# The ops that only move items, each with the inputs that it takes them from.
_MOVERS = {
    **dict.fromkeys(("ExpandDims", "Gather", "GatherV2", "Reshape", "ReverseV2", "Slice"), _FIRST),
    **dict.fromkeys(("Cast", "SplitV", "Squeeze", "StridedSlice", "Unpack"), _FIRST),
    "ConcatV2": slice(-1),
    "Pack": _ALL,
    "Split": slice(1, 2),
}
_LONGEST_SKETCH = 32


def fold(library: Library, node: Node, inputs: Sequence[Array | None]) -> Sequence[Array] | None:
    """The results, if they follow from these inputs alone and are plain tensors."""
    signature = library.require_signature(node.op)
    if (
        any(value is None for value in inputs)
        or node.op not in kernels()
        or not is_pure(library, node, signature)
        or any(dtype.name in ("resource", "variant") for dtype in library.output_types(node))
    ):
        return None
    try:
        with np.errstate(all="ignore"):
            return bind(kernels()[node.op], node, signature)(*inputs)
    except (ValueError, IndexError):  # in a branch, it may never run
        return None


def sketch(library: Library, node: Node, inputs: Sequence[Value]) -> Sequence[Array] | None:
    """What is known of the results of an op that picks or joins sizes."""
    if node.op not in _MOVERS or any(d.numpy.kind != "i" for d in library.output_types(node)):
        return None
    if node.op == "Cast" and library.output_types(node)[0].numpy.itemsize < 4:
        return None
    arrays = [value.constant for value in inputs]
    arrays[_MOVERS[node.op]] = map(_sketch_of, inputs[_MOVERS[node.op]])
    return fold(library, node, arrays)


def _sketch_of(value: Value) -> Array | None:
    if value.dtype.name not in ("int32", "int64"):
        return None
    if value.sketch is not None:
        return value.sketch
    sizes = [_LONGEST_SKETCH + 1 if size is None else size for size in value.shape or ()]
    if value.shape is None or len(sizes) > 2 or max(sizes, default=0) > _LONGEST_SKETCH:
        return None
    return np.full(sizes, UNKNOWN, value.dtype.numpy)
