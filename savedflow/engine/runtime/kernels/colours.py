"""Colour spaces, and adjustments of hue, saturation and contrast."""

import numpy as np

from savedflow.engine.runtime.kernels.operands import require_min_rank, scalar
from savedflow.engine.runtime.kernels.precision import widened
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array


def _planes(images: Array) -> Array:
    if images.shape[-1:] != (3,):
        raise ValueError(f"images must have 3 channels, but have shape {list(images.shape)}")
    return np.moveaxis(images, -1, 0)


def _hue(rgb: Array) -> tuple[Array, Array, Array]:
    """Each pixel's hue, its highest channel, and how far its lowest is below that."""
    red, green, blue = planes = _planes(rgb)
    value = planes.max(0)
    spread = value - planes.min(0)
    sixth = 1 / spread * (1 / 6)
    hue = np.select(
        [spread <= 0, red == value, green == value],
        [np.zeros_like(value), sixth * (green - blue), sixth * (blue - red) + 2 / 6],
        sixth * (red - green) + 4 / 6,
    )
    return np.where(hue < 0, hue + 1, hue), value, spread


def _from_hue(hue: Array, value: Array, spread: Array) -> Array:
    sector = hue * 6
    shares = np.stack([abs(sector - 3) - 1, 2 - abs(sector - 2), 2 - abs(sector - 4)], -1)
    result: Array = value[..., None] - spread[..., None] * (1 - np.clip(shares, 0, 1))
    return result


@kernel("RGBToHSV")
@widened
def _to_hsv(rgb: Array) -> Array:
    hue, value, spread = _hue(rgb)
    return np.stack([hue, np.where(value > 0, spread / value, 0), value], -1)


@kernel("HSVToRGB")
@widened
def _to_rgb(hsv: Array) -> Array:
    hue, saturation, value = _planes(hsv)
    return _from_hue(hue, value, saturation * value)


@kernel("AdjustHue")
@widened
def _adjust_hue(rgb: Array, delta: Array) -> Array:
    require_min_rank(rgb, 3, "images")
    hue, value, spread = _hue(rgb)
    return _from_hue((hue + scalar(delta, "delta")) % 1, value, spread)


@kernel("AdjustSaturation")
@widened
def _adjust_saturation(rgb: Array, scale: Array) -> Array:
    require_min_rank(rgb, 3, "images")
    hue, saturation, value = _planes(_to_hsv(rgb))
    return _from_hue(hue, value, np.clip(saturation * scalar(scale, "scale"), 0, 1) * value)


@kernel("AdjustContrastv2")
@widened
def _adjust_contrast(images: Array, factor: Array) -> Array:
    require_min_rank(images, 3, "images")
    if not images.size:
        return images
    mean = images.mean((-3, -2), np.float64, keepdims=True).astype(images.dtype)
    result: Array = (images - mean) * scalar(factor, "contrast_factor") + mean
    return result
