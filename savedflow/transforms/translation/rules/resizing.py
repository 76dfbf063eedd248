"""Resizing and cropping images. Positions are float32, so they round as TensorFlow's do."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.builder import Builder, Size
from savedflow.transforms.translation.layouts import channels_first, channels_last
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.sizes import (
    arange,
    calc,
    dims,
    items,
    known,
    product,
    unwrapped,
    with_rank,
)
from savedflow.transforms.translation.values import UntranslatableError, Value

_BICUBIC_STEPS = 1024  # TensorFlow looks bicubic weights up in a table of this resolution

_Taps = tuple[Value, Value]  # for each output position, the input positions and their weights


def _float(g: Builder, x: Size) -> Value:
    return g.cast(x, DType.float32) if isinstance(x, Value) else g.constant(x, DType.float32)


def _round_half_up(g: Builder, x: Value) -> Value:
    whole = g.op("Floor", x)
    return g.op("Add", whole, _float(g, g.op("GreaterOrEqual", g.op("Sub", x, whole), 0.5)))


@dataclass(frozen=True)
class _PixelGrid:
    """Where the ``count`` output pixels of one axis lie among its ``length`` input pixels."""

    g: Builder
    length: Size
    count: Size
    align_corners: bool = False

    @property
    def scale(self) -> Value:
        g = self.g
        ends = calc(g, "Min", calc(g, "Sub", self.count, 1), 1) if self.align_corners else 0
        return g.op("Div", *(_float(g, calc(g, "Sub", n, ends)) for n in (self.length, self.count)))

    def steps(self, shift: float, trailing: int = 1) -> Value:
        return self.g.op("Add", _float(self.g, arange(self.g, self.count, trailing)), shift)

    def clip(self, positions: Value) -> Value:
        g = self.g
        return g.int64(g.op("Clip", positions, 0, _float(g, calc(g, "Sub", self.length, 1))))


def _grids(g: Builder, images: Value, size: Value, align_corners: bool = False) -> list[_PixelGrid]:
    counts = items(g, size if size.shape == (2,) else g.reshape(size, [2]))
    return [_PixelGrid(g, g.size(images, 1 + n), counts[n], align_corners) for n in (0, 1)]


def _resize(g: Builder, images: Value, grids: list[_PixelGrid], **attrs: str) -> Value:
    x, counts = channels_first(g, with_rank(g, images, 4), 4), [grid.count for grid in grids]
    sizes = [*dims(g, x)[:2], *counts]
    y = g.op("Resize", x, None, None, g.vector(sizes), shape=known(sizes), **attrs)
    return channels_last(g, y)


def _only_repeats(grid: _PixelGrid, shift: float) -> bool:
    """Whether each pixel is repeated equally often, even after rounding."""
    length, count = grid.length, grid.count
    if grid.align_corners or isinstance(length, Value) or isinstance(count, Value):
        return False
    places = (np.arange(count, dtype=np.float32) + np.float32(shift)) * np.float32(length / count)
    return np.array_equal(np.floor(places), np.arange(length).repeat(count // length))


@rule("ResizeNearestNeighbor")
def _nearest(
    g: Builder, images: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    """ONNX's own op rounds positions otherwise, so it serves only to repeat pixels."""
    grids, shift = _grids(g, images, size, align_corners), 0.5 * half_pixel_centers
    if images.dtype is DType.float32 and all(_only_repeats(grid, shift) for grid in grids):
        return _resize(g, images, grids, mode="nearest")
    for axis, grid in enumerate(grids, 1):
        centres = g.op("Mul", grid.steps(shift, 0), grid.scale)
        places = _round_half_up(g, centres) if align_corners else g.op("Floor", centres)
        images = g.op("Gather", with_rank(g, images, 4), grid.clip(places), axis=axis)
    return images


