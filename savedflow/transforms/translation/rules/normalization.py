"""Per-channel shifts and scales: biases, batch normalization and response normalization."""

from savedflow.serializer.dtypes import DType
from savedflow.serializer.graph.ir import Node
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.layouts import channels_first, channels_last
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.values import Value


@rule("BiasAdd", "BiasAddV1")
def _bias_add(g: Builder, x: Value, bias: Value, *, data_format: bytes = b"NHWC") -> Value:
    if data_format.startswith(b"NC"):
        bias = g.reshape(bias, [-1, *[1] * (x.rank - 2)])
    return g.op("Add", x, bias)


@rule("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def _fused_batch_norm(
    g: Builder,
    x: Value,
    scale: Value,
    offset: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: bytes,
    is_training: bool,
    node: Node,
) -> tuple[Value, ...]:
    """Keras 2's layer normalization is this op in training mode."""
    rank, is_first = len(data_format), data_format.startswith(b"NC")
    x = g.cast(x if is_first else channels_first(g, x, rank), scale.dtype)
    used = running = [mean, variance]
    if is_training:
        axes = [0, *range(2, rank)]
        centre = g.op("ReduceMean", x, axes)
        off = g.op("Sub", x, centre)
        spread = g.op("ReduceMean", g.op("Mul", off, off), axes, keepdims=0)
        used = [g.op("Squeeze", centre, axes), spread]
        count = g.cast(g.op("Div", g.op("Size", x), g.op("Size", scale)), DType.float32)
        unbiased = g.op("Div", count, g.op("Max", g.op("Sub", count, 1), 1))
        running = [used[0], g.op("Mul", spread, unbiased)]
        if (rate := exponential_avg_factor) != 1:
            running = [
                g.op("Add", g.op("Mul", old, 1 - rate), g.op("Mul", new, rate))
                for old, new in zip((mean, variance), running, strict=True)
            ]
    y = g.op("BatchNormalization", x, scale, offset, *used, epsilon=epsilon)
    reserve = [g.constant(0, scale.dtype)] if node.op == "FusedBatchNormV3" else []
    return y if is_first else channels_last(g, y), *running, *used, *reserve


@rule("LRN")
def _local_response_norm(
    g: Builder, x: Value, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Value:
    """ONNX divides ``alpha`` by the size of the window."""
    size, x = 2 * depth_radius + 1, g.cast(channels_first(g, x, 4), DType.float32)
    return channels_last(g, g.op("LRN", x, size=size, bias=bias, alpha=alpha * size, beta=beta))
