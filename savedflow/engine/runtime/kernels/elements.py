"""What tensor lists and tensor arrays share: elements that may be unset, of partly known shape."""

from collections.abc import Iterable, Sequence

import numpy as np

from savedflow.engine.runtime.kernels.operands import require_min_rank, sizes, zeros
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.graph.specs import Dims, fits


def merged(shape: Dims, *others: Dims) -> Dims:
    """All that these descriptions of one shape say about it."""
    for other in others:
        if shape is None or other is None or shape == other:
            shape = other if shape is None else shape
        elif fits(shape, other):
            shape = tuple(b if a is None else a for a, b in zip(shape, other, strict=True))
        else:
            raise ValueError(f"the element shapes {list(shape)} and {list(other)} do not agree")
    return shape


def _known(shape: Dims) -> list[int]:
    if shape is None or None in shape:
        raise ValueError(f"there is no element to read, and its shape {shape} is not fully known")
    return [size or 0 for size in shape]


def blank(shape: Dims, dtype: DType, items: Iterable[Array | None] = ()) -> Array:
    """The zeros that stand for an unset element. The other ``items`` may have to give its shape."""
    if shape is None or None in shape:
        shape = merged(shape, *{item.shape for item in items if item is not None})
    return zeros(_known(shape), dtype.numpy)


def stacked(items: Sequence[Array | None], shape: Dims, dtype: DType) -> Array:
    dims = _known(merged(shape, *{item.shape for item in items if item is not None}))
    result = zeros([len(items), *dims], dtype.numpy)
    for position, item in enumerate(items):
        if item is not None:
            result[position, ...] = item
    return result


def concatenated(items: Sequence[Array], inner: Dims, dtype: DType) -> tuple[Array, Array]:
    """``items`` joined along their first axis, and the length of each."""
    for item in items:
        require_min_rank(item, 1, "every element")
    dims = _known(merged(inner, *{item.shape[1:] for item in items}))
    joined = np.concatenate([zeros([0, *dims], dtype.numpy), *items])
    return joined, np.array([len(item) for item in items], np.int64)


def rows_of(tensor: Array) -> list[Array]:
    require_min_rank(tensor, 1, "the tensor")
    return [tensor[position, ...] for position in range(len(tensor))]


def pieces_of(tensor: Array, lengths: Array) -> list[Array]:
    require_min_rank(tensor, 1, "the tensor")
    if sum(sizes(lengths, "lengths")) != len(tensor):
        raise ValueError(f"the lengths {lengths.tolist()} do not add up to {len(tensor)} rows")
    return np.split(tensor, lengths.cumsum())[:-1]
