import io
import itertools
import sys

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import MissingExtraError
from support.oracle import (
    assert_same,
    check_all,
    check_either_way,
    parametrize_by_op,
    row,
    run_ours,
)
from support.tensors import i32

PIXELS = np.random.default_rng(0).integers(0, 256, (19, 26, 4), np.uint8)


def _file(kind, mode, **options):
    image, buffer = Image.fromarray(PIXELS), io.BytesIO()
    (image if "A" in mode else image.convert("RGB")).convert(mode).save(buffer, kind, **options)
    return buffer.getvalue()


def _deep_png(channels):
    return tf.io.encode_png(PIXELS[..., :channels].astype(np.uint16) * 251).numpy()


def _same_pixels(ours, theirs):
    """Encoders may differ in headers and compression."""
    assert ours[0].shape == theirs[0].shape
    for got, want in zip(ours[0].flat, theirs[0].flat, strict=True):
        assert_same(tf.io.decode_image(got).numpy(), tf.io.decode_image(want).numpy())


def _rows():
    jpegs = [_file("JPEG", "RGB", subsampling=n) for n in range(3)]
    jpegs += [_file("JPEG", "RGB", progressive=True), _file("JPEG", "L")]
    for data in jpegs:
        for attrs in (
            {},
            {"channels": 1},
            {"channels": 3},
            {"dct_method": "INTEGER_ACCURATE"},
            {"fancy_upscaling": False},
            {"ratio": 2},
            {"ratio": 4},
            {"ratio": 8},
        ):
            yield row("DecodeJpeg", contents=data, **attrs)
        yield row("ExtractJpegShape", contents=data)
        yield row("DecodeAndCropJpeg", contents=data, crop_window=i32(3, 5, 10, 12))
    yield row("DecodeAndCropJpeg", contents=data, crop_window=i32(3, 5, 30, 12)).failing()
    for channels in (0, 3):
        yield row("DecodeJpeg", contents=_file("JPEG", "CMYK"), channels=channels)
    yield row("DecodeJpeg", contents=_file("JPEG", "CMYK"), channels=1).failing()
    srgb = PngImagePlugin.PngInfo()
    srgb.add(b"sRGB", b"\0")
    pngs = [_file("PNG", mode) for mode in ("1", "L", "LA", "RGB", "RGBA", "P")]
    pngs += [
        _file("PNG", "P", transparency=0),
        _file("PNG", "P", bits=4),
        _file("PNG", "L", transparency=int(PIXELS[0, 0, 0])),
        _file("PNG", "RGB", transparency=tuple(PIXELS[0, 0, :3].tolist())),
        _file("PNG", "RGB", pnginfo=srgb),
    ]
    for data, channels in itertools.product(
        pngs + [_deep_png(n) for n in (1, 2, 3, 4)], (0, 1, 3, 4)
    ):
        for dtype in (DType.uint8, DType.uint16):
            yield row("DecodePng", contents=data, channels=channels, dtype=dtype)
    bmps = [_file("BMP", mode) for mode in ("L", "RGB", "RGBA")]
    for data, channels in itertools.product(bmps, (0, 3, 4)):
        yield row("DecodeBmp", contents=data, channels=channels)
    later = [Image.fromarray(PIXELS[::-1, :, :3])]
    gifs = [
        _file("GIF", "RGB"),
        _file("GIF", "P", transparency=0),
        _file("GIF", "RGB", save_all=True, append_images=later),
    ]
    patched = [
        Image.fromarray(np.where(n > PIXELS, 0, PIXELS // 128 * 255)[..., :3]) for n in (1, 140)
    ]
    for options in ({"disposal": 3}, {"disposal": 2, "transparency": 0}):
        gifs.append(_file("GIF", "RGB", save_all=True, append_images=patched, **options))
    yield row("DecodeImage", contents=_file("WEBP", "RGB", save_all=True, append_images=later))
    yield row("DecodeJpeg", contents=jpegs[0] + b"trailer\xff\xda")
    for data in (*gifs, jpegs[0], pngs[3]):
        yield row("DecodeGif", contents=data)
    webps = [_file("WEBP", "RGB"), _file("WEBP", "RGBA", lossless=True)]
    for data in webps:
        yield row("DecodeWebP", contents=data)
        for expand in (False, True):
            yield row("DecodeImage", contents=data, expand_animations=expand)
    for data in (jpegs[2], pngs[4], bmps[1], gifs[2]):
        for dtype, expand in itertools.product(
            (DType.uint8, DType.uint16, DType.float32), (False, True)
        ):
            yield row("DecodeImage", contents=data, dtype=dtype, expand_animations=expand)
    for data in (pngs[4], gifs[0]):
        yield row("DecodeJpeg", contents=data, channels=3)
    yield row("DecodePng", contents=jpegs[2])
    for data in (b"", b"not an image", jpegs[0][:-200], pngs[3][:-200], gifs[2], bmps[1]):
        yield row("DecodeJpeg", contents=data).failing()
    for channels in (1, 2, 3, 4):
        yield row("EncodePng", image=PIXELS[..., :channels]).judged_by(_same_pixels)
    for image in (PIXELS[..., :1], PIXELS[..., :3]):
        yield row("EncodeJpeg", image=image).judged_by(_same_pixels)
        yield row(
            "EncodeJpeg", image=image, quality=60, chroma_downsampling=False, progressive=True
        ).judged_by(_same_pixels)
        yield row("EncodeJpegVariableQuality", images=image, quality=np.int32(40)).judged_by(
            _same_pixels
        )


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.tuples(*[st.integers(1, 40)] * 2),
    st.tuples(*[st.integers(0, 17)] * 2),
    st.tuples(*[st.integers(1, 9)] * 2),
    st.integers(0, 2),
)
def test_jpegs_of_any_size_and_their_crops_are_exact(size, corner, extent, subsampling):
    buffer = io.BytesIO()
    Image.fromarray(np.resize(PIXELS, (*size, 3))).save(buffer, "JPEG", subsampling=subsampling)
    contents, window = buffer.getvalue(), i32(*corner, *extent)
    check_either_way(row("DecodeJpeg", contents=contents))
    check_either_way(row("DecodeAndCropJpeg", contents=contents, crop_window=window))


def test_a_missing_decoder_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "simplejpeg", None)
    with pytest.raises(MissingExtraError, match="images"):
        run_ours(row("DecodeJpeg", contents=_file("JPEG", "RGB")))
