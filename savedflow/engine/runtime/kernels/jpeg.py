"""JPEG files.

They are decoded by simplejpeg, because Pillow cannot combine the fast DCT with smooth upsampling,
which is TensorFlow's default. Any other choice changes most pixels by a few levels.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.image_files import codec, encoded, opened
from savedflow.engine.runtime.kernels.operands import scalar, vector
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.graph.ir import Node

_END_OF_IMAGE = b"\xff\xd9"
_BLOCK_WIDTH = 16  # pixels that are coded together when colour is stored at half the width
_CHROMA_TO_RGB = np.array([[0, -22554, 116130], [91881, -46802, 0]])  # libjpeg's, out of 2**16


def _is_fast(attrs: Mapping[str, Any]) -> bool:
    return bool(attrs.get("dct_method") != b"INTEGER_ACCURATE")


def decode_jpeg(data: bytes, channels: int, attrs: Mapping[str, Any]) -> Array:
    with opened(data, "JPEG") as image:
        if data.find(_END_OF_IMAGE, image.fp.tell()) < 0:
            raise ValueError("the JPEG image is cut short")
    channels, ratio = channels or (1 if image.mode == "L" else 3), attrs.get("ratio", 1)
    inked, size = image.mode == "CMYK", (-(-image.height // ratio), -(-image.width // ratio))
    # simplejpeg takes the fewest eighths of the image that reach a given size.
    smaller = tuple(-(-length * (8 // ratio - 1) // 8) for length in (image.height, image.width))
    if ratio > 1 and smaller == size:
        raise ValueError(f"a JPEG of size {image.size} is too small to be shrunk by {ratio}")
    least = size if ratio > 1 else (0, 0)
    pixels: Array = codec("simplejpeg").decode_jpeg(
        data,
        "CMYK" if inked else "GRAY" if channels == 1 else "RGB",
        fastdct=_is_fast(attrs),
        fastupsample=not attrs.get("fancy_upscaling", True),
        min_height=least[0],
        min_width=least[1],
        strict=False,
    )
    if inked:
        light = pixels if "adobe" in image.info else ~pixels
        pixels = (light[..., :3].astype(np.uint16) * light[..., 3:] // 255).astype(np.uint8)
    if pixels.shape != (*size, channels):
        raise ValueError(f"this JPEG cannot be read with {channels} channels and ratio {ratio}")
    return pixels


def _edge_columns(data: bytes, columns: list[int], half_height: bool) -> Array:
    """These columns as they come out when their colour is not blended with that beside them."""
    with opened(data, "JPEG") as image:
        image.draft("YCbCr", None)
        image.decoderconfig = (1, 1)  # full size; the fast DCT, and colour samples repeated
        planes = np.asarray(image)[:, columns].astype(np.int32)
    chroma = planes[..., 1:]
    if half_height:
        rows = np.arange(len(planes))
        further = chroma[np.clip(rows + np.where(rows % 2, 1, -1), 0, len(rows) - 1)]
        chroma = (4 * (3 * chroma + further) + 8 - np.array(columns)[:, None] % 2) >> 4
    colour: Array = planes[..., :1] + (((chroma - 128) @ _CHROMA_TO_RGB + 2**15) >> 16)
    return colour.clip(0, 255)


@kernel("DecodeAndCropJpeg")
def _decode_and_crop(
    contents: Array, window: Array, *, channels: int, ratio: int, fancy_upscaling: bool, node: Node
) -> Array:
    data, (top, left, height, width) = scalar(contents, "contents"), vector(window, "crop_window")
    # libjpeg decodes from the start of the window's first block to the window's last column.
    start, stop = left - left % _BLOCK_WIDTH, left + width
    with opened(data, "JPEG") as image:
        sampling = codec("PIL.JpegImagePlugin").get_sampling(image)  # 1 is 4:2:2, 2 is 4:2:0
    smooth = fancy_upscaling and not (sampling > 0 and stop - start <= 2)
    pixels = decode_jpeg(data, channels, {**node.attrs, "fancy_upscaling": smooth})
    crop = pixels[top : top + height, left:stop]
    if min(top, left, height - 1, width - 1) < 0 or crop.shape[:2] != (height, width):
        raise ValueError(f"the window {window.tolist()} is not inside an image of {pixels.shape}")
    edges = [left] * (left == start) + [stop - 1] * (stop % 2 == 0)
    blended = smooth and sampling > 0 and crop.shape[2] == 3 and image.width > 4
    if edges and blended and ratio == 1 and _is_fast(node.attrs):
        pixels[:, edges] = _edge_columns(data, edges, half_height=sampling == 2)
    return crop


@kernel("ExtractJpegShape")
def _shape(contents: Array, *, output_type: DType) -> Array:
    with opened(scalar(contents, "contents"), "JPEG") as image:
        return np.array([image.height, image.width, len(image.getbands())], output_type.numpy)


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
    return encoded(image, "JPEG", quality=quality, **options)


@kernel("EncodeJpegVariableQuality")
def _encode_jpeg_with_quality(image: Array, quality: Array) -> bytes:
    return _encode_jpeg(image, quality=scalar(quality, "quality"))
