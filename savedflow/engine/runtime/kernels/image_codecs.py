"""Decoding and encoding images. As in TensorFlow, the bytes decide the format, not the op."""

from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.image_files import encoded, format_of, opened
from savedflow.engine.runtime.kernels.jpeg import decode_jpeg
from savedflow.engine.runtime.kernels.operands import scalar
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.graph.ir import Node

_LUMA = np.array([9797, 19234, 3737])  # libpng's weights of red, green and blue, out of 2**15
_SRGB_GAMMA = 0.45455
_PNG_DEPTH, _PNG_COLOUR_TYPE, _BMP_BITS = 24, 25, 28  # offsets in the files' headers


def _unpacked(data: bytes, raw_mode: str) -> Array:
    with opened(data, "PNG") as image:
        image.tile = [tile._replace(args=raw_mode) for tile in image.tile]
        return np.asarray(image)


def _deep_samples(data: bytes, image: Any) -> Array:
    """Pillow keeps eight bits of a colour sample, so each half of sixteen is read in turn."""
    colour_type = data[_PNG_COLOUR_TYPE]
    if colour_type == 0:
        return np.asarray(image, np.uint16)[..., None]
    if colour_type == 4:
        return _unpacked(data, "RGBA").view(">u2").astype(np.uint16)
    samples: Array = np.asarray(image).astype(np.uint16) << 8 | _unpacked(data, f"{image.mode};16L")
    return samples


def _grey(colour: Array, gamma: float | None) -> Array:
    """As libpng does it: in linear light if the file states its gamma."""
    top = np.iinfo(colour.dtype).max
    if gamma and abs(gamma - 1) > 0.05:
        linear = np.rint(top * (colour / top) ** (1 / gamma)).astype(np.int64)
        mixed = np.rint(top * ((linear @ _LUMA + 2**14 >> 15) / top) ** gamma)
        grey = np.where(np.ptp(colour, -1), mixed, colour[..., 0])
    else:
        grey = colour @ _LUMA + (2**14 if top > 255 else 0) >> 15
    return grey.astype(colour.dtype)[..., None]


def _png(data: bytes, channels: int, deep: bool) -> Array:
    with opened(data, "PNG") as image:
        coloured, key = bool(data[_PNG_COLOUR_TYPE] & 2), image.info.get("transparency")
        has_alpha = bool(data[_PNG_COLOUR_TYPE] & 4)
        own = (3 if coloured else 1) + (has_alpha or (image.mode == "P" and key is not None))
        if data[_PNG_DEPTH] == 16:
            samples = _deep_samples(data, image)
            if not has_alpha:
                opaque = (samples != (-1 if key is None else key)).any(-1, keepdims=True)
                samples = np.concatenate([samples, opaque * np.uint16(0xFFFF)], -1)
        else:
            samples = np.asarray(image.convert("RGBA" if coloured else "LA"))
            if not has_alpha and key is None:  # TensorFlow's "opaque" follows the bit depth
                samples = samples.copy()
                samples[..., -1] = 2 ** data[_PNG_DEPTH] - 1
        gamma = _SRGB_GAMMA if "srgb" in image.info else image.info.get("gamma")
    channels, colour, alpha = channels or own, samples[..., :-1], samples[..., -1:]
    if coloured != (channels > 2):
        colour = _grey(colour, gamma) if coloured else np.repeat(colour, 3, -1)
    pixels = colour if channels % 2 else np.concatenate([colour, alpha], -1)
    if deep == (pixels.dtype == np.uint16):
        return pixels
    return pixels * np.uint16(257) if deep else (pixels >> 8).astype(np.uint8)


def _bmp(data: bytes, channels: int) -> Array:
    """TensorFlow copies the stored bytes, with no regard to palettes and bit masks."""
    with opened(data, "BMP") as image:
        width, height, own = image.width, image.height, data[_BMP_BITS] // 8
        _, _, start, (_, stride, direction) = image.tile[0]
    if own not in (1, 3, 4):
        raise ValueError(f"a BMP must have 8, 24 or 32 bits a pixel, not {data[_BMP_BITS]}")
    rows = np.frombuffer(data, np.uint8, height * stride, start).reshape(height, stride)
    pixels = rows[::direction, : width * own].reshape(height, width, own)
    if (channels or own) == 1:
        if own != 1:
            raise ValueError("a BMP in colour cannot be read with 1 channel")
        return pixels
    alpha = pixels[..., 3] if own == 4 else np.full((height, width), 255, np.uint8)
    colour = pixels[..., [0, 0, 0] if own == 1 else [2, 1, 0]]
    return np.dstack([colour, alpha])[..., : channels or own]


def _frames(data: bytes, name: str, channels: int, every: bool) -> Array:
    with opened(data, name) as image:
        own = 4 if name == "WEBP" and (image.mode == "RGBA" or image.is_animated) else 3
        if channels not in (0, own):
            raise ValueError(f"this {name} image has {own} channels, not {channels}")
        frames = []
        for number in range(image.n_frames if every else 1):
            image.dispose = None  # TensorFlow draws each frame of a GIF over the one before
            image.seek(number)
            frame = np.asarray(image.convert("RGBA"))
            frames.append(frame * (frame[..., 3:] > 0) if name == "GIF" else frame)
    return np.stack(frames)[..., :own]


@kernel("DecodeImage", "DecodeJpeg", "DecodePng", "DecodeGif", "DecodeBmp", "DecodeWebP")
def _decode(
    contents: Array,
    *,
    node: Node,
    channels: int = 3,
    dtype: DType = DType.uint8,
    expand_animations: bool = False,
) -> Array:
    data = scalar(contents, "contents")
    name, animated = format_of(data), node.op in ("DecodeGif", "DecodeWebP")
    if channels not in (0, 1, 3, 4):
        raise ValueError(f"channels must be 0, 1, 3 or 4, not {channels}")
    if node.op != "DecodeImage" and (name == "BMP") != (node.op == "DecodeBmp"):
        raise ValueError(f"{node.op} cannot read a {name} image; DecodeImage reads every format")
    if name == "JPEG":
        pixels = decode_jpeg(data, channels, node.attrs)
    elif name == "PNG":
        pixels = _png(data, channels, dtype is not DType.uint8)
    elif name == "BMP":
        pixels = _bmp(data, channels)
    else:
        pixels = _frames(data, name, channels, expand_animations or node.op != "DecodeImage")
        if not (animated or expand_animations):
            if len(pixels) > 1:
                raise ValueError(f"{node.op} cannot read an animation of {len(pixels)} frames")
            pixels = pixels[0]
    if animated and pixels.ndim == 3:
        pixels = pixels[None]
    if dtype is DType.float32:
        return pixels * np.float32(1 / np.iinfo(pixels.dtype).max)
    return pixels if pixels.dtype == dtype.numpy else pixels * np.uint16(256)


@kernel("EncodePng")
def _encode_png(images: Array, *, compression: int) -> Array:
    batch = images.shape[:-3]
    files = (encoded(images[i], "PNG", compress_level=compression) for i in np.ndindex(batch))
    return np.fromiter(files, object).reshape(batch)
