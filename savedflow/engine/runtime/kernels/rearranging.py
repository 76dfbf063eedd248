"""Padding, repeating and reversing, and moving blocks between space, batch and depth."""

import math
from collections.abc import Sequence

import numpy as np

from savedflow.engine.runtime.kernels.operands import (
    axis_of,
    require_indices,
    require_min_rank,
    require_rank,
    require_shape,
    sizes,
    vector,
    zeros,
)
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array


def _margins(margins: Array, rank: int, name: str) -> list[list[int]]:
    require_shape(margins, (rank, 2), name)
    pairs: list[list[int]] = margins.tolist()
    if any(min(pair) < 0 for pair in pairs):
        raise ValueError(f"{name} must not be negative, but are {pairs}")
    return pairs


def _padded(x: Array, margins: Sequence[Sequence[int]], value: Array) -> Array:
    if not any(map(any, margins)):
        return x
    spans = list(zip(x.shape, margins, strict=True))
    result = np.full([size + sum(pair) for size, pair in spans], value, x.dtype)
    result[tuple(slice(pair[0], pair[0] + size) for size, pair in spans)] = x
    return result


@kernel("Pad")
def _pad(x: Array, paddings: Array) -> Array:
    return _pad_v2(x, paddings, zeros((), x.dtype))


@kernel("PadV2")
def _pad_v2(x: Array, paddings: Array, value: Array) -> Array:
    require_rank(value, 0, "constant_values")
    return _padded(x, _margins(paddings, x.ndim, "paddings"), value)


@kernel("MirrorPad")
def _mirror_pad(x: Array, paddings: Array, *, mode: bytes) -> Array:
    margins, reflect = _margins(paddings, x.ndim, "paddings"), mode == b"REFLECT"
    if any(max(pair) > size - reflect for size, pair in zip(x.shape, margins, strict=True)):
        raise ValueError(f"paddings {margins} are too wide to mirror shape {list(x.shape)}")
    return np.pad(x, margins, "reflect" if reflect else "symmetric") if x.ndim else x


@kernel("Tile")
def _tile(x: Array, multiples: Array) -> Array:
    require_shape(multiples, (x.ndim,), "multiples")
    return np.tile(x, sizes(multiples, "multiples"))


@kernel("ReverseV2")
def _reverse_v2(x: Array, axis: Array) -> Array:
    return np.flip(x, tuple(vector(axis, "axis"))) if x.ndim and x.size else x


@kernel("Reverse")
def _reverse(x: Array, dims: Array) -> Array:
    require_shape(dims, (x.ndim,), "dims")
    return _reverse_v2(x, np.flatnonzero(dims))


@kernel("ReverseSequence")
def _reverse_sequence(x: Array, lengths: Array, *, seq_dim: int, batch_dim: int) -> Array:
    if min(seq_dim, batch_dim) < 0:
        raise ValueError("seq_dim and batch_dim must not be negative")
    rows = np.moveaxis(x, (batch_dim, seq_dim), (0, 1))
    require_shape(lengths, rows.shape[:1], "seq_lengths")
    require_indices(lengths, rows.shape[1] + 1, "seq_lengths")
    steps, ends = np.arange(rows.shape[1]), lengths[:, None]
    result = rows[np.arange(len(rows))[:, None], np.where(steps < ends, ends - 1 - steps, steps)]
    return np.moveaxis(result, (0, 1), (batch_dim, seq_dim))


@kernel("Roll")
def _roll(x: Array, shift: Array, axis: Array) -> Array:
    require_min_rank(x, 1, "input")
    require_shape(shift, axis.shape, "shift")
    axes = [axis_of(along, x.ndim) for along in vector(np.atleast_1d(axis), "axis")]
    return np.roll(x, shift.ravel().tolist(), axes)


def _blocks(x: Array, block_shape: Array) -> list[int]:
    blocks = sizes(block_shape, "block_shape")
    require_min_rank(x, 1 + len(blocks), "input")
    if 0 in blocks:
        raise ValueError(f"block_shape must be positive, but is {blocks}")
    return blocks


def _quotient(size: int, block: int) -> int:
    if size % block:
        raise ValueError(f"a dimension of size {size} is not divisible into blocks of {block}")
    return size // block


@kernel("SpaceToBatchND")
def _space_to_batch_nd(x: Array, block_shape: Array, paddings: Array) -> Array:
    blocks = _blocks(x, block_shape)
    rank = len(blocks)
    rest = x.shape[1 + rank :]
    margins = [[0, 0], *_margins(paddings, rank, "paddings"), *[[0, 0]] * len(rest)]
    x = _padded(x, margins, zeros((), x.dtype))
    outer = list(map(_quotient, x.shape[1:], blocks))
    x = x.reshape(len(x), *[n for pair in zip(outer, blocks, strict=True) for n in pair], *rest)
    batch = x.shape[0] * math.prod(blocks)
    return np.moveaxis(x, range(2, 2 * rank + 1, 2), range(rank)).reshape(batch, *outer, *rest)


@kernel("BatchToSpaceND")
def _batch_to_space_nd(x: Array, block_shape: Array, crops: Array) -> Array:
    blocks = _blocks(x, block_shape)
    rank, batch = len(blocks), _quotient(len(x), math.prod(blocks))
    space = [size * block for size, block in zip(x.shape[1:], blocks, strict=False)]
    spans = list(zip(space, _margins(crops, rank, "crops"), strict=True))
    if any(sum(pair) > size for size, pair in spans):
        raise ValueError(f"crops {crops.tolist()} are larger than the space {space}")
    split = x.reshape(*blocks, batch, *x.shape[1:])
    moved = np.moveaxis(split, range(rank), range(2, 2 * rank + 1, 2))
    whole = moved.reshape(batch, *space, *x.shape[1 + rank :])
    return whole[(slice(None), *[slice(before, size - after) for size, (before, after) in spans])]


@kernel("SpaceToBatch")
def _space_to_batch(x: Array, paddings: Array, *, block_size: int) -> Array:
    require_rank(x, 4, "input")
    return _space_to_batch_nd(x, np.full(2, block_size), paddings)


@kernel("BatchToSpace")
def _batch_to_space(x: Array, crops: Array, *, block_size: int) -> Array:
    require_rank(x, 4, "input")
    return _batch_to_space_nd(x, np.full(2, block_size), crops)


def _channel_axis(x: Array, data_format: bytes) -> int:
    require_rank(x, 4, "input")
    if data_format not in (b"NHWC", b"NCHW"):
        raise ValueError(f"data format {data_format.decode()} is not supported")
    return data_format.index(b"C")


@kernel("SpaceToDepth")
def _space_to_depth(x: Array, *, block_size: int, data_format: bytes) -> Array:
    channels = _channel_axis(x, data_format)
    x = np.moveaxis(x, channels, 3)
    batch, depth = x.shape[::3]
    height, width = (_quotient(size, block_size) for size in x.shape[1:3])
    x = x.reshape(batch, height, block_size, width, block_size, depth).swapaxes(2, 3)
    return np.moveaxis(x.reshape(batch, height, width, depth * block_size**2), 3, channels)


@kernel("DepthToSpace")
def _depth_to_space(x: Array, *, block_size: int, data_format: bytes) -> Array:
    channels = _channel_axis(x, data_format)
    x = np.moveaxis(x, channels, 3)
    (batch, height, width), depth = x.shape[:3], _quotient(x.shape[3], block_size**2)
    x = x.reshape(batch, height, width, block_size, block_size, depth).swapaxes(2, 3)
    x = x.reshape(batch, height * block_size, width * block_size, depth)
    return np.moveaxis(x, 3, channels)
