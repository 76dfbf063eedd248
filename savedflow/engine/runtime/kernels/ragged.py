"""Ragged tensors, each of which is given as flat values and row splits for each ragged axis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from savedflow.engine.runtime.kernels.operands import count, require_indices, require_min_rank
from savedflow.engine.runtime.kernels.rows import (
    check_splits,
    coordinates,
    splits_from_lengths,
    splits_from_rows,
)
from savedflow.engine.runtime.kernels.sorting import bin_counts
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType


def _check_nested(nested: Sequence[Array], values: Array) -> None:
    require_min_rank(values, 1, "values")
    total = len(values)
    for splits in reversed(nested):
        check_splits(splits, total)
        total = len(splits) - 1


def _uniform_splits(shape: Sequence[int], dtype: np.dtype[np.integer]) -> list[Array]:
    """The splits that give a flat list of rows the shape ``shape``."""
    rows = np.cumprod(shape)
    return [np.arange(n + 1, dtype=dtype) * size for n, size in zip(rows, shape[1:], strict=False)]


def _coordinates(nested: Sequence[Array]) -> tuple[list[Array], list[int]]:
    """For each axis, every value's position along it, and the longest length."""
    places, lengths = [np.arange(len(nested[0]) - 1)], [len(nested[0]) - 1]
    for splits in nested:
        rows, columns = coordinates(splits)
        places = [*(place[rows] for place in places), columns]
        lengths.append(int(np.diff(splits).max(initial=0)))
    return places, lengths


@kernel("RaggedTensorToSparse")
def _to_sparse(nested: list[Array], values: Array) -> tuple[Array, Array, Array]:
    _check_nested(nested, values)
    places, lengths = _coordinates([*nested, *_uniform_splits(values.shape, np.dtype(np.int64))])
    lengths[len(nested) + 1 :] = values.shape[1:]
    return np.stack(places, 1), values.ravel(), np.array(lengths, np.int64)


def _as_splits(partitions: Sequence[Array], kinds: Sequence[bytes]) -> list[Array]:
    nested, rows = [], 0
    for partition, kind in zip(partitions, kinds, strict=True):
        if kind == b"FIRST_DIM_SIZE":
            rows = count(partition, "the number of rows")
        elif kind == b"ROW_SPLITS":
            nested.append(partition)
            rows = int(partition[-1])
        elif kind == b"VALUE_ROWIDS" and (partition[1:] >= partition[:-1]).all():
            nested.append(splits_from_rows(partition, rows))
            rows = len(partition)
        else:
            raise ValueError(f"{partition} is not a valid row partition of kind {kind.decode()}")
    return nested


@kernel("RaggedTensorToTensor")
def _to_dense(
    shape: Array,
    values: Array,
    default: Array,
    partitions: list[Array],
    *,
    row_partition_types: Sequence[bytes],
) -> Array:
    nested = _as_splits(partitions, row_partition_types)
    _check_nested(nested, values)
    places, lengths = _coordinates(nested)
    natural = [*lengths, *values.shape[1:]]
    wanted = shape.tolist() if shape.ndim else natural
    dims = [own if size < 0 else size for size, own in zip(wanted, natural, strict=False)]
    if len(wanted) != len(natural) or dims[len(lengths) :] != natural[len(lengths) :]:
        raise ValueError(f"a ragged tensor within {natural} cannot be padded to shape {wanted}")
    dense = np.full(dims, np.broadcast_to(default, values.shape[1:]), values.dtype)
    kept = np.all([place < size for place, size in zip(places, dims, strict=False)], 0)
    dense[tuple(place[kept] for place in places)] = values[kept]
    return dense


@kernel("RaggedGather")
def _gather(nested: list[Array], values: Array, indices: Array) -> tuple[list[Array], Array]:
    _check_nested(nested, values)
    require_indices(indices, len(nested[0]) - 1)
    gathered, picked = _uniform_splits(indices.shape, nested[0].dtype), indices.ravel()
    for splits in nested:
        gathered.append(splits_from_lengths(splits[picked + 1] - splits[picked], splits.dtype))
        rows, columns = coordinates(gathered[-1])
        picked = splits[picked][rows] + columns
    return gathered if indices.ndim else gathered[1:], values[picked]


