"""Decoding and encoding images. As in TensorFlow, the bytes decide the format, not the op.

JPEG goes through simplejpeg, because Pillow cannot combine the fast DCT with smooth upsampling,
which is TensorFlow's default. Any other choice changes most pixels by a few levels.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.extras import require
from savedflow.serializer.graph.ir import Node
from savedflow.serializer.runtime.kernels.operands import require_rank, scalar, vector
from savedflow.serializer.runtime.registry import kernel

_MAGIC = {b"\xff\xd8\xff": "JPEG", b"\x89PNG": "PNG", b"GIF8": "GIF", b"BM": "BMP", b"RIFF": "WEBP"}
_LUMA = np.array([9797, 19234, 3737])  # libpng's weights of red, green and blue, out of 2**15
_SRGB_GAMMA = 0.45455
_PNG_DEPTH, _PNG_COLOUR_TYPE, _BMP_BITS = 24, 25, 28  # offsets in the files' headers


def _library(module: str) -> ModuleType:
    return require(module, "images", "Decoding or encoding an image")


def _format(data: bytes) -> str:
    for magic, name in _MAGIC.items():
        if data.startswith(magic):
            return name
    raise ValueError(f"{data[:16]!r} does not start a JPEG, PNG, GIF, BMP or WebP image")


@contextmanager
def _opened(data: bytes) -> Iterator[Any]:
    pillow, name = _library("PIL.Image"), _format(data)
    try:
        with pillow.open(io.BytesIO(data), formats=[name]) as image:
            yield image
    except (OSError, SyntaxError, EOFError, pillow.DecompressionBombError) as error:
        raise ValueError(f"the {name} image cannot be read: {error}") from error


def _jpeg_shape(data: bytes) -> tuple[int, int, int]:
    with _opened(data) as image:
        return image.height, image.width, 1 if image.mode == "L" else 3


def _jpeg(data: bytes, channels: int, attrs: Any) -> Array:
    height, width, own = _jpeg_shape(data)
    channels, ratio = channels or own, attrs.get("ratio", 1)
    if channels not in (1, 3) or ratio not in (1, 2, 4, 8):
        raise ValueError(f"a JPEG cannot be read with {channels} channels and ratio {ratio}")
    library = _library("simplejpeg")
    inked = library.decode_jpeg_header(data, strict=False)[2] in ("CMYK", "YCCK")
    if not (attrs.get("try_recover_truncated") or b"\xff\xd9" in data[data.rfind(b"\xff\xda") :]):
        raise ValueError("the JPEG image is cut short")
    pixels: Array = library.decode_jpeg(
        data,
        "CMYK" if inked else "GRAY" if channels == 1 else "RGB",
        fastdct=attrs.get("dct_method") != b"INTEGER_ACCURATE",
        fastupsample=not attrs.get("fancy_upscaling", True),
        min_height=-(-height // ratio),
        min_width=-(-width // ratio),
        strict=False,
    )
    if pixels.shape[:2] != (-(-height // ratio), -(-width // ratio)) or (inked and channels == 1):
        raise ValueError(f"this JPEG cannot be read with {channels} channels and ratio {ratio}")
    if inked:
        with _opened(data) as image:
            light = pixels if "adobe" in image.info else ~pixels
        return (light[..., :3].astype(np.uint16) * light[..., 3:] // 255).astype(np.uint8)
    return pixels


def _unpacked(data: bytes, raw_mode: str) -> Array:
    with _opened(data) as image:
        image.tile = [tile._replace(args=raw_mode) for tile in image.tile]
        return np.asarray(image)


def _deep_samples(data: bytes, image: Any) -> Array:
    """Pillow keeps eight bits of a colour sample, so each half of sixteen is read in turn."""
    colour_type = data[_PNG_COLOUR_TYPE]
    if colour_type == 0:
        return np.asarray(image, np.uint16)[..., None]
    if colour_type == 4:
        return _unpacked(data, "RGBA").view(">u2").astype(np.uint16)
    return np.asarray(image).astype(np.uint16) << 8 | _unpacked(data, f"{image.mode};16L")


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
    with _opened(data) as image:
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
    with _opened(data) as image:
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
    return np.dstack([pixels[..., [0, 0, 0] if own == 1 else [2, 1, 0]], alpha])[
        ..., : channels or own
    ]


def _frames(data: bytes, channels: int, every: bool) -> Array:
    with _opened(data) as image:
        modes = {3: "RGB", 4: "RGBA"} if image.format == "WEBP" else {3: "RGB"}
        channels = channels or (4 if image.format == "WEBP" and image.mode == "RGBA" else 3)
        if channels not in modes:
            raise ValueError(f"a {image.format} image cannot be read with {channels} channels")
        frames = []
        for number in range(image.n_frames if every else 1):
            image.seek(number)
            frame = np.asarray(image.convert("RGBA"))
            frames.append(frame * (frame[..., 3:] > 0) if image.format == "GIF" else frame)
    return np.stack(frames)[..., :channels]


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
    name, animated = _format(data), node.op in ("DecodeGif", "DecodeWebP")
    if channels not in (0, 1, 3, 4):
        raise ValueError(f"channels must be 0, 1, 3 or 4, not {channels}")
    if node.op != "DecodeImage" and (name == "BMP") != (node.op == "DecodeBmp"):
        raise ValueError(f"{node.op} cannot read a {name} image; DecodeImage reads every format")
    if name == "JPEG":
        pixels = _jpeg(data, channels, node.attrs)
    elif name == "PNG":
        pixels = _png(data, channels, dtype is not DType.uint8)
    elif name == "BMP":
        pixels = _bmp(data, channels)
    else:
        pixels = _frames(data, channels, expand_animations or node.op != "DecodeImage")
        if not (animated or expand_animations):
            if len(pixels) > 1:
                raise ValueError(f"{node.op} cannot read an animation of {len(pixels)} frames")
            pixels = pixels[0]
    if animated and pixels.ndim == 3:
        pixels = pixels[None]
    if dtype is DType.float32:
        return pixels * np.float32(1 / np.iinfo(pixels.dtype).max)
    return pixels if pixels.dtype == dtype.numpy else pixels * np.uint16(256)


@kernel("DecodeAndCropJpeg")
def _decode_and_crop(contents: Array, window: Array, *, channels: int, node: Node) -> Array:
    top, left, height, width = vector(window, "crop_window")
    pixels = _jpeg(scalar(contents, "contents"), channels, node.attrs)
    crop = pixels[top : top + height, left : left + width]
    if min(top, left, height - 1, width - 1) < 0 or crop.shape[:2] != (height, width):
        raise ValueError(f"the window {window.tolist()} is not inside an image of {pixels.shape}")
    return crop


@kernel("ExtractJpegShape")
def _extract_jpeg_shape(contents: Array, *, output_type: DType) -> Array:
    data = scalar(contents, "contents")
    with _opened(data) as image:
        if _format(data) != "JPEG":
            raise ValueError(f"the image is a {image.format}, not a JPEG")
        return np.array([image.height, image.width, len(image.getbands())], output_type.numpy)


def _encoded(pixels: Array, name: str, **options: Any) -> bytes:
    require_rank(pixels, 3, "the image")
    if not pixels.size or pixels.shape[2] > 4 or (pixels.itemsize > 1 and pixels.shape[2] > 1):
        raise ValueError(f"a {pixels.dtype} image of shape {pixels.shape} cannot be encoded")
    buffer = io.BytesIO()
    planes = pixels[..., 0] if pixels.shape[2] == 1 else pixels
    _library("PIL.Image").fromarray(planes).save(buffer, name, **options)
    return buffer.getvalue()


@kernel("EncodePng")
def _encode_png(images: Array, *, compression: int) -> Array:
    batch = images.shape[:-3]
    files = (_encoded(images[i], "PNG", compress_level=compression) for i in np.ndindex(batch))
    return np.fromiter(files, object).reshape(batch)


@kernel("EncodeJpeg")
def _encode_jpeg(
    image: Array,
    *,
    quality: int,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
) -> bytes:
    if image.shape[2:] not in ((1,), (3,)) or not 0 <= quality <= 100:
        raise ValueError(f"an image of shape {image.shape} cannot be a JPEG of quality {quality}")
    sampling = "4:2:0" if chroma_downsampling and image.shape[2] == 3 else "4:4:4"
    options = {"progressive": progressive, "optimize": optimize_size, "subsampling": sampling}
    return _encoded(image, "JPEG", quality=quality, **options)


@kernel("EncodeJpegVariableQuality")
def _encode_jpeg_with_quality(image: Array, quality: Array) -> bytes:
    return _encode_jpeg(image, quality=scalar(quality, "quality"))
