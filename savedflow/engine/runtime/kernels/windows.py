"""The geometry that convolutions and pooling share: layouts, padding and sliding windows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from savedflow.serializer.dtypes import Array


@dataclass(frozen=True)
class AxisOrder:
    """Kernels compute with the channels last; this converts from and to an op's data format."""

    data_format: bytes

    @property
    def channels_first(self) -> bool:
        if self.data_format == b"NCHW_VECT_C":
            raise ValueError("the NCHW_VECT_C layout exists only on GPUs")
        return self.data_format.startswith((b"NC", b"CHANNELS_FIRST"))

    def enter(self, x: Array, rank: int) -> Array:
        if x.ndim != rank:
            raise ValueError(f"the input must have rank {rank}, but has shape {x.shape}")
        return np.moveaxis(x, 1, -1) if self.channels_first else x

    def leave(self, x: Array) -> Array:
        return np.moveaxis(x, -1, 1) if self.channels_first else x

    def order(self, items: Sequence[Any]) -> tuple[Any, ...]:
        """One item for each axis, rearranged so that the channels' comes last."""
        return (items[0], *items[2:], items[1]) if self.channels_first else tuple(items)

    def spatial(self, items: Sequence[int]) -> tuple[int, ...]:
        batch, *spatial, channels = self.order(items)
        if (batch, channels) != (1, 1):
            raise ValueError(f"{list(items)} must be 1 for the batch and the channels")
        return tuple(spatial)

    def paddings(self, flat: Sequence[int]) -> tuple[tuple[int, int], ...]:
        return self.order(list(zip(flat[::2], flat[1::2], strict=True))) if flat else ()


@dataclass(frozen=True)
class Axis:
    """How a window slides along one axis of ``length`` items, making ``count`` stops."""

    length: int
    taps: int
    stride: int
    dilation: int
    before: int
    count: int

    @property
    def reach(self) -> int:
        """The padded length that the windows cover."""
        return (self.count - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    def overlap(self, tap: int) -> tuple[slice, slice]:
        """The stops at which ``tap`` is off the padding, and the items that it then meets."""
        offset = tap * self.dilation - self.before
        first = max(0, -(offset // self.stride))
        last = max(first, min(self.count, -((offset - self.length) // self.stride)))
        start = first * self.stride + offset
        return slice(first, last), slice(start, start + (last - first) * self.stride, self.stride)


def slide(
    lengths: Sequence[int],
    taps: Sequence[int],
    strides: Sequence[int],
    padding: bytes,
    dilations: Sequence[int] = (),
    explicit: Sequence[tuple[int, int]] = (),
) -> list[Axis]:
    axes = []
    for i, (length, size, stride) in enumerate(zip(lengths, taps, strides, strict=True)):
        dilation = dilations[i] if dilations else 1
        if min(size, stride, dilation) < 1:
            raise ValueError("window sizes, strides and dilations must be positive")
        span = (size - 1) * dilation + 1
        if padding == b"SAME":
            count = -(-length // stride)
            before = max(0, (count - 1) * stride + span - length) // 2
        else:
            before, after = explicit[i] if padding == b"EXPLICIT" else (0, 0)
            count = int((length + before + after - span + stride) / stride)
        if count < 0:
            raise ValueError(f"a window of {span} does not fit an axis of length {length}")
        axes.append(Axis(length, size, stride, dilation, before, count))
    return axes


def counts(axes: Sequence[Axis]) -> tuple[int, ...]:
    return tuple(axis.count for axis in axes)


def overlaps(
    axes: Sequence[Axis],
) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...], tuple[slice, ...]]]:
    """Each tap of the window, with its index into the output and into the unpadded input."""
    for tap in np.ndindex(*(axis.taps for axis in axes)):
        stops, items = zip(*map(Axis.overlap, axes, tap), strict=True)
        yield tap, (slice(None), *stops), (slice(None), *items)


def windows(x: Array, axes: Sequence[Axis], fill: float = 0) -> Array:
    """A view of padded ``x`` with axes (batch, *stops, *taps, channels)."""
    if any(axis.before or axis.reach > axis.length for axis in axes):
        sizes = [max(axis.reach, axis.before + axis.length) for axis in axes]
        padded = np.empty((len(x), *sizes, x.shape[-1]), x.dtype)
        inside = [slice(None)]
        for axis in axes:
            padded[(*inside, slice(axis.before))] = fill
            padded[(*inside, slice(axis.before + axis.length, None))] = fill
            inside.append(slice(axis.before, axis.before + axis.length))
        padded[tuple(inside)] = x
        x = padded
    steps = list(zip(axes, x.strides[1:-1], strict=True))
    return np.lib.stride_tricks.as_strided(
        x,
        (len(x), *counts(axes), *(axis.taps for axis in axes), x.shape[-1]),
        (
            x.strides[0],
            *(axis.stride * step for axis, step in steps),
            *(axis.dilation * step for axis, step in steps),
            x.strides[-1],
        ),
        writeable=False,
    )