@kernel("RaggedRange")
def _range(*bounds: Array, Tsplits: DType) -> tuple[Array, Array]:
    if len({bound.shape for bound in bounds} - {()}) > 1 or max(b.ndim for b in bounds) > 1:
        raise ValueError("starts, limits and deltas must be scalars or vectors of one length")
    starts, limits, deltas = np.broadcast_arrays(*map(np.atleast_1d, bounds))
    if not deltas.all():
        raise ValueError("deltas must not be zero")
    if starts.dtype.kind == "i":
        lengths = -((starts.astype(np.int64) - limits) // deltas)
    else:
        lengths = np.ceil((limits - starts) / deltas)
    splits = splits_from_lengths(np.maximum(lengths, 0), Tsplits.numpy)
    rows, columns = coordinates(splits)
    return splits, starts[rows] + columns.astype(starts.dtype) * deltas[rows]


@kernel("RaggedBincount")
def _bincount(
    splits: Array, values: Array, size: Array, weights: Array, *, binary_output: bool
) -> Array:
    check_splits(splits, values.size)
    shape = (len(splits) - 1, count(size, "size"))
    return bin_counts(values.ravel(), coordinates(splits)[0], shape, weights.ravel(), binary_output)


@dataclass(frozen=True, eq=False)
class RaggedVariant:
    """What one element of a variant tensor holds when it stands for a ragged tensor."""

    nested: Sequence[Array]
    values: Array

    def row(self, number: int) -> "RaggedVariant":
        start, stop, parts = number, number + 1, []
        for splits in self.nested:
            parts.append(splits[start : stop + 1] - splits[start])
            start, stop = splits[start], splits[stop]
        return RaggedVariant(parts[1:], self.values[start:stop])


@kernel("RaggedTensorToVariant")
def _to_variant(nested: list[Array], values: Array, *, batched_input: bool) -> Array:
    if nested:
        _check_nested(nested, values)
    whole = RaggedVariant(nested, values)
    if not batched_input:
        return np.array(whole, object)
    if not nested:
        return np.fromiter((RaggedVariant([], values[i, ...]) for i in range(len(values))), object)
    return np.fromiter(map(whole.row, range(len(nested[0]) - 1)), object)


@kernel("RaggedTensorFromVariant")
def from_variant(
    encoded: Array,
    *,
    input_ragged_rank: int,
    output_ragged_rank: int,
    Tvalues: DType,
    Tsplits: DType,
) -> tuple[list[Array], Array]:
    parts, index = encoded.ravel().tolist(), Tsplits.numpy
    rank = max(output_ragged_rank - encoded.ndim, 0) if input_ragged_rank < 0 else input_ragged_rank
    if output_ragged_rank not in (0, rank + encoded.ndim) or not all(
        isinstance(part, RaggedVariant)
        and (len(part.nested), part.values.dtype) == (rank, Tvalues.numpy)
        for part in parts
    ):
        raise ValueError(f"the input does not hold {Tvalues} tensors of ragged rank {rank}")
    if not encoded.ndim:
        return list(parts[0].nested), parts[0].values
    pieces = [part.values for part in parts]
    if not output_ragged_rank:
        return [], np.stack(pieces) if parts else np.empty(0, Tvalues.numpy)
    lengths = [[len(part.nested[0]) - 1 if rank else len(part.values) for part in parts]]
    for axis in range(rank):
        lengths.append([n for part in parts for n in np.diff(part.nested[axis]).tolist()])
    nested = _uniform_splits(encoded.shape, index) + [
        splits_from_lengths(n, index) for n in lengths
    ]
    # The shape of a part without rows may be unknown, and so says nothing about the others.
    pieces = [piece for piece in pieces if len(piece)] or pieces[:1]
    return nested, np.concatenate(pieces) if pieces else np.empty(0, Tvalues.numpy)
