"""Erf and Erfc. Every GELU has one, and SciPy's would cost a transformer more than its products.

The float32 formulas are minimax fits to SciPy's float64 functions, good to a few units in
the last place, and to 1e-5 relative far out in the tail of erfc.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.precision import widened
from savedflow.engine.runtime.kernels.special import scipy_special
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array

_BLOCK = 1 << 15  # values whose temporaries stay in the processor's cache
_SATURATION = 4.5  # from here on, erf is 1 in float32
# erf(x) = tanh(x * P(x ** 2))
_ERF = (
    1.41855268301348e-07,
    -5.668521714614124e-06,
    8.763755798448552e-05,
    -0.0006197851128375844,
    -0.00019183048681183838,
    0.10276905575846668,
    1.128379274297026,
)
# erfc(x) = exp(_ERFC_LOG_SCALE - x ** 2) / t for x >= 0. The continued fraction t starts as
# x + _ERFC_START, and each (a, b) makes it a / t + x + b.
_ERFC_LOG_SCALE = math.log(0.5640343180781139)
_ERFC_START = 0.7798966150519512
_ERFC = (
    (8.849997868600976, 3.0622756398920914),
    (-4.999194914804094, 1.407294316084946),
    (0.6067023269325774, -0.008128081883530314),
)


def _polynomial(coefficients: Sequence[float], x: Array, out: Array) -> None:
    np.multiply(x, coefficients[0], out=out)
    for coefficient in coefficients[1:-1]:
        out += coefficient
        out *= x
    out += coefficients[-1]


def _erf_block(x: Array, out: Array) -> None:
    x = x.clip(-_SATURATION, _SATURATION)
    _polynomial(_ERF, x * x, out)
    out *= x
    np.tanh(out, out=out)


def _erfc_block(x: Array, out: Array) -> None:
    size = np.abs(x)
    t = size + _ERFC_START
    for numerator, offset in _ERFC:
        np.divide(numerator, t, out=t)
        t += size
        t += offset
    np.subtract(_ERFC_LOG_SCALE, np.square(size, out=size), out=size)
    np.divide(np.exp(size, out=size), t, out=t)
    t -= np.multiply(x < 0, 2, out=size, dtype=x.dtype)  # erfc(-x) = 2 - erfc(x), with no branch
    np.abs(t, out=out)


def _in_blocks(function: Callable[[Array, Array], None], x: Array) -> Array:
    flat, result = x.ravel(), np.empty(x.size, x.dtype)
    for start in range(0, x.size, _BLOCK):
        function(flat[start : start + _BLOCK], result[start : start + _BLOCK])
    return result.reshape(x.shape)


@kernel("Erf")
@widened
def _erf(x: Array) -> Any:
    return _in_blocks(_erf_block, x) if x.dtype == np.float32 else scipy_special().erf(x)


@kernel("Erfc")
@widened
def _erfc(x: Array) -> Any:
    return _in_blocks(_erfc_block, x) if x.dtype == np.float32 else scipy_special().erfc(x)
