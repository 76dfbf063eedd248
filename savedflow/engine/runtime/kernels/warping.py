"""Sampling images at computed positions: crops of boxes and projective transforms."""

import numpy as np

from savedflow.engine.runtime.kernels.operands import require_indices, require_shape, scalar
from savedflow.engine.runtime.kernels.precision import round_half_away
from savedflow.engine.runtime.kernels.resizing import lerp, output_size
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array


def _span(start: np.float32, stop: np.float32, length: int, count: int) -> tuple[Array, Array]:
    """Which of a crop's pixels fall on the image along one axis, and where those fall."""
    if count > 1:
        last = np.float32(length - 1)
        step = (stop - start) * last / np.float32(count - 1)
        positions = start * last + np.arange(count, dtype=np.float32) * step
    else:
        positions = np.array([0.5 * float(start + stop) * (length - 1)], np.float32)
    inside = np.flatnonzero((positions >= 0) & (positions <= length - 1))
    return inside, positions[inside]


def _bilinear_grid(image: Array, y: Array, x: Array) -> Array:
    left, right = np.floor(x).astype(np.intp), np.ceil(x).astype(np.intp)
    top, bottom = (
        lerp(image[rows, left], image[rows, right], x[:, None] % 1)
        for rows in (np.floor(y).astype(np.intp)[:, None], np.ceil(y).astype(np.intp)[:, None])
    )
    return lerp(top, bottom, y[:, None, None] % 1)


@kernel("CropAndResize")
def _crop_and_resize(
    images: Array,
    boxes: Array,
    owners: Array,
    size: Array,
    *,
    method: bytes,
    extrapolation_value: float,
) -> Array:
    height, width = output_size(images, size)
    if boxes.size or owners.size:
        require_shape(boxes, (len(owners), 4), "boxes")
    require_indices(owners, len(images), "box_ind")
    if not np.isfinite(boxes).all():
        raise ValueError("boxes must be finite")
    crops = np.full((len(owners), height, width, images.shape[3]), extrapolation_value, np.float32)
    for crop, owner, (top, left, bottom, right) in zip(crops, owners, boxes, strict=True):
        rows, y = _span(top, bottom, images.shape[1], height)
        columns, x = _span(left, right, images.shape[2], width)
        if method == b"nearest":
            nearest = np.ix_(*(round_half_away(axis).astype(np.intp) for axis in (y, x)))
            crop[np.ix_(rows, columns)] = images[owner][nearest]
        else:
            crop[np.ix_(rows, columns)] = _bilinear_grid(images[owner], y, x)
    return crops


def _fold(positions: Array, length: int, mode: bytes) -> Array:
    """Bring positions beyond an edge back onto the image, as the fill mode says."""
    if mode == b"CONSTANT":
        return positions
    below, above = positions < 0, positions > length - 1
    if mode == b"REFLECT":
        turned = np.fmod(positions, 2 * length)
        positions = np.where(below | above, turned, positions)
        positions = np.where(below, -positions - 1, positions)
        positions = np.where(below & (turned < -length), turned + 2 * length, positions)
        positions = np.where(above & (turned >= length), 2 * length - turned - 1, positions)
    elif mode == b"WRAP":
        turns = np.trunc(positions / max(length - 1, 1))
        positions = positions - length * np.where(below, turns - 1, turns * above)
    elif mode != b"NEAREST":
        raise ValueError(f"the fill mode {mode.decode()!r} is unknown")
    return np.clip(positions, 0, length - 1)


def _sample(image: Array, y: Array, x: Array, fill: Array, interpolation: bytes) -> Array:
    def read(rows: Array, columns: Array) -> Array:
        inside = (rows >= 0) & (rows < image.shape[0]) & (columns >= 0) & (columns < image.shape[1])
        places = (np.where(inside, axis, 0).astype(np.intp) for axis in (rows, columns))
        return np.where(inside[..., None], image[tuple(places)], fill)

    if interpolation == b"NEAREST":
        return read(round_half_away(y), round_half_away(x))
    if interpolation != b"BILINEAR":
        raise ValueError(f"the interpolation {interpolation.decode()!r} is unknown")

    def blend(position: Array, low: Array, high: Array) -> Array:
        start, position = np.floor(position)[..., None], position[..., None]
        low, high = low.astype(np.float32), high.astype(np.float32)
        result: Array = (start + 1 - position) * low + (position - start) * high
        return result

    top, left = np.floor(y), np.floor(x)
    return blend(y, *(blend(x, read(row, left), read(row, left + 1)) for row in (top, top + 1)))


@kernel("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def _transform(
    images: Array,
    transforms: Array,
    size: Array,
    fill_value: Array | None = None,
    *,
    interpolation: bytes,
    fill_mode: bytes,
) -> Array:
    height, width = output_size(images, size)
    if transforms.shape != (1, 8):
        require_shape(transforms, (len(images), 8), "transforms")
    fill = np.array(0 if fill_value is None else scalar(fill_value, "fill_value"))
    fill = fill.astype(images.dtype)
    row, column = np.indices((height, width), np.float32, sparse=True)
    out = np.empty((len(images), height, width, images.shape[3]), images.dtype)
    for number, t in enumerate(np.broadcast_to(transforms, (len(images), 8))):
        depth = t[6] * column + t[7] * row + 1
        x = _fold((t[0] * column + t[1] * row + t[2]) / depth, images.shape[2], fill_mode)
        y = _fold((t[3] * column + t[4] * row + t[5]) / depth, images.shape[1], fill_mode)
        out[number] = _sample(images[number], y, x, fill, interpolation)
        out[number, depth == 0] = fill
    return out
