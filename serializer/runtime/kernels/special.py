"""Special functions. SciPy is slow to import, so only a model that has one pays for it."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from savedflow.serializer.dtypes import Array
from savedflow.serializer.runtime.kernels.operands import require_shape
from savedflow.serializer.runtime.kernels.precision import widened
from savedflow.serializer.runtime.registry import kernel

_SCIPY_NAMES = {
    "BesselI0": "i0",
    "BesselI0e": "i0e",
    "BesselI1": "i1",
    "BesselI1e": "i1e",
    "BesselJ0": "j0",
    "BesselJ1": "j1",
    "BesselK0": "k0",
    "BesselK0e": "k0e",
    "BesselK1": "k1",
    "BesselK1e": "k1e",
    "BesselY0": "y0",
    "BesselY1": "y1",
    "Dawsn": "dawsn",
    "Erf": "erf",
    "Erfc": "erfc",
    "Erfinv": "erfinv",
    "Lgamma": "gammaln",
    "Ndtri": "ndtri",
    "Spence": "spence",
    "Zeta": "zeta",
}


@functools.cache
def _scipy() -> Any:
    return importlib.import_module("scipy.special")


def _from_scipy(name: str) -> Callable[..., Any]:
    return widened(lambda *inputs: getattr(_scipy(), name)(*inputs))


for _op, _name in _SCIPY_NAMES.items():
    kernel(_op)(_from_scipy(_name))


@kernel("Digamma")
@widened
def _digamma(x: Array) -> Array:
    return np.where(x == 0, np.nan, _scipy().digamma(x))


@kernel("Polygamma")
def _polygamma(a: Array, x: Array) -> Array:
    result = np.where(a == 0, _digamma(x), _scipy().polygamma(a, x))
    return np.where((a < 0) | (a != np.floor(a)), np.nan, result).astype(x.dtype)


@kernel("Igamma")
@widened
def _igamma(a: Array, x: Array) -> Array:
    return np.where(x == 0, 0, np.where(a > 0, _scipy().gammainc(a, x), np.nan))


@kernel("Igammac")
@widened
def _igammac(a: Array, x: Array) -> Array:
    return np.where(a > 0, _scipy().gammaincc(a, x), np.nan)


@kernel("Betainc")
def _betainc(a: Array, b: Array, x: Array) -> Array:
    tensors = [item for item in (a, b, x) if item.ndim]
    for item in tensors:
        require_shape(item, tensors[0].shape, "every input that is not a scalar")
    return np.where((a > 0) & (b > 0), _scipy().betainc(a, b, x), np.nan)


@kernel("Expint")
def _expint(x: Array) -> Array:
    return np.where(x < 0, np.nan, _scipy().expi(x))


@kernel("FresnelSin")
def _fresnel_sin(x: Array) -> Any:
    return _scipy().fresnel(x)[0]


@kernel("FresnelCos")
def _fresnel_cos(x: Array) -> Any:
    return _scipy().fresnel(x)[1]
