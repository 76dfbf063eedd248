"""Ops that pass a tensor on, report or change its shape, or make a new one."""

import math
from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.operands import (
    axis_of,
    count,
    require_indices,
    require_rank,
    require_shape,
    scalar,
    sizes,
    vector,
    zeros,
)
from savedflow.engine.runtime.kernels.precision import is_integer
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.graph.ir import Shape
from savedflow.serializer.graph.specs import fits


@kernel(
    "Identity",
    "IdentityN",
    "StopGradient",
    "PreventGradient",
    "Snapshot",
    "DeepCopy",
    "GuaranteeConst",
    "DebugGradientIdentity",
)
def _identity(value: Any) -> Any:
    return value


@kernel("EnsureShape")
def _ensure_shape(x: Array, *, shape: Shape) -> Array:
    if not fits(shape.dims, x.shape):
        raise ValueError(f"shape {list(x.shape)} is not compatible with {list(shape.dims or ())}")
    return x


@kernel("CheckNumerics", "CheckNumericsV2")
def _check_numerics(x: Array, *, message: bytes) -> Array:
    if not np.isfinite(x).all():
        found = "NaN" if np.isnan(x).any() else "Inf"
        raise ValueError(f"{message.decode(errors='replace')}: the tensor has {found} values")
    return x


@kernel("Shape")
def _shape(x: Array, *, out_type: DType) -> Array:
    return np.array(np.shape(x), out_type.numpy)


@kernel("ShapeN")
def _shape_n(inputs: list[Array], *, out_type: DType) -> list[Array]:
    return [_shape(x, out_type=out_type) for x in inputs]


@kernel("Size")
def _size(x: Array, *, out_type: DType) -> Array:
    return np.array(x.size, out_type.numpy)


@kernel("Rank")
def _rank(x: Array) -> Array:
    return np.array(x.ndim, np.int32)


@kernel("Reshape")
def _reshape(x: Array, shape: Array) -> Array:
    dims = vector(shape, "shape") if shape.ndim else [shape.item()]
    if dims and min(dims) < -1:
        raise ValueError(f"shape {dims} has a negative size other than -1")
    if not x.size and 0 in dims and dims.count(-1) == 1:
        # NumPy calls this ambiguous; TensorFlow leaves the zeros out of both products.
        known = math.prod(d for d in dims if d > 0)
        dims[dims.index(-1)] = math.prod(d for d in x.shape if d) // known
    return x.reshape(dims)


@kernel("ExpandDims")
def _expand_dims(x: Array, dim: Array) -> Array:
    axis = axis_of(dim, x.ndim + 1)
    return x.reshape((*x.shape[:axis], 1, *x.shape[axis:]))


@kernel("Squeeze")
def _squeeze(x: Array, *, squeeze_dims: tuple[int, ...]) -> Array:
    return x.squeeze(tuple({axis_of(axis, x.ndim) for axis in squeeze_dims}) or None)


@kernel("Transpose")
def _transpose(x: Array, perm: Array) -> Array:
    return x.transpose(vector(perm, "perm"))


@kernel("ConjugateTranspose")
def _conjugate_transpose(x: Array, perm: Array) -> Array:
    return _transpose(x.conj() if x.dtype.kind == "c" else x, perm)


@kernel("InvertPermutation")
def _invert_permutation(x: Array) -> Array:
    require_rank(x, 1, "x")
    require_indices(x, len(x), "x")
    if len(np.unique(x)) != len(x):
        raise ValueError("x is not a permutation: it repeats a value")
    return np.argsort(x).astype(x.dtype)


@kernel("BroadcastTo")
def _broadcast_to(x: Array, shape: Array) -> Array:
    return np.broadcast_to(x, sizes(shape))


@kernel("BroadcastArgs")
def _broadcast_args(s0: Array, s1: Array) -> Array:
    return np.array(np.broadcast_shapes(sizes(s0, "s0"), sizes(s1, "s1")), s0.dtype)


