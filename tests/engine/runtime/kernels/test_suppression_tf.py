import itertools

import numpy as np

from support.oracle import check_all, parametrize_by_op, row
from support.tensors import of, sample


def _rows():
    rng = np.random.default_rng(0)
    boxes, scores = rng.random((2, 40, 3, 4), np.float32) * 1.2, rng.random((2, 40, 3), np.float32)
    for size, limit, most in itertools.product((0, 40), (0, 5, 50), (0, 0.3, 1)):
        tied = scores[0, :size, 0].round(1)
        inputs = {"boxes": boxes[0, :size, 0], "scores": tied, "max_output_size": np.int32(limit)}
        yield row("NonMaxSuppression", **inputs, iou_threshold=float(most))
        inputs["iou_threshold"] = of(most)
        yield row("NonMaxSuppressionV2", **inputs)
        inputs["score_threshold"] = of(0.2)
        yield row("NonMaxSuppressionV3", **inputs)
        for pad in (False, True):
            yield row("NonMaxSuppressionV4", **inputs, pad_to_max_output_size=pad)
            for sigma in (0, 0.4):
                yield row(
                    "NonMaxSuppressionV5",
                    **inputs,
                    soft_nms_sigma=of(sigma),
                    pad_to_max_output_size=pad,
                )
    yield row("NonMaxSuppressionV3", **inputs | {"iou_threshold": of(2)}).failing()
    yield row(
        "NonMaxSuppressionWithOverlaps",
        overlaps=sample(9, 9),
        scores=sample(9),
        max_output_size=np.int32(6),
        overlap_threshold=of(0.5),
        score_threshold=of(-1),
    )
    for kinds, total, pad, clip in itertools.product((1, 3), (5, 30), (False, True), (False, True)):
        yield row(
            "CombinedNonMaxSuppression",
            boxes=boxes[:, :, :kinds],
            scores=scores,
            max_output_size_per_class=np.int32(6),
            max_total_size=np.int32(total),
            iou_threshold=of(0.2),
            score_threshold=of(0.6),
            pad_per_class=pad,
            clip_boxes=clip,
        )


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
