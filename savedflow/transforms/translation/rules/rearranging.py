"""Padding, repeating and reversing, and moving blocks between space, batch and depth."""

from collections.abc import Callable

import numpy as np

from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.builder import Builder, Size
from savedflow.transforms.translation.layouts import channels_first, channels_last
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.rules.slicing import sliced
from savedflow.transforms.translation.sizes import (
    END,
    arange,
    axis_of,
    calc,
    dims,
    items,
    known,
    product,
    spread,
    with_rank,
    zero,
)
from savedflow.transforms.translation.values import UntranslatableError, Value

_Margins = list[tuple[Size, Size]]
_PADDABLE = (DType.float32, DType.float64, DType.int32, DType.int64, DType.uint8, DType.bool)


def _margins(g: Builder, paddings: Value) -> _Margins:
    flat = items(g, paddings)
    return list(zip(flat[::2], flat[1::2], strict=True))


def _padded(g: Builder, x: Value, margins: _Margins, value: Value | None, **mode: str) -> Value:
    if all(pair == (0, 0) for pair in margins):
        return x
    x = with_rank(g, x, len(margins))
    if value is None or x.dtype in _PADDABLE:
        pads = g.vector([pair[side] for side in (0, 1) for pair in margins])
        kept = (
            size if pair == (0, 0) else None for size, pair in zip(x.dims, margins, strict=True)
        )
        return g.op("Pad", x, pads, value, shape=tuple(kept), **mode)
    for axis, pair in enumerate(margins):
        sizes = dims(g, x)
        before, after = (spread(g, value, [*sizes[:axis], n, *sizes[axis + 1 :]]) for n in pair)
        x = x if pair == (0, 0) else g.op("Concat", before, x, after, axis=axis)
    return x


@rule("Pad", "PadV2")
def _pad(g: Builder, x: Value, paddings: Value, value: Value | None = None) -> Value:
    return _padded(g, x, _margins(g, paddings), value or zero(g, x.dtype))


@rule("MirrorPad")
def _mirror_pad(g: Builder, x: Value, paddings: Value, *, mode: bytes) -> Value:
    margins, skip = _margins(g, paddings), int(mode == b"REFLECT")
    if skip and x.dtype in _PADDABLE:
        return _padded(g, x, margins, None, mode="reflect")
    for axis, (before, after) in enumerate(margins):
        if (before, after) != (0, 0):
            end = calc(g, "Sub", g.size(x, axis), skip)
            spans = (skip, calc(g, "Add", before, skip), 1), (calc(g, "Sub", end, after), end, 1)
            head, tail = (_reversed(g, sliced(g, x, {axis: span}), [axis]) for span in spans)
            x = g.op("Concat", head, x, tail, axis=axis)
    return x


@rule("Tile")
def _tile(g: Builder, x: Value, multiples: Value) -> Value:
    times = multiples.sizes()
    if times is None:
        return g.op("Tile", x, g.int64(multiples))
    x = with_rank(g, x, len(times))
    shape = (None if a is None or b is None else a * b for a, b in zip(x.dims, times, strict=True))
    return g.op("Tile", x, g.int64(multiples), shape=tuple(shape)) if times else x


def _reversed(g: Builder, x: Value, axes: list[int]) -> Value:
    """onnxruntime 1.22 would infer a size of 1 for an empty axis that is reversed."""
    filled = (axis for axis in axes if x.shape is None or x.shape[axis] != 0)
    return sliced(g, x, dict.fromkeys(filled, (-1, -END, -1)))


@rule("ReverseV2")
def _reverse_v2(g: Builder, x: Value, axis: Value) -> Value:
    return x if x.shape == () else _reversed(g, x, axis.fixed("axis"))


@rule("Reverse")
def _reverse(g: Builder, x: Value, mask: Value) -> Value:
    return _reversed(g, x, np.flatnonzero(mask.fixed("choice of axes")).tolist())


@rule("ReverseSequence")
def _reverse_sequence(
    g: Builder, x: Value, lengths: Value, *, seq_dim: int, batch_dim: int
) -> Value:
    """onnxruntime 1.22 leaves a row of length 0 unwritten, and a length of 1 means the same."""
    lengths, least = g.int64(lengths), calc(g, "Min", g.size(x, seq_dim), 1)
    lengths = g.op("Where", g.op("Equal", lengths, 0), least, lengths)
    order = [batch_dim, seq_dim, *(n for n in range(x.rank) if n not in (batch_dim, seq_dim))]
    rows = g.transpose(x, order)
    rows = g.op("ReverseSequence", rows, lengths, batch_axis=0, time_axis=1)
    return g.transpose(rows, np.argsort(order).tolist())


