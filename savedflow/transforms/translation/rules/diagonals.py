"""Diagonals and bands of matrices."""

import numpy as np

from savedflow.transforms.translation.builder import Builder, Size
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.sizes import arange, calc, dims, product, spread, zero
from savedflow.transforms.translation.values import Value

_LEFT = b"LEFT_LEFT"  # how the ops that have no align attribute pack short diagonals


def _diagonal_numbers(g: Builder, rows: Size, columns: Size) -> Value:
    """The diagonal that each item of a matrix lies on. Those above the main one are positive."""
    return g.op("Sub", arange(g, columns), arange(g, rows, 1))


@rule("MatrixBandPart")
def _band_part(g: Builder, x: Value, lower: Value, upper: Value) -> Value:
    above = _diagonal_numbers(g, g.size(x, -2), g.size(x, -1))
    sides = [
        g.op("Or", g.op("Less", limit, 0), g.op("LessOrEqual", distance, limit))
        for distance, limit in ((g.op("Neg", above), g.int64(lower)), (above, g.int64(upper)))
    ]
    return g.op("Where", g.op("And", *sides), x, zero(g, x.dtype), shape=x.shape)


@rule("Diag")
def _diag(g: Builder, diagonal: Value) -> Value:
    sizes = dims(g, diagonal)
    return g.reshape(_matrix_diag(g, g.reshape(diagonal, [product(g, sizes)])), sizes * 2)


@rule("DiagPart")
def _diag_part(g: Builder, x: Value) -> Value:
    half = dims(g, x)[: x.rank // 2]
    return g.reshape(_matrix_diag_part(g, g.reshape(x, [product(g, half)] * 2)), half)


def _band(k: Value | None) -> tuple[int, int]:
    ends = np.ravel(k.fixed("choice of diagonals") if k else 0).tolist()
    return ends[0], ends[-1]


class _BandPacking:
    """How a band of a matrix is stored as rows of one length, the highest diagonal first."""

    def __init__(self, g: Builder, matrix: Value, k: Value | None, align: bytes) -> None:
        self.g, (self.low, self.high) = g, _band(k)
        *self.batch, self.rows, self.columns = dims(g, matrix)
        self._right = [side == b"RIGHT" for side in align.split(b"_")]
        down = calc(g, "Add", self.rows, min(self.high, 0))
        self.longest = calc(g, "Min", down, calc(g, "Sub", self.columns, max(self.low, 0)))

    def extent(self, d: Value) -> tuple[Value, Value]:
        """Where each of these diagonals starts in its row, and its length."""
        g = self.g
        down = g.op("Add", self.rows, g.op("Min", d, 0))
        length = g.op("Min", down, g.op("Sub", self.columns, g.op("Max", d, 0)))
        is_right = g.op("Where", g.op("Greater", d, 0), *map(int, self._right))
        is_right = g.op("Where", g.op("Equal", d, 0), int(any(self._right)), is_right)
        return g.op("Mul", is_right, g.op("Sub", self.longest, length)), length

    def pick(self, x: Value, places: Value, inside: Value, otherwise: Value) -> Value:
        """The items at these row-major places, which follow the batch axes."""
        g = self.g
        flat = g.reshape(x, [*self.batch, product(g, dims(g, x)[len(self.batch) :])])
        picked = g.op("Gather", flat, g.op("Where", inside, places, 0), axis=-1)
        return g.op("Where", inside, picked, otherwise)


@rule("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def _matrix_diag_part(
    g: Builder,
    x: Value,
    k: Value | None = None,
    padding: Value | None = None,
    *,
    align: bytes = _LEFT,
) -> Value:
    band = _BandPacking(g, x, k, align)
    numbers = np.arange(band.high, band.low - 1, -1)[:, None]
    d = g.constant(band.low if band.low == band.high else numbers)
    start, length = band.extent(d)
    step = g.op("Sub", arange(g, band.longest), start)
    row, column = g.op("Sub", step, g.op("Min", d, 0)), g.op("Add", step, g.op("Max", d, 0))
    places = g.op("Add", g.op("Mul", row, band.columns), column)
    inside = g.op("And", g.op("GreaterOrEqual", step, 0), g.op("Less", step, length))
    return band.pick(x, places, inside, padding or zero(g, x.dtype))


@rule("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def _matrix_set_diag(
    g: Builder, x: Value, diagonal: Value, k: Value | None = None, *, align: bytes = _LEFT
) -> Value:
    band = _BandPacking(g, x, k, align)
    d = _diagonal_numbers(g, band.rows, band.columns)
    step = g.op("Min", arange(g, band.columns), arange(g, band.rows, 1))
    row_start = g.op("Mul", g.op("Sub", band.high, d), band.longest)
    places = g.op("Add", row_start, g.op("Add", band.extent(d)[0], step))
    inside = g.op("And", g.op("GreaterOrEqual", d, band.low), g.op("LessOrEqual", d, band.high))
    return band.pick(diagonal, places, inside, x)


@rule("MatrixDiag", "MatrixDiagV2", "MatrixDiagV3")
def _matrix_diag(
    g: Builder,
    diagonal: Value,
    k: Value | None = None,
    rows: Value | None = None,
    columns: Value | None = None,
    padding: Value | None = None,
    *,
    align: bytes = _LEFT,
) -> Value:
    (low, high), (*batch, longest) = _band(k), dims(g, diagonal)
    given = [size.fixed("number of rows or columns") if size else -1 for size in (rows, columns)]
    extra = [-min(high, 0), max(low, 0)]
    extra = [max(extra)] * 2 if given == [-1, -1] else extra
    matrix = [
        calc(g, "Add", longest, e) if n == -1 else n for n, e in zip(given, extra, strict=True)
    ]
    batch = batch if low == high else batch[:-1]
    blank = spread(g, padding or zero(g, diagonal.dtype), [*batch, *matrix])
    return _matrix_set_diag(g, blank, diagonal, k, align=align)
