"""Ragged tensors, each of which is given as flat values and row splits for each ragged axis."""

from collections.abc import Sequence

from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.builder import Builder, Size
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.rules.indexing import row_numbers, rows_needed, scatter_rows
from savedflow.transforms.translation.rules.segments import row_counts
from savedflow.transforms.translation.rules.sorting import bin_counts
from savedflow.transforms.translation.sizes import (
    END,
    arange,
    calc,
    dims,
    items,
    number,
    product,
    spread,
    unwrapped,
)
from savedflow.transforms.translation.values import UntranslatableError, Value


def _splits(g: Builder, lengths: Value) -> Value:
    return g.op("CumSum", g.op("Concat", [0], lengths, axis=0), 0)


def _lengths(g: Builder, splits: Value) -> Value:
    return g.op("Sub", g.op("Slice", splits, [1], [END]), g.op("Slice", splits, [0], [-1]))


def _uniform_splits(g: Builder, sizes: list[Size]) -> list[Value]:
    """The splits that give a flat list of rows these sizes."""
    return [
        g.op("Mul", arange(g, calc(g, "Add", product(g, sizes[:axis]), 1)), sizes[axis])
        for axis in range(1, len(sizes))
    ]


def _rows_and_columns(g: Builder, splits: Value) -> tuple[Value, Value]:
    """A value's row is one less than the number of splits that are not after it."""
    total = g.op("Gather", splits, -1)
    passed = g.op("CumSum", row_counts(g, splits, calc(g, "Add", total, 1)), 0)
    rows = g.op("Sub", g.op("Slice", passed, [0], [-1]), 1)
    return rows, g.op("Sub", arange(g, total), g.op("Gather", splits, rows))


def _coordinates(g: Builder, nested: Sequence[Value]) -> tuple[Value, list[Size]]:
    """Every value's position along each axis, and each axis's longest length."""
    sizes = [calc(g, "Sub", g.size(nested[0], 0), 1)]
    places = arange(g, sizes[0], 1)
    for splits in map(g.int64, nested):
        rows, columns = _rows_and_columns(g, splits)
        places = g.op(
            "Concat", g.op("Gather", places, rows), g.op("Unsqueeze", columns, [1]), axis=1
        )
        sizes.append(rows_needed(g, columns))
    return places, sizes


@rule("RaggedTensorToSparse")
def _to_sparse(g: Builder, nested: list[Value], values: Value) -> tuple[Value, Value, Value]:
    sizes = dims(g, values)
    places, lengths = _coordinates(g, [*nested, *_uniform_splits(g, sizes)])
    return places, g.reshape(values, [-1]), g.vector([*lengths[: len(nested) + 1], *sizes[1:]])


@rule("RaggedTensorToTensor")
def _to_dense(
    g: Builder,
    shape: Value,
    values: Value,
    default: Value,
    partitions: list[Value],
    *,
    row_partition_types: Sequence[bytes],
) -> Value:
    """Values that do not fit go to a spare last row."""
    nested, count = list[Value](), list[Size]([0])
    for partition, kind in zip(map(g.int64, partitions), row_partition_types, strict=True):
        if kind == b"FIRST_DIM_SIZE":
            count.append(number(g, partition))
        elif kind == b"ROW_SPLITS":
            nested.append(partition)
            count.append(g.op("Gather", partition, -1))
        elif kind == b"VALUE_ROWIDS":
            nested.append(_splits(g, row_counts(g, unwrapped(g, partition), count[-1])))
            count.append(g.size(partition, 0))
        else:
            raise UntranslatableError(f"its rows are given as {kind.decode()}")
    (places, sizes), inner = _coordinates(g, nested), dims(g, values)[1:]
    for axis, wanted in enumerate(items(g, shape)[: len(sizes)] if shape.rank else ()):
        if isinstance(wanted, Value):
            sizes[axis] = g.op("Where", g.op("Less", wanted, 0), sizes[axis], wanted)
        elif wanted >= 0:
            sizes[axis] = wanted
    total = product(g, sizes)
    blank = spread(g, default, [calc(g, "Add", total, 1), *inner])
    rows = scatter_rows(g, blank, row_numbers(g, places, sizes, total), values, "none")
    return g.reshape(g.op("Slice", rows, [0], [-1]), [*sizes, *inner])


@rule("RaggedGather")
def _gather(
    g: Builder, nested: list[Value], values: Value, indices: Value
) -> tuple[list[Value], Value]:
    sizes, picked = dims(g, indices), unwrapped(g, g.reshape(indices, [-1]))
    gathered = _uniform_splits(g, sizes)
    for splits in map(g.int64, nested):
        gathered.append(_splits(g, g.op("Gather", _lengths(g, splits), picked)))
        rows, columns = _rows_and_columns(g, gathered[-1])
        picked = g.op("Add", g.op("Gather", g.op("Gather", splits, picked), rows), columns)
    return gathered if sizes else gathered[1:], g.op("Gather", values, picked)


@rule("RaggedRange")
def _range(g: Builder, starts: Value, limits: Value, deltas: Value) -> tuple[Value, Value]:
    exact = starts.dtype if starts.kind == "f" else DType.float64
    start, limit, delta = (g.cast(x, exact) for x in (starts, limits, deltas))
    lengths = g.op("Ceil", g.op("Div", g.op("Sub", limit, start), delta))
    lengths = g.reshape(g.int64(g.op("Max", lengths, 0)), [-1])
    splits = _splits(g, lengths)
    rows, columns = _rows_and_columns(g, splits)
    first, step = (g.op("Gather", spread(g, x, g.shape(lengths)), rows) for x in (starts, deltas))
    return splits, g.op("Add", first, g.op("Mul", g.cast(columns, step.dtype), step))


@rule("RaggedBincount")
def _bincount(
    g: Builder, splits: Value, values: Value, size: Value, weights: Value, *, binary_output: bool
) -> Value:
    shape = [calc(g, "Sub", g.size(splits, 0), 1), number(g, size)]
    rows, _ = _rows_and_columns(g, splits)
    return bin_counts(g, g.reshape(values, [-1]), rows, shape, weights, binary=binary_output)


@rule("StringNGrams", picky=True)
def _ngrams(
    g: Builder,
    tokens: Value,
    splits: Value,
    *,
    separator: bytes,
    ngram_widths: Sequence[int],
    pad_width: int,
    preserve_short_sequences: bool,
) -> tuple[Value, Value]:
    """A row has a run of n-grams for each width."""
    if pad_width or preserve_short_sequences or not ngram_widths:
        raise UntranslatableError("it pads its rows, or keeps short ones")
    splits, widths = g.int64(splits), g.vector(ngram_widths)
    lengths = g.op("Unsqueeze", _lengths(g, splits), [1])
    counts = g.op("Max", g.op("Sub", lengths, g.op("Sub", widths, 1)), 0)
    starts = _splits(g, g.reshape(counts, [-1]))
    runs, columns = _rows_and_columns(g, starts)
    first = g.op("Add", g.op("Gather", splits, g.op("Div", runs, len(ngram_widths))), columns)
    width = g.op("Gather", widths, g.op("Mod", runs, len(ngram_widths)))
    grams = g.op("Gather", tokens, first)
    for offset in range(1, max(ngram_widths)):
        goes_on = g.op("Less", offset, width)
        token = g.op("Gather", tokens, g.op("Where", goes_on, g.op("Add", first, offset), first))
        longer = g.op("StringConcat", g.op("StringConcat", grams, separator), token)
        grams = g.op("Where", goes_on, longer, grams)
    return grams, g.op("Slice", starts, [0], [END], [0], [len(ngram_widths)])
