"""The fused updates with which TF1's and Keras 2's optimizers take a step."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from savedflow.engine.runtime.kernels.operands import require_shape
from savedflow.engine.runtime.kernels.variables import cell_of, reference_to
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array

_Rule: TypeAlias = Callable[..., tuple[Array, ...]]


def _optimizer(*ops: str, variables: int, gradient: int = -1) -> Callable[[_Rule], _Rule]:
    """Register a rule that takes the values of the first inputs, and returns their new values."""

    def register(rule: _Rule) -> _Rule:
        @kernel(*ops)
        @functools.wraps(rule)
        def step(*inputs: Any, **attrs: Any) -> Any:
            cells = [cell_of(target) for target in inputs[:variables]]
            values = [cell.read() for cell in cells]
            for value in (*values, inputs[gradient]):
                require_shape(value, values[0].shape, "the gradient and every slot")
            for cell, value in zip(cells, rule(*values, *inputs[variables:], **attrs), strict=True):
                cell.assign(np.asarray(value, cell.dtype.numpy), copy=False, validate_shape=False)
            return reference_to(inputs[0])

        return rule

    return register


@_optimizer("ApplyGradientDescent", "ResourceApplyGradientDescent", variables=1)
def _descent(var: Array, rate: Array, grad: Array) -> tuple[Array, ...]:
    return (var - rate * grad,)


@_optimizer("ApplyMomentum", "ResourceApplyMomentum", variables=2, gradient=3)
def _momentum(
    var: Array, total: Array, rate: Array, grad: Array, momentum: Array, *, use_nesterov: bool
) -> tuple[Array, ...]:
    total = total * momentum + grad
    return var - rate * (grad + total * momentum if use_nesterov else total), total


@_optimizer("ResourceApplyKerasMomentum", variables=2, gradient=3)
def _keras_momentum(
    var: Array, speed: Array, rate: Array, grad: Array, momentum: Array, *, use_nesterov: bool
) -> tuple[Array, ...]:
    speed = speed * momentum - rate * grad
    return var + (speed * momentum - rate * grad if use_nesterov else speed), speed


@_optimizer("ApplyAdagradV2", "ResourceApplyAdagradV2", variables=2)
def _adagrad_v2(
    var: Array, total: Array, rate: Array, epsilon: Any, grad: Array, *, update_slots: bool
) -> tuple[Array, ...]:
    total = total + grad * grad if update_slots else total
    return var - rate * grad / (np.sqrt(total) + epsilon), total


@_optimizer("ApplyAdagrad", "ResourceApplyAdagrad", variables=2)
def _adagrad(
    var: Array, total: Array, rate: Array, grad: Array, *, update_slots: bool
) -> tuple[Array, ...]:
    return _adagrad_v2(var, total, rate, 0, grad, update_slots=update_slots)


@_optimizer("ApplyAdam", "ResourceApplyAdam", variables=3)
def _adam(var: Array, m: Array, v: Array, *rest: Array, use_nesterov: bool) -> tuple[Array, ...]:
    beta1_power, beta2_power, rate, beta1, beta2, epsilon, grad = rest
    m, v = m + (grad - m) * (1 - beta1), v + (grad * grad - v) * (1 - beta2)
    rate = rate * np.sqrt(1 - beta2_power) / (1 - beta1_power)
    direction = grad * (1 - beta1) + m * beta1 if use_nesterov else m
    return var - rate * direction / (np.sqrt(v) + epsilon), m, v


@_optimizer("ApplyRMSProp", "ResourceApplyRMSProp", variables=3)
def _rms_prop(var: Array, square: Array, speed: Array, *rest: Array) -> tuple[Array, ...]:
    rate, rho, momentum, epsilon, grad = rest
    square = square + (grad * grad - square) * (1 - rho)
    speed = speed * momentum + rate * grad / np.sqrt(square + epsilon)
    return var - speed, square, speed
