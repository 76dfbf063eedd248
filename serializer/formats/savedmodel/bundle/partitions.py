"""Partitioned variables: one entry lists boxes of a tensor, and each box has its own entry."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from savedflow.protos import tensor_pb2
from savedflow.serializer import limits
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.snapshot import Tensor

Box: TypeAlias = tuple[slice, ...]

PART_PREFIX = b"\0"
_WHOLE_AXIS = -1


def part_key(key: bytes, part: tensor_pb2.TensorSliceProto) -> bytes:
    """The key of a part's entry, in an encoding that sorts as its fields do."""
    escaped = b"\0\xff".join(piece.replace(b"\xff", b"\xff\0") for piece in key.split(b"\0"))
    rank = len(part.extent)
    fields = [PART_PREFIX, escaped, b"\0\1", bytes([1, rank]) if rank else b"\0"]
    for extent in part.extent:
        length = extent.length if extent.HasField("length") else _WHOLE_AXIS
        fields += [_ordered(extent.start), _ordered(length)]
    return b"".join(fields)


def _ordered(value: int) -> bytes:
    """Two's complement in n bytes, with the first n bits inverted."""
    size = max(value, ~value).bit_length() // 7 + 1
    marker = (2**size - 1) << 7 * size
    return int(value % 256**size ^ marker).to_bytes(size)


def box_of(part: tensor_pb2.TensorSliceProto, shape: tuple[int, ...]) -> Box:
    """Raises ``ValueError`` unless the part lies within ``shape``."""
    if len(part.extent) != len(shape):
        raise ValueError("has a part of another rank")
    box = []
    for extent, size in zip(part.extent, shape, strict=True):
        stop = extent.start + (extent.length if extent.HasField("length") else size)
        if not 0 <= extent.start <= stop <= size:
            raise ValueError("has a part that lies outside it")
        box.append(slice(extent.start, stop))
    return tuple(box)


def check_tiling(boxes: Sequence[Box], shape: tuple[int, ...], where: object) -> None:
    """Raises ``ValueError`` unless every element is in exactly one box."""
    cuts = []
    for axis, size in enumerate(shape):
        edges = {0, size, *(box[axis].start for box in boxes), *(box[axis].stop for box in boxes)}
        cuts.append({edge: number for number, edge in enumerate(sorted(edges))})
    grid = [len(edges) - 1 for edges in cuts]
    limits.check_limit(math.prod(grid), limits.MAX_PARTITION_CELLS, where, "partition cells")
    covered = np.zeros(grid, bool)
    for box in boxes:
        cells = tuple(slice(at[s.start], at[s.stop]) for at, s in zip(cuts, box, strict=True))
        if covered[cells].any():
            raise ValueError("has parts that overlap")
        covered[cells] = True
    if not covered.all():
        raise ValueError("has parts that do not cover it")


class PartitionedTensor(Tensor):
    """The whole variable. Its ``parts`` verify what they return."""

    def __init__(
        self, dtype: DType, shape: tuple[int, ...], parts: Sequence[tuple[Box, Tensor]], origin: str
    ) -> None:
        self.dtype, self.shape, self.origin, self._parts = dtype, shape, origin, parts
        self.stored_bytes = sum(part.nbytes for _, part in parts)

    def read_into(self, start: int, stop: int, out: Array) -> None:
        for box, part in self._parts:
            rows = box[0] if box else slice(0, 1)
            first, last = max(start, rows.start), min(stop, rows.stop)
            if first >= last:
                continue
            target = out[(slice(first - start, last - start), *box[1:])]
            if target.flags.c_contiguous:
                part.read_into(first - rows.start, last - rows.start, target)
            else:
                target[...] = part.read(first - rows.start, last - rows.start)

    def row(self, number: int) -> Tensor:
        parts = [
            (box[1:], part.row(number - box[0].start))
            for box, part in self._parts
            if box[0].start <= number < box[0].stop
        ]
        return PartitionedTensor(self.dtype, self.shape[1:], parts, self.origin)
