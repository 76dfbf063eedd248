"""Reductions over the rows that share a segment id."""

from collections.abc import Callable
from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.precision import finite_range
from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.builder import Builder, Size
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.rules.indexing import flat_rows, rows_needed, scatter_rows
from savedflow.transforms.translation.rules.slicing import sliced
from savedflow.transforms.translation.sizes import END, calc, dims, number, unwrapped
from savedflow.transforms.translation.values import Value


def _neutral(reduction: str, dtype: DType) -> Any:
    if reduction in ("add", "mul"):
        return int(reduction == "mul")
    return finite_range(dtype.numpy)[reduction == "min"]


def _reduced(g: Builder, data: Value, ids: Value, count: Size, reduction: str, start: Any) -> Value:
    blank = g.full([count, *dims(g, data)[1:]], start, data.dtype)
    return scatter_rows(g, blank, ids, data, reduction)


def row_counts(g: Builder, ids: Value, count: Size, trailing: int = 0) -> Value:
    """How many of ``ids`` name each segment, followed by ``trailing`` axes of size 1."""
    counts = _reduced(g, g.full(g.shape(ids), 1, DType.int64), ids, count, "add", 0)
    return g.reshape(counts, [count, *[1] * trailing]) if trailing else counts


def _segments(g: Builder, ids: Value, count: Value | None) -> tuple[Value, Size]:
    return unwrapped(g, ids), number(g, count) if count else rows_needed(g, g.int64(ids))


def _register(name: str, reduction: str) -> None:
    @rule(f"Segment{name}", f"Segment{name}V2")
    def in_order(g: Builder, data: Value, ids: Value, num_segments: Value | None = None) -> Value:
        (ids, count), neutral = _segments(g, ids, num_segments), _neutral(reduction, data.dtype)
        if reduction in ("add", "mul"):
            return _reduced(g, data, ids, count, reduction, neutral)
        start = np.sign(float(neutral)) * np.inf if data.kind == "f" else neutral
        is_empty = g.op("Equal", row_counts(g, ids, count, data.rank - 1), 0)
        found = _reduced(g, data, ids, count, reduction, start)
        return g.op(
            "Where", is_empty, g.constant(neutral if num_segments else 0, data.dtype), found
        )

    @rule(f"UnsortedSegment{name}")
    def unsorted(g: Builder, data: Value, ids: Value, num_segments: Value) -> Value:
        """Rows with a negative id go to a spare first segment."""
        (data, ids), count = flat_rows(g, data, ids), calc(g, "Add", number(g, num_segments), 1)
        ids = g.op("Where", g.op("Less", ids, 0), 0, g.op("Add", ids, 1))
        found = _reduced(g, data, ids, count, reduction, _neutral(reduction, data.dtype))
        return sliced(g, found, {0: (1, END, 1)})


_register("Sum", "add")
_register("Prod", "mul")
_register("Max", "max")
_register("Min", "min")


def _average(g: Builder, data: Value, ids: Value, count: Size, *, root: bool) -> Value:
    totals = _reduced(g, g.widen(data), ids, count, "add", 0)
    divisor = g.cast(g.op("Max", row_counts(g, ids, count, data.rank - 1), 1), totals.dtype)
    return g.op("Div", totals, g.op("Sqrt", divisor) if root else divisor)


@rule("SegmentMean")
def _mean(g: Builder, data: Value, ids: Value) -> Value:
    return _average(g, data, *_segments(g, ids, None), root=False)


def _sparse(name: str) -> Callable[..., Value]:
    def reduce(
        g: Builder, data: Value, indices: Value, ids: Value, num_segments: Value | None = None
    ) -> Value:
        rows, segments = (
            g.op("Gather", data, unwrapped(g, indices)),
            _segments(g, ids, num_segments),
        )
        if name == "Sum":
            return _reduced(g, rows, *segments, "add", 0)
        return _average(g, rows, *segments, root=name == "SqrtN")

    return reduce


for _name in ("Sum", "Mean", "SqrtN"):
    rule(f"SparseSegment{_name}", f"SparseSegment{_name}WithNumSegments")(_sparse(_name))
