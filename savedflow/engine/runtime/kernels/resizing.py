"""Resizing images. Positions are computed in float32, so they round as TensorFlow's do."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from savedflow.engine.runtime.kernels.operands import require_rank, require_shape, vector
from savedflow.engine.runtime.kernels.precision import round_half_away
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array

_BICUBIC_STEPS = 1024  # TensorFlow looks bicubic weights up in a table of this resolution

_Taps = tuple[Array, Array]  # for each output position, the input positions and their weights


def output_size(images: Array, size: Array) -> list[int]:
    require_rank(images, 4, "images")
    require_shape(size, (2,), "size")
    if size.min() <= 0 or 0 in images.shape[1:]:
        raise ValueError(f"images of shape {list(images.shape)} cannot get size {size.tolist()}")
    return vector(size, "size")


def lerp(low: Array, high: Array, fraction: Array) -> Array:
    result: Array = np.subtract(high, low, dtype=np.float32)
    result *= fraction
    result += low
    return result


@dataclass(frozen=True)
class _Grid:
    """Where the ``count`` output pixels of one axis lie among its ``length`` input pixels."""

    length: int
    count: int
    align_corners: bool
    half_pixel_centers: bool

    @property
    def scale(self) -> np.float32:
        ends = int(self.align_corners and self.count > 1)
        return np.float32(self.length - ends) / np.float32(self.count - ends)

    def positions(self) -> Array:
        shift = 0.5 * self.half_pixel_centers
        return (np.arange(self.count, dtype=np.float32) + shift) * self.scale - shift

    def clip(self, positions: Array) -> Array:
        return np.clip(positions, 0, self.length - 1).astype(np.intp)


def _grids(images: Array, size: Array, align_corners: bool, centers: bool = False) -> list[_Grid]:
    if align_corners and centers:
        raise ValueError("align_corners and half_pixel_centers exclude each other")
    pairs = zip(images.shape[1:3], output_size(images, size), strict=True)
    return [_Grid(length, count, align_corners, centers) for length, count in pairs]


@kernel("ResizeNearestNeighbor")
def _nearest(images: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool) -> Array:
    rounding = round_half_away if align_corners else np.floor
    for axis, grid in enumerate(_grids(images, size, align_corners, half_pixel_centers), 1):
        centres = (np.arange(grid.count, dtype=np.float32) + 0.5 * half_pixel_centers) * grid.scale
        images = images.take(grid.clip(rounding(centres)), axis)
    return images


@kernel("ResizeBilinear")
def _bilinear(
    images: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    down, across = _grids(images, size, align_corners, half_pixel_centers)
    if (down.count, across.count) == images.shape[1:3]:
        return images.astype(np.float32, copy=False)
    y, x = down.positions(), across.positions()
    needed, rows = np.unique(down.clip(np.stack([np.floor(y), np.ceil(y)])), return_inverse=True)
    if len(needed) < down.length:
        images = images.take(needed, 1)
    left, right = (
        images.take(across.clip(edge(x)), 2).astype(np.float32, copy=False)
        for edge in (np.floor, np.ceil)
    )
    # Repeated for each channel, so that NumPy's inner loop runs over a whole row.
    wide = lerp(left, right, np.repeat((x - np.floor(x))[:, None], images.shape[3], 1))
    above, below = rows.reshape(2, -1)
    return lerp(wide.take(above, 1), wide.take(below, 1), (y - np.floor(y))[:, None, None])


def _resample(images: Array, taps: list[_Taps]) -> Array:
    for axis, (places, weights) in enumerate(taps, 1):
        shape = list(images.shape)
        shape[axis] = len(places)
        total = np.zeros(shape, np.float32)
        for place, weight in zip(places.T, weights.T.astype(np.float32), strict=True):
            factor = weight.reshape(-1, *[1] * (3 - axis))
            total += images.take(place, axis).astype(np.float32, copy=False) * factor
        images = total
    return images


def _normalized(weights: Array) -> Array:
    total = weights.sum(1, keepdims=True)
    usable = abs(total) >= 1000 * np.finfo(np.float32).tiny
    result: Array = np.divide(weights, total, out=np.zeros_like(weights), where=usable)
    return result


def _cubic(x: Array, a: float = -0.5) -> Array:
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, a * (((x - 5) * x + 8) * x - 4)
    weights: Array = np.select([x < 1, x < 2], [near, far])
    return weights


def _bicubic_taps(grid: _Grid) -> _Taps:
    positions, offsets = grid.positions()[:, None], np.arange(-1, 3)
    places = np.floor(positions) + offsets
    distance = abs(np.rint(positions % 1 * _BICUBIC_STEPS) / _BICUBIC_STEPS - offsets)
    inside = grid.clip(places)
    if grid.half_pixel_centers:
        return inside, _normalized(_cubic(distance) * (inside == places))
    return inside, _cubic(distance, -0.75)


@kernel("ResizeBicubic")
def _bicubic(images: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool) -> Array:
    grids = _grids(images, size, align_corners, half_pixel_centers)
    return _resample(images, [_bicubic_taps(grid) for grid in grids])


def _area_taps(grid: _Grid) -> _Taps:
    if not grid.scale:
        raise ValueError("the corners of an axis of one pixel cannot be aligned")
    edges = np.arange(grid.count + 1, dtype=np.float32)[:, None] * grid.scale
    places = np.floor(edges[:-1]) + np.arange(np.ceil(grid.scale) + 1)
    covered = np.minimum(places + 1, edges[1:]) - np.maximum(places, edges[:-1])
    return grid.clip(places), np.maximum(covered, 0) / grid.scale


@kernel("ResizeArea")
def _area(images: Array, size: Array, *, align_corners: bool) -> Array:
    return _resample(images, [_area_taps(grid) for grid in _grids(images, size, align_corners)])


def _lanczos(radius: int, x: Array) -> Array:
    weights: Array = np.sinc(x) * np.sinc(x / radius) * (x <= radius)
    return weights


def _mitchell(x: Array) -> Array:
    near, far = (7 / 6 * x - 2) * x * x + 8 / 9, ((-7 / 18 * x + 2) * x - 10 / 3) * x + 16 / 9
    return np.select([x < 1, x < 2], [near, far])


_FILTERS: dict[bytes, tuple[float, Callable[[Array], Array]]] = {
    **{b"lanczos%d" % n: (n, functools.partial(_lanczos, n)) for n in (1, 3, 5)},
    b"gaussian": (1.5, lambda x: np.exp(-2 * x * x) * (x < 1.5)),
    b"box": (1, lambda x: np.heaviside(0.5 - x, 0.5)),
    b"triangle": (1, lambda x: np.maximum(1 - x, 0)),
    b"keyscubic": (2, _cubic),
    b"mitchellcubic": (2, _mitchell),
}


@kernel("ScaleAndTranslate")
def _scale_and_translate(
    images: Array,
    size: Array,
    scale: Array,
    translation: Array,
    *,
    kernel_type: bytes,
    antialias: bool,
) -> Array:
    if kernel_type.lower() not in _FILTERS or not (scale > 0).all():
        raise ValueError(f"cannot scale by {scale} with a {kernel_type.decode()!r} filter")
    radius, weigh = _FILTERS[kernel_type.lower()]

    def taps(grid: _Grid, step: np.float32, shift: np.float32) -> _Taps:
        stretch = max(step, np.float32(1)) if antialias else np.float32(1)
        centres = (np.arange(grid.count, dtype=np.float32)[:, None] + 0.5) * step - step * shift
        span = min(2 * np.ceil(radius * stretch) + 1, grid.length)
        first = grid.clip(np.ceil(centres - radius * stretch - 0.5))
        places = (first + np.arange(span)).astype(np.float32)
        weights = weigh(abs((places + 0.5 - centres) * (1 / stretch)))
        inside = (places < grid.length) & (centres >= 0) & (centres <= grid.length)
        return grid.clip(places), _normalized(weights * inside)

    return _resample(images, list(map(taps, _grids(images, size, False), 1 / scale, translation)))
