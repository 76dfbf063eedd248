"""Activations, and the losses that are built on softmax."""

from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.operands import (
    require_indices,
    require_min_rank,
    require_rank,
    require_shape,
)
from savedflow.engine.runtime.kernels.precision import is_integer, widened
from savedflow.engine.runtime.kernels.reductions import total
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array

_SAFE_TOTALS = (1e-3, 1e30)  # of exponentials that have neither vanished nor overflowed
SELU_SCALE = 1.0507009873554805
SELU_ALPHA = 1.6732632423543772


@kernel("Sigmoid")
@widened
def sigmoid(x: Array) -> Array:
    result = np.negative(x, out=np.empty_like(x))
    np.exp(result, out=result)
    result += 1
    np.divide(1, result, out=result)
    return result


@kernel("Relu")
@widened
def _relu(x: Array) -> Any:
    # NumPy vectorises clip, but not maximum with a scalar.
    return np.maximum(x, 0) if is_integer(x) else x.clip(0, np.inf)


@kernel("Relu6")
@widened
def _relu6(x: Array) -> Any:
    return x.clip(0, 6)


@kernel("LeakyRelu")
@widened
def _leaky_relu(x: Array, *, alpha: float) -> Any:
    return np.maximum(x, x * alpha) if 0 < alpha <= 1 else np.where(x > 0, x, x * alpha)


@kernel("Elu")
@widened
def _elu(x: Array) -> Any:
    return _relu(x) + np.expm1(x.clip(-np.inf, 0))


@kernel("Selu")
@widened
def _selu(x: Array) -> Any:
    return SELU_SCALE * (_relu(x) + SELU_ALPHA * np.expm1(x.clip(-np.inf, 0)))


@kernel("Softplus")
@widened
def _softplus(x: Array) -> Any:
    return _relu(x) + np.log1p(np.exp(-np.abs(x)))


@kernel("Softsign")
@widened
def _softsign(x: Array) -> Any:
    return x / (np.abs(x) + 1)


def _below_peak(logits: Array) -> Any:
    require_min_rank(logits, 1, "logits")
    return logits - np.maximum.reduce(logits, -1, keepdims=True, initial=-np.inf)


@kernel("Softmax")
@widened
def _softmax(logits: Array) -> Any:
    """Subtracting each row's peak is half of the work, so it is done only when it is needed."""
    require_min_rank(logits, 1, "logits")
    last = (logits.ndim - 1,)
    result = np.exp(logits)
    totals = total(result, last, keep_dims=True)
    if not ((totals > _SAFE_TOTALS[0]) & (totals < _SAFE_TOTALS[1])).all():
        np.exp(_below_peak(logits), out=result)
        totals = total(result, last, keep_dims=True)
    result /= totals
    return result


@kernel("LogSoftmax")
@widened
def log_softmax(logits: Array) -> Any:
    result = _below_peak(logits)
    result -= np.log(np.add.reduce(np.exp(result), -1, keepdims=True))
    return result


@kernel("SoftmaxCrossEntropyWithLogits")
@widened
def _cross_entropy(features: Array, labels: Array) -> tuple[Array, Array]:
    features, labels = np.broadcast_arrays(features, labels)
    require_rank(features, 2, "logits and labels")
    logs = log_softmax(features)
    return -(labels * logs).sum(-1), np.exp(logs) - labels


@kernel("SparseSoftmaxCrossEntropyWithLogits")
@widened
def _sparse_cross_entropy(features: Array, labels: Array) -> tuple[Array, Array]:
    require_rank(features, 2, "logits")
    require_shape(labels, features.shape[:1], "labels")
    require_indices(labels, features.shape[1], "labels")
    logs = log_softmax(features)
    chosen = np.arange(len(labels)), labels
    gradient = np.exp(logs)
    gradient[chosen] -= 1
    return -logs[chosen], gradient


@kernel("L2Loss")
@widened
def _l2_loss(t: Array) -> Any:
    return np.square(t).sum() / 2