@kernel("BroadcastGradientArgs")
def _broadcast_gradient_args(s0: Array, s1: Array) -> tuple[Array, ...]:
    rank = len(_broadcast_args(s0, s1))
    shapes = [[1] * (rank - len(shape)) + shape.tolist() for shape in (s0, s1)]
    differ = s0.tolist() != s1.tolist()
    return tuple(
        np.array([axis for axis, size in enumerate(shape) if differ and size == 1], s0.dtype)
        for shape in shapes
    )


@kernel("UnravelIndex")
def _unravel_index(indices: Array, dims: Array) -> Array:
    if indices.ndim:
        require_rank(indices, 1, "indices")
    return np.array(np.unravel_index(indices, sizes(dims, "dims")), indices.dtype)


@kernel("Fill")
def _fill(dims: Array, value: Array) -> Array:
    return np.full(sizes(np.atleast_1d(dims), "dims"), value.reshape(()), value.dtype)


@kernel("OnesLike")
def _ones_like(x: Array) -> Array:
    return np.ones(x.shape, x.dtype)


@kernel("Empty")
def _empty(shape: Array, *, dtype: DType) -> Array:
    return zeros(sizes(shape), dtype.numpy)


@kernel("Range")
def _range(start: Array, limit: Array, delta: Array) -> Any:
    first, end, step = start.item(), limit.item(), delta.item()
    if step == 0 or (first > end if step > 0 else first < end):
        raise ValueError(f"steps of {step} do not lead from {first} to {end}")
    if is_integer(start):
        return np.arange(first, end, step, dtype=start.dtype)
    length = np.ceil(np.abs((limit - start) / delta)).item()
    if not math.isfinite(length):
        raise ValueError(f"steps of {step} from {first} to {end} cannot be counted")
    return start + np.arange(int(length)).astype(start.dtype) * delta


@kernel("LinSpace")
def _lin_space(start: Array, stop: Array, num: Array) -> Array:
    length = count(num, "num")
    if not length:
        raise ValueError("num must be positive")
    return np.linspace(scalar(start, "start"), scalar(stop, "stop"), length).astype(start.dtype)


@kernel("OneHot")
def _one_hot(indices: Array, depth: Array, on: Array, off: Array, *, axis: int) -> Array:
    require_rank(on, 0, "on_value")
    require_rank(off, 0, "off_value")
    if not -1 <= axis <= indices.ndim:
        raise ValueError(f"axis {axis} is not in [-1, {indices.ndim}]")
    width, flat = count(depth, "depth"), indices.ravel()
    result = np.full((flat.size, width), off, off.dtype)
    rows = np.flatnonzero((flat >= 0) & (flat < width))
    result[rows, flat[rows]] = on
    return np.moveaxis(result.reshape(*indices.shape, width), -1, axis)


def _layout_positions(source: bytes, target: bytes) -> Array:
    """Where each axis of ``source`` is in ``target``."""
    if sorted(source) != sorted(target):
        raise ValueError(f"{target.decode()} is not a permutation of {source.decode()}")
    return np.array([target.index(label) for label in source])


@kernel("DataFormatDimMap")
def _data_format_dim_map(x: Array, *, src_format: bytes, dst_format: bytes) -> Any:
    return _layout_positions(src_format, dst_format).astype(x.dtype)[x % len(src_format)]


@kernel("DataFormatVecPermute")
def _data_format_vec_permute(x: Array, *, src_format: bytes, dst_format: bytes) -> Array:
    if x.shape[:1] == (len(src_format) - 2,):  # only the spatial axes are given
        src_format, dst_format = (f.translate(None, b"NC") for f in (src_format, dst_format))
    require_shape(x, (len(src_format), 2)[: max(x.ndim, 1)], "x")
    return x[_layout_positions(dst_format, src_format)]