@rule("Roll")
def _roll(g: Builder, x: Value, shift: Value, axis: Value) -> Value:
    for steps, along in zip(items(g, shift), np.ravel(axis.fixed("axis")).tolist(), strict=True):
        size = g.size(x, along)
        places = g.op("Mod", g.op("Sub", arange(g, size), steps), g.op("Max", size, 1))
        x = g.op("Gather", x, places, axis=axis_of(x, along))
    return x


@rule("SpaceToBatchND")
def _space_to_batch_nd(g: Builder, x: Value, block_shape: Value, paddings: Value) -> Value:
    blocks = items(g, block_shape)
    rank, margins = len(blocks), [(0, 0), *_margins(g, paddings)]
    x = _padded(g, x, margins + [(0, 0)] * (x.rank - rank - 1), zero(g, x.dtype))
    batch, *sizes = dims(g, x)
    outer = [calc(g, "Div", size, block) for size, block in zip(sizes, blocks, strict=False)]
    split = [n for pair in zip(outer, blocks, strict=True) for n in pair]
    x = g.reshape(x, [batch, *split, *sizes[rank:]])
    order = [*range(2, 2 * rank + 1, 2), 0, *range(1, 2 * rank, 2), *range(2 * rank + 1, x.rank)]
    return g.reshape(g.transpose(x, order), [product(g, [*blocks, batch]), *outer, *sizes[rank:]])


@rule("BatchToSpaceND")
def _batch_to_space_nd(g: Builder, x: Value, block_shape: Value, crops: Value) -> Value:
    blocks, (batch, *sizes) = items(g, block_shape), dims(g, x)
    rank, batch = len(blocks), calc(g, "Div", batch, product(g, blocks))
    space = [calc(g, "Mul", size, block) for size, block in zip(sizes, blocks, strict=False)]
    x = g.reshape(x, [*blocks, batch, *sizes])
    pairs = [n for axis in range(rank) for n in (rank + 1 + axis, axis)]
    x = g.transpose(x, [rank, *pairs, *range(2 * rank + 1, x.rank)])
    spans = {
        axis + 1: (before, END if after == 0 else calc(g, "Sub", space[axis], after), 1)
        for axis, (before, after) in enumerate(_margins(g, crops))
    }
    return sliced(g, g.reshape(x, [batch, *space, *sizes[rank:]]), spans)


def _square_blocks(general: Callable[..., Value]) -> Callable[..., Value]:
    def move(g: Builder, x: Value, margins: Value, *, block_size: int) -> Value:
        return general(g, with_rank(g, x, 4), g.constant([block_size] * 2), margins)

    return move


rule("SpaceToBatch")(_square_blocks(_space_to_batch_nd))
rule("BatchToSpace")(_square_blocks(_batch_to_space_nd))


def _depth_move(op: str) -> Callable[..., Value]:
    def move(g: Builder, x: Value, *, block_size: int, data_format: bytes) -> Value:
        """onnxruntime has the two ops only for floats, so other types are transposed."""
        if data_format not in (b"NHWC", b"NCHW"):
            raise UntranslatableError(f"its data format is {data_format.decode()}")
        x, side = with_rank(g, x, 4), block_size
        x = channels_first(g, x, 4) if data_format == b"NHWC" else x
        batch, depth, *space = dims(g, x)
        if op == "SpaceToDepth":
            height, width = (calc(g, "Div", size, side) for size in space)
            split, order = [batch, depth, height, side, width, side], [0, 3, 5, 1, 2, 4]
            shape = [batch, calc(g, "Mul", depth, side**2), height, width]
        else:
            depth = calc(g, "Div", depth, side**2)
            split, order = [batch, side, side, depth, *space], [0, 3, 4, 1, 5, 2]
            shape = [batch, depth, *(calc(g, "Mul", size, side) for size in space)]
        if x.dtype is DType.float32:
            y = g.op(op, x, blocksize=side, shape=known(shape))
        else:
            y = g.reshape(g.transpose(g.reshape(x, split), order), shape)
        return channels_last(g, y) if data_format == b"NHWC" else y

    return move


rule("SpaceToDepth")(_depth_move("SpaceToDepth"))
rule("DepthToSpace")(_depth_move("DepthToSpace"))
