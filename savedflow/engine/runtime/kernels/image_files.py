"""Opening and writing image files with Pillow."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from savedflow.engine.runtime.kernels.operands import require_rank
from savedflow.serializer.dtypes import Array
from savedflow.serializer.extras import require

_MAGIC = {b"\xff\xd8\xff": "JPEG", b"\x89PNG": "PNG", b"GIF8": "GIF", b"BM": "BMP", b"RIFF": "WEBP"}


def codec(module: str) -> ModuleType:
    return require(module, "images", "Decoding or encoding an image")


def format_of(data: bytes) -> str:
    for magic, name in _MAGIC.items():
        if data.startswith(magic):
            return name
    raise ValueError(f"{data[:16]!r} does not start a JPEG, PNG, GIF, BMP or WebP image")


@contextmanager
def opened(data: bytes, name: str) -> Iterator[Any]:
    """The image in ``data``, which must have the format ``name``."""
    pillow = codec("PIL.Image")
    try:
        with pillow.open(io.BytesIO(data), formats=[name]) as image:
            yield image
    except (OSError, SyntaxError, EOFError, pillow.DecompressionBombError) as error:
        raise ValueError(f"the {name} image cannot be read: {error}") from error


def encoded(pixels: Array, name: str, **options: Any) -> bytes:
    require_rank(pixels, 3, "the image")
    if not pixels.size or pixels.shape[2] > 4 or (pixels.itemsize > 1 and pixels.shape[2] > 1):
        raise ValueError(f"a {pixels.dtype} image of shape {pixels.shape} cannot be encoded")
    buffer = io.BytesIO()
    planes = pixels[..., 0] if pixels.shape[2] == 1 else pixels
    codec("PIL.Image").fromarray(planes).save(buffer, name, **options)
    return buffer.getvalue()
