"""Erf and Erfc. Every GELU has one, and SciPy's would cost a transformer more than its products.

The float32 polynomials are minimax fits to SciPy's float64 functions, good to a few units in
the last place, and to 1e-5 relative far out in the tail of erfc.
"""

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
# erfc(x) = exp(-x ** 2) * t * P(t) for x >= 0, with t = 1 / (x + 3)
_ERFC = (
    -820.6155473548956,
    881.3296551487377,
    -193.9239908018971,
    82.40440578531606,
    6.548330263296446,
    5.233187526356019,
    1.6755158664429644,
    0.564468363157971,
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
    t = 1 / (np.abs(x) + 3)
    _polynomial(_ERFC, t, out)
    out *= t
    out *= np.exp(-np.square(x))
    out -= (x < 0) * np.float32(2)  # erfc(-x) = 2 - erfc(x), without a branch for each value
    np.abs(out, out=out)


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
