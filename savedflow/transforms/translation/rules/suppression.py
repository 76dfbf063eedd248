"""Non-maximum suppression: keeping the best of the boxes that overlap."""

import numpy as np

from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation import flow
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.sizes import dims
from savedflow.transforms.translation.values import UntranslatableError, Value


def _selected(
    g: Builder, boxes: Value, scores: Value, limit: Value, most: Value, least: Value | None
) -> Value:
    """For boxes (classes, n, 4) and scores (classes, n), the class and place of each kept one."""
    floats = [g.cast(x, DType.float32) for x in (boxes, g.op("Unsqueeze", scores, [1]))]
    bounds = [g.reshape(g.cast(x, DType.float32), [1]) for x in (most, least) if x]
    kept = g.op("NonMaxSuppression", *floats, g.vector([limit]), *bounds)
    return g.op("Gather", kept, [0, 2], axis=1, shape=(None, 2))


def _padded(g: Builder, x: Value, length: Value) -> Value:
    """With rows of zeros, up to ``length``."""
    lacking = g.op("Sub", g.int64(length), g.size(x, 0))
    zeros = g.full([lacking, *dims(g, x)[1:]], 0, x.dtype)
    return g.op("Concat", x, zeros, axis=0, shape=(*g.vector([length]).sizes(), *x.dims[1:]))  # type: ignore[misc]


@rule("NonMaxSuppressionV2", "NonMaxSuppressionV3")
def _suppress_v3(
    g: Builder, boxes: Value, scores: Value, limit: Value, most: Value, least: Value | None = None
) -> Value:
    boxes, scores = (g.op("Unsqueeze", x, [0]) for x in (boxes, scores))
    return g.op("Gather", _selected(g, boxes, scores, limit, most, least), 1, axis=1)


@rule("NonMaxSuppression")
def _suppress(
    g: Builder, boxes: Value, scores: Value, limit: Value, *, iou_threshold: float
) -> Value:
    return _suppress_v3(g, boxes, scores, limit, g.constant(np.float32(iou_threshold)))


@rule("NonMaxSuppressionV5")
def _suppress_v5(g: Builder, *inputs: Value, pad_to_max_output_size: bool) -> tuple[Value, ...]:
    _, scores, limit, *_, sigma = inputs
    if sigma.fixed("soft_nms_sigma"):
        raise UntranslatableError("ONNX has no soft suppression")
    chosen = _suppress_v3(g, *inputs[:-1])
    results = [chosen, g.op("Gather", scores, chosen)]
    if pad_to_max_output_size:
        results = [_padded(g, result, limit) for result in results]
    return *results, g.op("Size", chosen)


@rule("NonMaxSuppressionV4")
def _suppress_v4(g: Builder, *inputs: Value, pad_to_max_output_size: bool) -> tuple[Value, ...]:
    without_sigma = (*inputs, g.constant(0))
    return _suppress_v5(g, *without_sigma, pad_to_max_output_size=pad_to_max_output_size)[::2]


@rule("CombinedNonMaxSuppression")
def _suppress_by_class(
    g: Builder,
    boxes: Value,
    scores: Value,
    per_class: Value,
    total: Value,
    most: Value,
    least: Value,
    *,
    pad_per_class: bool,
    clip_boxes: bool,
) -> tuple[Value, ...]:
    """Each image gives rows of a box, its score, its class and a 1."""
    classes, total = g.size(scores, 2), g.int64(total)
    if pad_per_class:
        total = g.op("Min", total, g.op("Mul", g.int64(per_class), classes))

    def add_image(number: Value, so_far: Value) -> Value:
        table = g.op("Transpose", g.op("Gather", scores, number), perm=[1, 0])
        corners = g.op("Transpose", g.op("Gather", boxes, number), perm=[1, 0, 2])
        corners = g.op("Expand", corners, g.vector([classes, 1, 1]), shape=(None, None, 4))
        kept = _selected(g, corners, table, per_class, most, least)
        count = g.vector([g.op("Min", total, g.size(kept, 0))])
        best, order = g.ops("TopK", 2, g.op("GatherND", table, kept), count)
        kept = g.op("Gather", kept, order, shape=(None, 2))
        labels = g.cast(g.op("Gather", kept, 0, axis=1), DType.float32)
        ones = g.full(count, 1, DType.float32)
        columns = [g.op("Unsqueeze", column, [1]) for column in (best, labels, ones)]
        rows = g.op("Concat", g.op("GatherND", corners, kept), *columns, axis=1, shape=(None, 7))
        return g.op("Concat", so_far, _padded(g, rows, total), axis=0)

    images = g.op("Gather", g.shape(scores), 0)
    rows = flow.repeat(g, images, g.constant(np.zeros((0, 7), np.float32)), add_image)
    rows = g.reshape(rows, [g.size(scores, 0), total, 7])
    found = g.op("Slice", rows, [0], [4], [2])
    best, labels, ones = (g.op("Gather", rows, column, axis=2) for column in (4, 5, 6))
    valid = g.op("ReduceSum", ones, [1], keepdims=0)
    return g.op("Clip", found, 0, 1) if clip_boxes else found, best, labels, valid
