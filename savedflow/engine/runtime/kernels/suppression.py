"""Non-maximum suppression: keeping the best of the boxes that overlap."""

import heapq
from collections.abc import Callable

import numpy as np

from savedflow.engine.runtime.kernels.operands import count, require_rank, require_shape, scalar
from savedflow.engine.runtime.kernels.precision import widen
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array

_Overlap = Callable[[int, Array], Array]  # of one box with several others, all by number
_NO_THRESHOLD = np.array(np.finfo(np.float32).min)


def _intersection_over_union(boxes: Array) -> _Overlap:
    corners = widen(boxes).reshape(-1, 2, 2)
    low, high = np.minimum(corners[:, 0], corners[:, 1]), np.maximum(corners[:, 0], corners[:, 1])
    (top, left), (bottom, right) = low.T, high.T
    areas = (bottom - top) * (right - left)

    def overlap(one: int, others: Array) -> Array:
        height = np.minimum(bottom[others], bottom[one]) - np.maximum(top[others], top[one])
        width = np.minimum(right[others], right[one]) - np.maximum(left[others], left[one])
        shared = np.maximum(height, 0) * np.maximum(width, 0)
        return np.where(shared > 0, shared / (areas[others] + areas[one] - shared), 0)

    return overlap


def _select(scores: Array, overlap: _Overlap, limit: int, most: Array, least: Array) -> Array:
    """The best boxes that score above ``least`` and overlap each other by ``most`` or less."""
    left = np.flatnonzero(scores > least)
    left = left[np.argsort(-scores[left], kind="stable")]
    chosen: list[int] = []
    while left.size and len(chosen) < limit:
        chosen.append(left[0])
        left = left[1:][~(overlap(left[0], left[1:]) > most)]
    return np.array(chosen, np.int32)


def _select_softly(
    scores: Array, overlap: _Overlap, limit: int, sigma: float, least: Array
) -> tuple[Array, Array]:
    """Overlaps lower a box's score. It is brought up to date when the box reaches the front."""
    queue = [(-scores[box], box, 0) for box in np.flatnonzero(scores > least).tolist()]
    heapq.heapify(queue)
    chosen: dict[int, float] = {}
    while queue and len(chosen) < limit:
        negated, box, seen = heapq.heappop(queue)
        overlaps = overlap(box, np.array(list(chosen)[seen:], np.intp))
        score = -negated * np.exp(-0.5 / sigma * overlaps * overlaps).prod()
        if score == -negated:
            chosen[box] = score
        elif score > least:
            heapq.heappush(queue, (-score, box, len(chosen)))
    return np.array(list(chosen), np.int32), np.array(list(chosen.values()))


def _check_threshold(threshold: Array) -> None:
    if not 0 <= scalar(threshold, "iou_threshold") <= 1:
        raise ValueError(f"iou_threshold must be in [0, 1], but is {threshold}")


@kernel("NonMaxSuppressionV5")
def _suppress_v5(
    boxes: Array,
    scores: Array,
    max_output_size: Array,
    most: Array,
    least: Array,
    soft_nms_sigma: Array,
    *,
    pad_to_max_output_size: bool,
) -> tuple[Array, Array, Array]:
    require_rank(scores, 1, "scores")
    require_shape(boxes, (len(scores), 4), "boxes")
    _check_threshold(most)
    limit, overlap = count(max_output_size, "max_output_size"), _intersection_over_union(boxes)
    if sigma := count(soft_nms_sigma, "soft_nms_sigma"):
        chosen, kept = _select_softly(widen(scores), overlap, limit, sigma, least)
    else:
        chosen = _select(scores, overlap, limit, most, least)
        kept = scores[chosen]
    padding = (0, limit - len(chosen) if pad_to_max_output_size else 0)
    valid = np.array(len(chosen), np.int32)
    return np.pad(chosen, padding), np.pad(kept.astype(scores.dtype), padding), valid


@kernel("NonMaxSuppressionV4")
def _suppress_v4(*inputs: Array, pad_to_max_output_size: bool) -> tuple[Array, Array]:
    without_sigma = (*inputs, np.zeros(()))
    return _suppress_v5(*without_sigma, pad_to_max_output_size=pad_to_max_output_size)[::2]


@kernel("NonMaxSuppressionV2", "NonMaxSuppressionV3")
def _suppress_v3(
    boxes: Array, scores: Array, limit: Array, most: Array, least: Array = _NO_THRESHOLD
) -> Array:
    return _suppress_v4(boxes, scores, limit, most, least, pad_to_max_output_size=False)[0]


@kernel("NonMaxSuppression")
def _suppress(boxes: Array, scores: Array, limit: Array, *, iou_threshold: float) -> Array:
    return _suppress_v3(boxes, scores, limit, np.array(iou_threshold, np.float32))


@kernel("NonMaxSuppressionWithOverlaps")
def _suppress_by_overlaps(
    overlaps: Array, scores: Array, limit: Array, most: Array, least: Array
) -> Array:
    require_rank(scores, 1, "scores")
    require_shape(overlaps, (len(scores), len(scores)), "overlaps")
    size = count(limit, "max_output_size")
    return _select(scores, lambda one, others: overlaps[others, one], size, most, least)


@kernel("CombinedNonMaxSuppression")
def _suppress_by_class(
    boxes: Array,
    scores: Array,
    max_per_class: Array,
    max_total: Array,
    most: Array,
    least: Array,
    *,
    pad_per_class: bool,
    clip_boxes: bool,
) -> tuple[Array, Array, Array, Array]:
    require_rank(scores, 3, "scores")
    batch, anchors, classes = scores.shape
    if boxes.shape != (batch, anchors, 1, 4):
        require_shape(boxes, (*scores.shape, 4), "boxes")
    _check_threshold(most)
    limit, total = scalar(max_per_class, "max_size_per_class"), scalar(max_total, "max_total_size")
    if min(limit, total) < 1:
        raise ValueError(f"the largest sizes must be positive, but are {limit} and {total}")
    total = min(total, limit * classes) if pad_per_class else total
    out_boxes, valid = np.zeros((batch, total, 4), np.float32), np.zeros(batch, np.int32)
    out_scores, out_classes = np.zeros((2, batch, total), np.float32)
    for image, (corners, table) in enumerate(zip(boxes, scores, strict=True)):
        overlaps = [_intersection_over_union(part) for part in corners.swapaxes(0, 1)]
        chosen = np.zeros(table.shape, bool)
        for label, column in enumerate(table.T):
            overlap = overlaps[label % len(overlaps)]
            chosen[_select(column, overlap, min(limit, total), most, least), label] = True
        labels, places = np.nonzero(chosen.T)
        best = np.argsort(-table[places, labels], kind="stable")[:total]
        labels, places, valid[image] = labels[best], places[best], len(best)
        out_boxes[image, : len(best)] = corners[places, labels % len(overlaps)]
        out_scores[image, : len(best)] = table[places, labels]
        out_classes[image, : len(best)] = labels
    return out_boxes.clip(0, 1) if clip_boxes else out_boxes, out_scores, out_classes, valid
