import itertools

import numpy as np

from support.oracle import check_all, parametrize_by_op, row
from support.tensors import of, sample


def _rows():
    corners = of(list(itertools.product((0, 0.5, 1), repeat=3))).reshape(3, 9, 3)
    for x in (corners, abs(sample(2, 4, 5, 3)) % 1, corners[:0]):
        yield row("RGBToHSV", images=x)
        yield row("RGBToHSV", images=x.astype(np.float64))
        yield row("HSVToRGB", images=x)
        for amount in (0, -0.3, 0.45, 1):
            yield row("AdjustHue", images=x, delta=of(amount))
            yield row("AdjustSaturation", images=x, scale=of(2 * amount))
            yield row("AdjustContrastv2", images=x, contrast_factor=of(2 * amount))
    yield row("AdjustHue", images=corners * 255, delta=of(0.2)).within(2e-4)
    yield row("RGBToHSV", images=sample(2, 4)).failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
