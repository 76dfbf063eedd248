"""Special functions. SciPy is slow to import, so only a model that has one pays for it."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.operands import require_shape
from savedflow.engine.runtime.kernels.precision import widened
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array

_SCIPY_NAMES = {
    "BesselI0": "i0",
    "BesselI0e": "i0e",
    "BesselI1": "i1",
    "BesselI1e": "i1e",
    "BesselJ0": "j0",
    "BesselJ1": "j1",
    "Dawsn": "dawsn",
    "Digamma": "digamma",
    "Erfinv": "erfinv",
    "Lgamma": "gammaln",
    "Ndtri": "ndtri",
    "Spence": "spence",
}
# TensorFlow continues these to the left of their pole at zero with the value at the pole.
_WITH_POLE = ("K0", "K0e", "K1", "K1e", "Y0", "Y1")


@functools.cache
def scipy_special() -> Any:
    return importlib.import_module("scipy.special")


def _from_scipy(name: str) -> Callable[..., Any]:
    return widened(lambda *inputs: getattr(scipy_special(), name)(*inputs))


def _with_pole(name: str) -> Callable[..., Any]:
    return widened(lambda x: getattr(scipy_special(), name)(np.maximum(x, 0)))


for _op, _name in _SCIPY_NAMES.items():
    kernel(_op)(_from_scipy(_name))
for _name in _WITH_POLE:
    kernel(f"Bessel{_name}")(_with_pole(_name.lower()))


@kernel("Zeta")
def _zeta(x: Array, q: Array) -> Array:
    # At a pole, only an even power tends to the same infinity from both sides.
    undefined = (q <= 0) & (q == np.floor(q)) & (x % 2 != 0) & (x != 1)
    return np.where(undefined, np.nan, scipy_special().zeta(x, q))


@kernel("Polygamma")
def _polygamma(a: Array, x: Array) -> Array:
    factor = (-1) ** (a + 1) * scipy_special().gamma(a + 1)
    result = np.where(a == 0, scipy_special().digamma(x), factor * _zeta(a + 1, x))
    return np.where((a < 0) | (a != np.floor(a)) | ((a == 0) & (x == 0)), np.nan, result).astype(
        x.dtype
    )


@kernel("Igamma")
@widened
def _igamma(a: Array, x: Array) -> Array:
    return np.where(x == 0, 0, np.where(a > 0, scipy_special().gammainc(a, x), np.nan))


@kernel("Igammac")
@widened
def _igammac(a: Array, x: Array) -> Array:
    return np.where(a > 0, scipy_special().gammaincc(a, x), np.nan)


@kernel("Betainc")
def _betainc(a: Array, b: Array, x: Array) -> Any:
    tensors = [item for item in (a, b, x) if item.ndim]
    for item in tensors:
        require_shape(item, tensors[0].shape, "every input that is not a scalar")
    # With one parameter at zero, all of the mass is at one end.
    degenerate = (np.fmin(a, b) == 0) & (a != b) & ~((x < 0) | (x > 1))
    at_end = ((x == 0) | (x == 1)) & ~(np.fmin(a, b) <= 0)
    return np.where(degenerate, a == 0, np.where(at_end, x, scipy_special().betainc(a, b, x)))


@kernel("Expint")
def _expint(x: Array) -> Array:
    return np.where(x < 0, np.nan, scipy_special().expi(x))


@kernel("FresnelSin")
def _fresnel_sin(x: Array) -> Any:
    return scipy_special().fresnel(x)[0]


@kernel("FresnelCos")
def _fresnel_cos(x: Array) -> Any:
    return scipy_special().fresnel(x)[1]
