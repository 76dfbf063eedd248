"""Activations, and the losses that are built on softmax.

onnxruntime has several of them for no float64, which gets their formula.
"""

from savedflow.engine.runtime.kernels.activations import SELU_ALPHA, SELU_SCALE
from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.rules.arithmetic import same_as
from savedflow.transforms.translation.rules.transcendental import NEAR_ZERO, expm1, log1p
from savedflow.transforms.translation.sizes import arange, spread
from savedflow.transforms.translation.values import Value

rule("Softmax")(same_as("Softmax"))
rule("Sigmoid", differs=NEAR_ZERO)(same_as("Sigmoid"))


@rule("Relu")
def _relu(g: Builder, x: Value) -> Value:
    return g.op("Relu", x) if x.kind == "f" else g.op("Max", x, 0)


@rule("Relu6")
def _relu6(g: Builder, x: Value) -> Value:
    return g.op("Clip", x, 0, 6)


def _if_positive(g: Builder, x: Value, otherwise: Value) -> Value:
    return g.op("Where", g.op("Greater", x, 0), x, otherwise)


@rule("LeakyRelu")
def _leaky_relu(g: Builder, x: Value, *, alpha: float) -> Value:
    if x.dtype is not DType.float64:
        return g.op("LeakyRelu", x, alpha=alpha)
    return _if_positive(g, x, g.op("Mul", x, alpha))


@rule("Elu")
def _elu(g: Builder, x: Value) -> Value:
    return g.op("Elu", x) if x.dtype is not DType.float64 else _if_positive(g, x, expm1(g, x))


@rule("Selu")
def _selu(g: Builder, x: Value) -> Value:
    if x.dtype is not DType.float64:
        return g.op("Selu", x, alpha=SELU_ALPHA, gamma=SELU_SCALE)
    return g.op("Mul", _if_positive(g, x, g.op("Mul", expm1(g, x), SELU_ALPHA)), SELU_SCALE)


@rule("Softplus")
def softplus(g: Builder, x: Value) -> Value:
    if x.dtype is not DType.float64:
        return g.op("Softplus", x)
    return g.op("Add", _relu(g, x), log1p(g, g.op("Exp", g.op("Neg", g.op("Abs", x)))))


@rule("Softsign")
def _softsign(g: Builder, x: Value) -> Value:
    return g.op("Div", x, g.op("Add", g.op("Abs", x), 1))


@rule("LogSoftmax")
def _log_softmax(g: Builder, x: Value) -> Value:
    """In float64, onnxruntime's gives numbers for a row that has a NaN."""
    if x.dtype is not DType.float64:
        return g.op("LogSoftmax", x)
    below = g.op("Sub", x, g.op("ReduceMax", x, [-1]))
    return g.op("Sub", below, g.op("Log", g.op("ReduceSum", g.op("Exp", below), [-1])))


@rule("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(g: Builder, logits: Value, labels: Value) -> tuple[Value, Value]:
    logits, labels = g.widen(logits), g.widen(labels)
    logs = _log_softmax(g, spread(g, logits, g.shape(g.op("Add", logits, labels))))
    loss = g.op("Neg", g.op("ReduceSum", g.op("Mul", labels, logs), [1], keepdims=0))
    return loss, g.op("Sub", g.op("Exp", logs), labels)


@rule("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(g: Builder, logits: Value, labels: Value) -> tuple[Value, Value]:
    logs, column = _log_softmax(g, g.widen(logits)), g.op("Unsqueeze", g.int64(labels), [1])
    loss = g.op("Neg", g.op("Squeeze", g.op("GatherElements", logs, column, axis=1), [1]))
    is_label = g.op("Equal", column, arange(g, g.size(logs, 1)))
    return loss, g.op("Sub", g.op("Exp", logs), g.cast(is_label, logs.dtype))


@rule("L2Loss")
def _l2_loss(g: Builder, x: Value) -> Value:
    x = g.widen(x)
    return g.op("Div", g.op("ReduceSum", g.op("Mul", x, x), keepdims=0), 2)
