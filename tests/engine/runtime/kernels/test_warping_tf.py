import itertools

from support.oracle import check_all, parametrize_by_op, row
from support.tensors import i32, of, sample

BOXES = of(
    [[0, 0, 1, 1], [0.1, 0.25, 0.8, 0.6], [0.9, 1, 0.2, 0], [-0.5, 0.3, 1.4, 1.2], [2, 2, 3, 3]]
)
TRANSFORMS = of(
    [
        [0.9, -0.4, 2.2, 0.45, 0.8, -1.3, 0, 0],
        [3, 0.2, -17.5, -1, 4.1, -9, 0.01, 0.02],
        [1, 0, -7, 0, 1, 12, -0.25, 0],
    ]
)


def _rows():
    for dtype in ("float32", "uint8"):
        x = sample(3, 6, 7, 2, dtype=dtype)
        for method, size in itertools.product(("bilinear", "nearest"), (i32(1, 1), i32(4, 9))):
            yield row(
                "CropAndResize",
                image=x,
                boxes=BOXES,
                box_ind=i32(0, 2, 1, 1, 0),
                crop_size=size,
                method=method,
                extrapolation_value=-2.0,
            )
        for interpolation, mode in itertools.product(
            ("NEAREST", "BILINEAR"), ("CONSTANT", "REFLECT", "WRAP", "NEAREST")
        ):
            attrs = {
                "images": x,
                "output_shape": i32(9, 11),
                "interpolation": interpolation,
                "fill_mode": mode,
            }
            yield row(
                "ImageProjectiveTransformV3", transforms=TRANSFORMS, fill_value=of(3), **attrs
            )
            yield row("ImageProjectiveTransformV2", transforms=TRANSFORMS[:1], **attrs)
    yield row("CropAndResize", image=x, boxes=BOXES[:0], box_ind=i32(), crop_size=i32(2, 2))
    yield row(
        "CropAndResize", image=x, boxes=BOXES[:1], box_ind=i32(3), crop_size=i32(2, 2)
    ).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
