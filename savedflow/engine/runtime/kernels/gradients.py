"""Gradients that have an op of their own, for signatures that explain a prediction or train."""

from collections.abc import Callable
from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.activations import SELU_ALPHA, SELU_SCALE, sigmoid
from savedflow.engine.runtime.kernels.operands import require_min_rank, require_shape, sizes, zeros
from savedflow.engine.runtime.kernels.precision import widened
from savedflow.engine.runtime.kernels.slicing import strided_slice, strided_slice_update
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array

_Rule = Callable[[Array, Array], Any]

# These take the gradient first, and then the activation's input or output.
_ACTIVATIONS: dict[str, _Rule] = {
    "EluGrad": lambda dy, y: np.where(y < 0, dy * (y + 1), dy),
    "Relu6Grad": lambda dy, x: dy * ((x > 0) & (x < 6)),
    "ReluGrad": lambda dy, x: dy * (x > 0),
    "SeluGrad": lambda dy, y: dy * np.where(y >= 0, SELU_SCALE, y + SELU_SCALE * SELU_ALPHA),
    "SoftplusGrad": lambda dy, x: dy * sigmoid(x),
    "SoftsignGrad": lambda dy, x: dy / np.square(1 + np.abs(x)),
}
# These take the function's output first.
_FUNCTIONS: dict[str, _Rule] = {
    "InvGrad": lambda y, dy: -dy * np.conj(y * y),
    "ReciprocalGrad": lambda y, dy: -dy * np.conj(y * y),
    "RsqrtGrad": lambda y, dy: -0.5 * dy * np.conj(y * y * y),
    "SigmoidGrad": lambda y, dy: dy * y * (1 - y),
    "SqrtGrad": lambda y, dy: np.where(dy == 0, 0, 0.5 * dy / np.conj(y)),
    "TanhGrad": lambda y, dy: dy * (1 - y * y),
}


def _register(op: str, rule: _Rule) -> None:
    @kernel(op)
    @widened
    def run(first: Array, second: Array) -> Any:
        require_shape(second, first.shape, "the second input")
        return rule(first, second)


for _op, _rule in (_ACTIVATIONS | _FUNCTIONS).items():
    _register(_op, _rule)


@kernel("LeakyReluGrad")
@widened
def _leaky_relu_grad(dy: Array, x: Array, *, alpha: float) -> Array:
    require_shape(x, dy.shape, "features")
    return np.where(x > 0, dy, dy * alpha)


@kernel("BiasAddGrad")
@widened
def _bias_add_grad(dy: Array, *, data_format: bytes) -> Any:
    require_min_rank(dy, 2, "out_backprop")
    channels = 1 if data_format == b"NCHW" else dy.ndim - 1
    return dy.sum(tuple(axis for axis in range(dy.ndim) if axis != channels), dy.dtype)


@kernel("StridedSliceGrad", attrs_of=strided_slice)
def _strided_slice_grad(
    shape: Array, begin: Array, end: Array, strides: Array, dy: Array, **masks: int
) -> Array:
    return strided_slice_update(zeros(sizes(shape), dy.dtype), begin, end, strides, dy, **masks)
