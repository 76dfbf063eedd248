"""Per-channel shifts and scales: biases, batch normalization and response normalization."""

import math

import numpy as np

from savedflow.engine.runtime.kernels.precision import widen
from savedflow.engine.runtime.kernels.windows import AxisOrder
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array
from savedflow.serializer.graph.ir import Node


def _per_channel(vector: Array, x: Array, data_format: bytes) -> Array:
    """``vector`` shaped to broadcast along the channels of ``x``."""
    axis = 1 if AxisOrder(data_format).channels_first else x.ndim - 1
    if x.ndim < 2 or vector.shape != (x.shape[axis],):
        raise ValueError(f"shape {vector.shape} is not one value for each channel of {x.shape}")
    return vector.reshape(len(vector), *[1] * (x.ndim - 1 - axis))


@kernel("BiasAdd", "BiasAddV1")
def _bias_add(x: Array, bias: Array, *, data_format: bytes = b"NHWC") -> Array:
    result: Array = x + _per_channel(bias, x, data_format)
    return result


@kernel("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def _fused_batch_norm(
    x: Array,
    scale: Array,
    offset: Array,
    mean: Array,
    variance: Array,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: bytes,
    is_training: bool,
    node: Node,
) -> tuple[Array, ...]:
    if x.ndim not in (4, 5):
        raise ValueError(f"the input must have rank 4 or 5, but has shape {x.shape}")
    wide, used, running = widen(x), (mean, variance), (mean, variance)
    if is_training:
        channels = np.moveaxis(wide, 1 if AxisOrder(data_format).channels_first else -1, 0)
        axes, count = tuple(range(1, x.ndim)), math.prod(channels.shape[1:])
        if count:
            used = (
                channels.mean(axes, np.float64).astype(scale.dtype),
                channels.var(axes, np.float64).astype(scale.dtype),
            )
        else:
            used = (np.full_like(scale, np.nan),) * 2
        running = used[0], used[1] * (count / max(count - 1, 1))
        if (rate := exponential_avg_factor) != 1:
            running = (
                (1 - rate) * mean + rate * running[0],
                (1 - rate) * variance + rate * running[1],
            )
    centre, spread, scale, offset = (
        _per_channel(vector, x, data_format) for vector in (*used, scale, offset)
    )
    y = wide - centre
    y *= scale / np.sqrt(spread + epsilon)
    y += offset
    reserve = [np.zeros((), scale.dtype)] if node.op == "FusedBatchNormV3" else []
    return y.astype(x.dtype, copy=False), *running, *used, *reserve


@kernel("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def _fused_batch_norm_grad(
    dy: Array,
    x: Array,
    scale: Array,
    mean: Array,
    variance: Array,
    reserve: Array | None = None,
    *,
    epsilon: float,
    data_format: bytes,
    is_training: bool,
) -> tuple[Array, ...]:
    layout = AxisOrder(data_format)
    slopes, wide = (layout.enter(widen(each), x.ndim) for each in (dy, x))
    axes, inverse = tuple(range(x.ndim - 1)), 1 / np.sqrt(variance + epsilon)
    normal = (wide - _per_channel(mean, wide, b"NHWC")) * inverse
    for_offset, for_scale = (
        terms.sum(axes, np.float64).astype(scale.dtype) for terms in (slopes, slopes * normal)
    )
    if is_training:
        slopes = slopes - (for_offset + normal * for_scale) / math.prod(wide.shape[:-1])
    dx, unused = layout.leave(slopes * (scale * inverse)), np.zeros(0, scale.dtype)
    return dx.astype(x.dtype, copy=False), for_scale, for_offset, unused, unused


@kernel("LRN")
def _local_response_norm(
    x: Array, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Array:
    wide = widen(AxisOrder(b"NHWC").enter(x, 4))
    channels = np.arange(x.shape[-1])
    band = (abs(channels[:, None] - channels) <= depth_radius).astype(wide.dtype)
    result: Array = wide * (bias + alpha * np.tensordot(wide * wide, band, 1)) ** -beta
    return result.astype(x.dtype, copy=False)
