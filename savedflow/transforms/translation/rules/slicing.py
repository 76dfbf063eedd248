"""Cutting tensors apart and joining them."""

from collections.abc import Mapping
from typing import Any

from savedflow.serializer.graph.ir import Node
from savedflow.transforms.translation.builder import Builder, Size
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.sizes import (
    END,
    arange,
    axis_of,
    calc,
    dims,
    items,
    product,
    spread,
    with_rank,
)
from savedflow.transforms.translation.values import Value

Span = tuple[Size, Size, Size]  # the start, the end and the step


def sliced(g: Builder, x: Value, spans: Mapping[int, Span]) -> Value:
    """As ONNX slices, by axis. The sizes of the other axes stay known."""
    spans = {axis_of(x, axis): span for axis, span in spans.items() if span != (0, END, 1)}
    if not spans:
        return x
    starts, ends, steps = map(g.vector, zip(*spans.values(), strict=True))
    shape = x.shape and tuple(None if n in spans else size for n, size in enumerate(x.shape))
    return g.op("Slice", x, starts, ends, list(spans), steps, shape=shape)


def _span(
    g: Builder, x: Value, axis: int, start: Size | None, end: Size | None, step: Size
) -> Span:
    """Backwards from before the first item, ONNX would take that item, and Python takes none."""
    if isinstance(step, int) and step > 0:
        return 0 if start is None else start, END if end is None else end, step
    if isinstance(step, int) and start is None and end is None:
        return -1, -END, step
    size = g.size(x, axis)
    if all(isinstance(n, int | None) for n in (start, end, step, size)):
        places = range(size)[start:end:step]  # type: ignore[arg-type,index]
        last = places.stop if places.stop >= 0 else -END
        return (places.start, last, step) if places else (0, 0, 1)
    backwards = g.op("Less", step, 0)
    start = g.op("Where", backwards, -1, 0) if start is None else start
    if end is None:
        end = g.op("Where", backwards, -END, END)
    else:  # onnxruntime reads the largest integer as "to the end", in either direction
        end = g.op("Where", g.op("Less", size, end), size, end)
    is_empty = g.op("And", backwards, g.op("Less", g.op("Add", start, size), 0))
    return start, g.op("Where", is_empty, 0, end), step


@rule("StridedSlice")
def _strided_slice(
    g: Builder, x: Value, begin: Value, end: Value, strides: Value, *, node: Node
) -> Value:
    """What follows an ellipsis counts its axes from the back, so the rank may be unknown."""

    def marked(mask: str, position: int) -> bool:
        bits: Any = node.attrs.get(f"{mask}_mask", 0)
        return bool(bits >> position & 1)

    bounds = list(zip(items(g, begin), items(g, end), items(g, strides), strict=True))
    gap = next((n for n in range(len(bounds)) if marked("ellipsis", n)), len(bounds))
    spans, picks, added = {}, list[tuple[int, Size]](), []
    for positions, first, way in ((range(gap), 0, 1), (range(len(bounds) - 1, gap, -1), -1, -1)):
        axis = place = first  # in the input, and in the result
        for n in positions:
            start, stop, step = bounds[n]
            if marked("new_axis", n):
                added.append(place)
                place += way
            elif marked("shrink_axis", n):
                picks.insert(0, (axis, start))
                axis += way
            else:
                ends = None if marked("begin", n) else start, None if marked("end", n) else stop
                spans[axis] = _span(g, x, axis, *ends, step)
                axis, place = axis + way, place + way
    x = sliced(g, x, spans)
    for axis, index in picks:
        x = g.op("Gather", x, index, axis=axis)
    return g.op("Unsqueeze", x, added) if added else x


@rule("TensorStridedSliceUpdate")
def _strided_slice_update(
    g: Builder, x: Value, begin: Value, end: Value, strides: Value, value: Value, *, node: Node
) -> Value:
    """The same slice of the items' numbers tells which of them to replace."""
    numbers = g.reshape(arange(g, product(g, dims(g, x))), g.shape(x))
    places = _strided_slice(g, numbers, begin, end, strides, node=node)
    flat = (g.reshape(v, [-1]) for v in (x, places, spread(g, value, g.shape(places))))
    return g.reshape(g.op("ScatterElements", *flat), g.shape(x))


@rule("Slice")
def _slice(g: Builder, x: Value, begin: Value, size: Value) -> Value:
    spans, lengths = dict[int, Span](), items(g, size)
    x = with_rank(g, x, len(lengths))
    for axis, (start, length) in enumerate(zip(items(g, begin), lengths, strict=True)):
        end = END if length in (-1, x.dims[axis]) else calc(g, "Add", start, length)
        if isinstance(length, Value):
            end = g.op("Where", g.op("Less", length, 0), END, end)
        spans[axis] = start, end, 1
    y = sliced(g, x, spans)
    if y is not x:
        pairs = zip(y.dims, lengths, strict=True)
        y.shape = tuple(n if isinstance(n, int) and n >= 0 else old for old, n in pairs)
    return y


@rule("ConcatV2")
def _concat_v2(g: Builder, values: list[Value], axis: Value) -> Value:
    ranked = next((x for x in values if x.shape is not None), None)
    values = [with_rank(g, x, ranked.rank) if ranked else x for x in values]
    return g.op("Concat", *values, axis=axis_of(values[0], axis))


@rule("Concat")
def _concat(g: Builder, axis: Value, values: list[Value]) -> Value:
    return _concat_v2(g, values, axis)


@rule("ParallelConcat")
def _parallel_concat(g: Builder, values: list[Value]) -> Value:
    return _concat_v2(g, values, g.constant(0))


@rule("Pack")
def _pack(g: Builder, values: list[Value], *, axis: int) -> Value:
    return _concat_v2(g, [g.op("Unsqueeze", x, [axis]) for x in values], g.constant(axis))


@rule("Unpack")
def _unpack(g: Builder, x: Value, *, num: int, axis: int) -> list[Value]:
    return [g.op("Gather", x, position, axis=axis) for position in range(num)]


def _pieces(g: Builder, x: Value, axis: int, lengths: list[Size]) -> list[Value]:
    pieces = g.ops("Split", len(lengths), x, g.vector(lengths), axis=axis)
    for piece, length in zip(pieces, lengths, strict=True):
        size = length if isinstance(length, int) else None
        piece.shape = x.shape and (*x.shape[:axis], size, *x.shape[axis + 1 :])
    return pieces


@rule("Split")
def _split(g: Builder, axis: Value, x: Value, *, num_split: int) -> list[Value]:
    along = axis_of(x, axis)
    return _pieces(g, x, along, [calc(g, "Div", g.size(x, along), num_split)] * num_split)


@rule("SplitV")
def _split_v(g: Builder, x: Value, size_splits: Value, axis: Value) -> list[Value]:
    along, lengths = axis_of(x, axis), items(g, size_splits)
    rest = calc(g, "Sub", g.size(x, along), 1)  # what the length of -1 stands for
    for length in lengths:
        rest = calc(g, "Sub", rest, length)
    lengths = [
        g.op("Where", g.op("Less", n, 0), rest, n) if isinstance(n, Value) else rest if n < 0 else n
        for n in lengths
    ]
    return _pieces(g, x, along, lengths)
