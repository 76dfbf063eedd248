"""Sparse tensors packed as three strings or variants each, so that dense ops can carry them."""

from collections.abc import Sequence

import numpy as np

from savedflow.engine.runtime.kernels.operands import require_indices
from savedflow.engine.runtime.kernels.sparse import Sparse, check_sparse
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.formats.serving.tf_examples import read_tensor, write_tensor


@kernel("SerializeSparse")
def _pack(*tensor: Array, out_type: DType) -> Array:
    check_sparse(*tensor)
    return np.fromiter(map(write_tensor, tensor) if out_type is DType.string else tensor, object)


@kernel("SerializeManySparse")
def _pack_rows(indices: Array, values: Array, shape: Array, *, out_type: DType) -> Array:
    check_sparse(indices, values, shape)
    if len(shape) < 2:
        raise ValueError(f"the input must have rank 2 or more, but has shape {shape.tolist()}")
    require_indices(indices[:, 0], shape[0], "rows")
    packed = np.empty((shape[0], 3), object)
    for number in range(shape[0]):
        own = indices[:, 0] == number
        packed[number] = _pack(indices[own, 1:], values[own], shape[1:], out_type=out_type)
    return packed


def _unpacked(parts: Sequence[bytes | Array], dtype: DType) -> Sparse:
    indices, values, shape = (read_tensor(p)[1] if isinstance(p, bytes) else p for p in parts)
    check_sparse(indices, values, shape)
    if values.dtype != dtype.numpy:
        raise ValueError(f"the packed tensor must be {dtype}, but is {DType.of(values.dtype)}")
    return indices, values, shape


@kernel("DeserializeSparse", "DeserializeManySparse")
def unpack(packed: Array, *, dtype: DType) -> Sparse:
    if packed.shape[-1:] != (3,) or not packed.size:
        raise ValueError(f"shape {list(packed.shape)} does not hold packed sparse tensors")
    places = list(np.ndindex(packed.shape[:-1]))
    indices, values, shapes = zip(
        *(_unpacked(packed[p].tolist(), dtype) for p in places), strict=True
    )
    leading = np.repeat(np.array(places, np.int64), list(map(len, values)), 0)
    shape = np.array([*packed.shape[:-1], *np.max(shapes, 0)], np.int64)
    return np.hstack([leading, np.concatenate(indices)]), np.concatenate(values), shape