@rule("ResizeBilinear")
def _bilinear(
    g: Builder, images: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    way = "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
    grids = _grids(g, images, size)
    return _resize(g, _float(g, images), grids, mode="linear", coordinate_transformation_mode=way)


def _resample(g: Builder, images: Value, taps: list[_Taps]) -> Value:
    x = channels_first(g, with_rank(g, _float(g, images), 4), 4)
    for axis, (places, weights) in enumerate(taps, 2):
        factors = g.op("Unsqueeze", weights, [2]) if axis == 2 else weights
        terms = g.op("Mul", g.op("Gather", x, places, axis=axis), factors)
        x = g.op("ReduceSum", terms, [axis + 1], keepdims=0)
    return channels_last(g, x)


def _normalized(g: Builder, weights: Value) -> Value:
    total = g.op("ReduceSum", weights, [1])
    usable = g.op("GreaterOrEqual", g.op("Abs", total), 1000 * float(np.finfo(np.float32).tiny))
    return g.op("Where", usable, g.op("Div", weights, total), 0)


def _pieces(polynomials: Sequence[Sequence[float]], g: Builder, x: Value) -> Value:
    """One polynomial from 0 to 1, the next from 1 to 2, and then 0. The highest power is first."""
    result: Any = 0
    for end, (value, *factors) in reversed(list(enumerate(polynomials, 1))):
        total: Any = value
        for factor in factors:
            total = g.op("Add", g.op("Mul", total, x), factor)
        result = g.op("Where", g.op("Less", x, end), total, result)
    return result  # type: ignore[no-any-return]


def _cubic(a: float) -> Callable[[Builder, Value], Value]:
    return functools.partial(_pieces, [(a + 2, -a - 3, 0, 1), (a, -5 * a, 8 * a, -4 * a)])


@rule("ResizeBicubic")
def _bicubic(
    g: Builder, images: Value, size: Value, *, align_corners: bool, half_pixel_centers: bool
) -> Value:
    def taps(grid: _PixelGrid) -> _Taps:
        shift, offsets = 0.5 * half_pixel_centers, [-1, 0, 1, 2]
        positions = g.op("Sub", g.op("Mul", grid.steps(shift), grid.scale), shift)
        whole = g.op("Floor", positions)
        entry = g.op("Round", g.op("Mul", g.op("Sub", positions, whole), _BICUBIC_STEPS))
        distance = g.op("Abs", g.op("Sub", g.op("Div", entry, _BICUBIC_STEPS), offsets))
        places = g.op("Add", whole, offsets)
        inside = grid.clip(places)
        if not half_pixel_centers:
            return inside, _cubic(-0.75)(g, distance)
        is_inside = g.op("Equal", inside, g.int64(places))
        return inside, _normalized(g, g.op("Where", is_inside, _cubic(-0.5)(g, distance), 0))

    return _resample(g, images, list(map(taps, _grids(g, images, size, align_corners))))


def _run_from(g: Builder, first: Value, count: Value) -> Value:
    return g.op("Add", first, _float(g, arange(g, g.int64(count))))


@rule("ResizeArea")
def _area(g: Builder, images: Value, size: Value, *, align_corners: bool) -> Value:
    def taps(grid: _PixelGrid) -> _Taps:
        scale = grid.scale
        start, end = (g.op("Mul", grid.steps(shift), scale) for shift in (0, 1))
        places = _run_from(g, g.op("Floor", start), g.op("Add", g.op("Ceil", scale), 1))
        covered = g.op("Sub", g.op("Min", g.op("Add", places, 1), end), g.op("Max", places, start))
        return grid.clip(places), g.op("Div", g.op("Max", covered, 0), scale)

    return _resample(g, images, list(map(taps, _grids(g, images, size, align_corners))))


def _lanczos(radius: int, g: Builder, x: Value) -> Value:
    angles = [g.op("Mul", x, math.pi / n) for n in (1, radius)]
    wave = g.op("Mul", *(g.op("Div", g.op("Sin", angle), angle) for angle in angles))
    return g.op(
        "Where", g.op("Greater", x, radius), 0, g.op("Where", g.op("Less", x, 1e-3), 1, wave)
    )


def _gaussian(g: Builder, x: Value) -> Value:
    return g.op("Where", g.op("Less", x, 1.5), g.op("Exp", g.op("Mul", g.op("Mul", x, x), -2)), 0)


def _box(g: Builder, x: Value) -> Value:
    return g.op("Mul", g.op("Add", g.op("Sign", g.op("Sub", 0.5, x)), 1), 0.5)


_MITCHELL = (7 / 6, -2, 0, 8 / 9), (-7 / 18, 2, -10 / 3, 16 / 9)
_FILTERS: dict[bytes, tuple[float, Callable[[Builder, Value], Value]]] = {
    **{b"lanczos%d" % n: (n, functools.partial(_lanczos, n)) for n in (1, 3, 5)},
    b"gaussian": (1.5, _gaussian),
    b"box": (1, _box),
    b"triangle": (1, functools.partial(_pieces, [(-1, 1)])),
    b"keyscubic": (2, _cubic(-0.5)),
    b"mitchellcubic": (2, functools.partial(_pieces, _MITCHELL)),
}


@rule("ScaleAndTranslate")
def _scale_and_translate(
    g: Builder,
    images: Value,
    size: Value,
    scale: Value,
    translation: Value,
    *,
    kernel_type: bytes,
    antialias: bool,
) -> Value:
    if kernel_type.lower() not in _FILTERS:
        raise UntranslatableError(f"its filter {kernel_type.decode()!r} is unknown")
    radius, weigh = _FILTERS[kernel_type.lower()]

    def taps(axis: int, grid: _PixelGrid) -> _Taps:
        step, length = g.op("Reciprocal", g.op("Gather", scale, axis)), _float(g, grid.length)
        stretch = g.op("Max", step, 1) if antialias else _float(g, 1)
        moved, reach = (
            g.op("Mul", step, g.op("Gather", translation, axis)),
            g.op("Mul", stretch, radius),
        )
        centres = g.op("Sub", g.op("Mul", grid.steps(0.5), step), moved)
        first = grid.clip(g.op("Ceil", g.op("Sub", g.op("Sub", centres, reach), 0.5)))
        span = g.op("Min", g.op("Add", g.op("Mul", g.op("Ceil", reach), 2), 1), length)
        places = _run_from(g, _float(g, first), span)
        away = g.op(
            "Mul", g.op("Sub", g.op("Add", places, 0.5), centres), g.op("Reciprocal", stretch)
        )
        on_image = g.op("Equal", centres, g.op("Clip", centres, 0, length))
        inside = g.op("And", on_image, g.op("Less", places, length))
        weights = g.op("Where", inside, weigh(g, g.op("Abs", away)), 0)
        return grid.clip(places), _normalized(g, weights)

    return _resample(g, images, list(map(taps, (0, 1), _grids(g, images, size))))


def _crop_positions(grid: _PixelGrid, boxes: Value, axis: int) -> Value:
    """For each box, where its pixels fall on the image along one axis."""
    g = grid.g
    start, stop = (g.op("Gather", boxes, [axis + n], axis=1) for n in (0, 2))
    last, gaps = (_float(g, calc(g, "Sub", n, 1)) for n in (grid.length, grid.count))
    step = g.op("Div", g.op("Mul", g.op("Sub", stop, start), last), gaps)
    positions = g.op("Add", g.op("Mul", start, last), g.op("Mul", grid.steps(0, 0), step))
    middle = g.op("Mul", g.op("Mul", g.op("Add", start, stop), 0.5), last)
    return g.op("Where", g.op("Greater", gaps, 0), positions, middle)


@rule("CropAndResize")
def _crop_and_resize(
    g: Builder,
    images: Value,
    boxes: Value,
    owners: Value,
    size: Value,
    *,
    method: bytes,
    extrapolation_value: float,
) -> Value:
    """Each pixel is a row of the flattened images."""
    sizes, (down, across) = dims(g, with_rank(g, images, 4)), _grids(g, images, size)
    pixels, boxes = g.reshape(images, [product(g, sizes[:3]), sizes[3]]), g.reshape(boxes, [-1, 4])
    y = g.op("Unsqueeze", _crop_positions(down, boxes, 0), [2])
    x = g.op("Unsqueeze", _crop_positions(across, boxes, 1), [1])
    owners = g.op("Gather", arange(g, sizes[0], 2), unwrapped(g, owners))

    def read(rows: Value, columns: Value) -> Value:
        row = g.op("Add", g.op("Mul", owners, down.length), down.clip(rows))
        place = g.op("Add", g.op("Mul", row, across.length), across.clip(columns))
        return _float(g, g.op("Gather", pixels, place))

    def blend(position: Value, at: Callable[[Value], Value]) -> Value:
        whole = g.op("Floor", position)
        low, high = at(whole), at(g.op("Ceil", position))
        fraction = g.op("Unsqueeze", g.op("Sub", position, whole), [3])
        return g.op("Add", low, g.op("Mul", g.op("Sub", high, low), fraction))

    if method == b"nearest":
        crops = read(_round_half_up(g, y), _round_half_up(g, x))
    else:
        crops = blend(y, lambda rows: blend(x, functools.partial(read, rows)))
    fits = [
        g.op("Equal", at, g.op("Clip", at, 0, _float(g, calc(g, "Sub", grid.length, 1))))
        for at, grid in ((y, down), (x, across))
    ]
    inside, shape = g.op("Unsqueeze", g.op("And", *fits), [3]), [down.count, across.count, sizes[3]]
    return g.op("Where", inside, crops, extrapolation_value, shape=(None, *known(shape)))
