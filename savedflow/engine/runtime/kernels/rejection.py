"""Gamma and Poisson variates, by the rejection methods and from the streams of TensorFlow."""

import math
from collections.abc import Callable

import numpy as np

from savedflow.engine.runtime.kernels.philox import (
    BLOCKS_RESERVED_PER_VALUE,
    Philox,
    box_muller,
    unit_interval,
)
from savedflow.serializer.dtypes import Array

_DOUBLE = np.dtype(np.float64)
_SMALL_RATE = 10


class Draws:
    """A stretch of the stream for each output. A block makes two doubles, used last first."""

    def __init__(self, start: Philox, outputs: int) -> None:
        self._start = start
        self._offsets = np.arange(outputs) * BLOCKS_RESERVED_PER_VALUE
        self._spare_uniform, self._spare_normal = np.full((2, outputs), np.nan)

    def uniform(self, outputs: Array) -> Array:
        return self._next(outputs, self._spare_uniform, lambda bits: unit_interval(bits, _DOUBLE))

    def normal(self, outputs: Array) -> Array:
        return self._next(outputs, self._spare_normal, box_muller)

    def _next(self, outputs: Array, spare: Array, convert: Callable[[Array], Array]) -> Array:
        values = spare[outputs]
        spare[outputs] = np.nan
        lacking = np.isnan(values)
        refilled = outputs[lacking]
        pairs = convert(self._start.blocks(self._offsets[refilled]).view(np.uint64).ravel())
        self._offsets[refilled] += 1
        spare[refilled], values[lacking] = pairs[::2], pairs[1::2]
        return values


def gamma(draws: Draws, alpha: Array) -> Array:
    """Marsaglia and Tsang's method. Outside its domain, ``alpha`` gives NaN."""
    result = np.full(alpha.shape, np.nan)
    exponential = np.flatnonzero(alpha == 1)
    result[exponential] = -np.log(1 - draws.uniform(exponential))
    shifted = alpha + np.where(alpha < 1, 2 / 3, -1 / 3)
    pending = np.flatnonzero((alpha >= 0) & (alpha != 1))
    while pending.size:
        x = draws.normal(pending)
        v = (1 + x / (3 * np.sqrt(shifted[pending]))) ** 3
        tried, x, v = pending[v > 0], x[v > 0], v[v > 0]
        u, d = draws.uniform(tried), shifted[tried]
        accepted = (u < 1 - 0.0331 * x**4) | (np.log(u) < x * x / 2 + d * (1 - v + np.log(v)))
        result[tried[accepted]] = (d * v)[accepted]
        pending = pending[np.isnan(result[pending])]
    small = np.flatnonzero(alpha < 1)
    result[small] *= draws.uniform(small) ** (1 / alpha[small])
    return result


def poisson(draws: Draws, rate: Array) -> Array:
    """Knuth's product of uniforms for small rates, and Hörmann's rejection for the others."""
    result = np.where(np.isfinite(rate), 0, rate)
    pending = np.flatnonzero(rate < _SMALL_RATE)
    product = np.ones(rate.shape)
    while pending.size:
        product[pending] *= draws.uniform(pending)
        pending = pending[product[pending] > np.exp(-rate[pending])]
        result[pending] += 1
    pending = np.flatnonzero((rate >= _SMALL_RATE) & np.isfinite(rate))
    while pending.size:
        u, v = draws.uniform(pending) - 0.5, draws.uniform(pending)
        result[pending], accepted = _transformed_rejection(rate[pending], u, v)
        pending = pending[~accepted]
    return result


def _transformed_rejection(rate: Array, u: Array, v: Array) -> tuple[Array, Array]:
    b = 0.931 + 2.53 * np.sqrt(rate)
    a, margin = -0.059 + 0.02483 * b, 0.5 - np.abs(u)
    k = np.floor((2 * a / margin + b) * u + rate + 0.43)
    surely = (margin >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
    never = (k < 0) | ((margin < 0.013) & (v > margin))
    height = np.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / margin**2 + b))
    log_mass = k * np.log(rate) - rate - np.vectorize(math.lgamma)(np.maximum(k, 0) + 1)
    return k, surely | (~never & (height <= log_mass))
