import itertools

import numpy as np

from support.oracle import check, check_all, parametrize_by_op, row
from support.tensors import i32, of, sample

SIZES = [i32(*size) for size in ((7, 10), (1, 1), (3, 4), (14, 23), (5, 30))]
MODES = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
FILTERS = (
    "lanczos1",
    "lanczos3",
    "lanczos5",
    "gaussian",
    "box",
    "triangle",
    "keyscubic",
    "mitchellcubic",
)


def _rows():
    x = sample(2, 7, 10, 3)
    for op in ("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea"):
        for size, mode in itertools.product(SIZES, MODES[:2] if op == "ResizeArea" else MODES):
            yield row(op, images=x, size=size, **mode)
        for dtype in ("uint8", "int32", "float16", "float64"):
            yield row(op, images=sample(1, 3, 4, 1, dtype=dtype), size=i32(5, 3))
        yield row(op, images=x[:0], size=i32(2, 2))
        yield row(op, images=x, size=i32(0, 2)).failing()
        yield row(op, images=x[0], size=i32(2, 2)).failing()
    for name, antialias, size in itertools.product(FILTERS, (False, True), SIZES[1:]):
        attrs = {"images": x, "size": size, "kernel_type": name, "antialias": antialias}
        yield row(
            "ScaleAndTranslate", scale=of(size) / of([7, 10]), translation=of([0, 0]), **attrs
        )
        yield row("ScaleAndTranslate", scale=of([0.7, 1.9]), translation=of([1.25, -2]), **attrs)


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)


def test_bilinear_is_exact_so_that_a_cast_to_integers_agrees():
    pixels = np.random.default_rng(0).integers(0, 256, (1, 37, 53, 3), np.uint8)
    check(row("ResizeBilinear", images=pixels, size=i32(24, 64), half_pixel_centers=True).within(0))
