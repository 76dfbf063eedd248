"""Random ops, which draw the same Philox streams as TensorFlow's CPU kernels."""

import math
import secrets
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.operands import (
    count,
    require_rank,
    require_shape,
    scalar,
    sizes,
)
from savedflow.engine.runtime.kernels.philox import BLOCKS_RESERVED_PER_VALUE, Philox
from savedflow.engine.runtime.kernels.rejection import Draws, gamma, poisson
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType

_PHILOX, _AUTO_SELECT = 1, 3

_Distribution = Callable[[Philox, int, np.dtype[Any]], Array]


class _RandomStream:
    """The generator of one stateful node, which hands each call a stretch of its own."""

    def __init__(self, seed: int, seed2: int) -> None:
        if not (seed or seed2):
            seed, seed2 = secrets.randbits(64), secrets.randbits(64)
        self._next = Philox.seeded(seed, seed2)
        self._lock = threading.Lock()

    def reserve(self, blocks: int) -> Philox:
        with self._lock:
            start, self._next = self._next, self._next.skipped(blocks)
        return start

    def reserve_for(self, values: int) -> Philox:
        return self.reserve(values * BLOCKS_RESERVED_PER_VALUE)


def _from_seed(seed: Array) -> Philox:
    require_shape(seed, (2,), "seed")
    return Philox.scrambled(*seed.tolist())


def _from_key(key: Array, counter: Array, alg: Array) -> Philox:
    if scalar(alg, "alg") not in (_PHILOX, _AUTO_SELECT):
        raise ValueError(f"random algorithm {alg} needs XLA; only Philox is supported")
    require_shape(key, (1,), "key")
    require_rank(counter, 1, "counter")
    require_shape(counter[:2], (2,), "counter")
    return Philox(key.item(), int(counter[0]) | int(counter[1]) << 64)


@kernel("StatelessRandomGetKeyCounter")
def _key_counter(seed: Array) -> tuple[Array, Array]:
    start = _from_seed(seed)
    return np.array([start.key], np.uint64), np.array([0, start.counter >> 64], np.uint64)


@kernel("StatelessRandomGetAlg")
def _algorithm() -> Array:
    return np.array(_PHILOX, np.int32)


@kernel("StatelessRandomGetKeyCounterAlg")
def _key_counter_algorithm(seed: Array) -> tuple[Array, Array, Array]:
    return (*_key_counter(seed), _algorithm())


def _draw(distribution: _Distribution, start: Philox, shape: Array, dtype: DType) -> Array:
    dims = sizes(shape)
    return distribution(start, math.prod(dims), dtype.numpy).reshape(dims)


def _register_stateless(op: str, distribution: _Distribution) -> None:
    @kernel(op)
    def seeded(shape: Array, seed: Array, *, dtype: DType) -> Array:
        return _draw(distribution, _from_seed(seed), shape, dtype)

    @kernel(f"{op}V2")
    def keyed(shape: Array, key: Array, counter: Array, alg: Array, *, dtype: DType) -> Array:
        return _draw(distribution, _from_key(key, counter, alg), shape, dtype)


def _register_stateful(op: str, distribution: _Distribution) -> None:
    @kernel(op, per_node=True)
    def build(*, seed: int, seed2: int, dtype: DType) -> Callable[[Array], Array]:
        stream = _RandomStream(seed, seed2)
        return lambda shape: _draw(
            distribution, stream.reserve_for(math.prod(sizes(shape))), shape, dtype
        )


def _full_range(start: Philox, length: int, dtype: np.dtype[Any]) -> Array:
    return start.bits(length, dtype.itemsize).view(dtype)


_register_stateless("StatelessRandomUniform", Philox.uniform)
_register_stateless("StatelessRandomNormal", Philox.normal)
_register_stateless("StatelessTruncatedNormal", Philox.truncated_normal)
_register_stateless("StatelessRandomUniformFullInt", _full_range)
_register_stateful("RandomUniform", Philox.uniform)
_register_stateful("RandomStandardNormal", Philox.normal)
_register_stateful("TruncatedNormal", Philox.truncated_normal)


def _integers(start: Philox, shape: Array, minval: Array, maxval: Array) -> Array:
    dims, low, high = sizes(shape), scalar(minval, "minval"), scalar(maxval, "maxval")
    if 0 in dims:
        return np.empty(dims, minval.dtype)
    if low >= high:
        raise ValueError(f"minval {low} must be less than maxval {high}")
    offsets = start.bits(math.prod(dims), minval.itemsize) % (high - low)
    return np.asarray(offsets.view(minval.dtype) + minval).reshape(dims)


@kernel("StatelessRandomUniformInt")
def _seeded_integers(shape: Array, seed: Array, minval: Array, maxval: Array) -> Array:
    return _integers(_from_seed(seed), shape, minval, maxval)


@kernel("StatelessRandomUniformIntV2")
def _keyed_integers(
    shape: Array, key: Array, counter: Array, alg: Array, minval: Array, maxval: Array
) -> Array:
    return _integers(_from_key(key, counter, alg), shape, minval, maxval)


@kernel("RandomUniformInt", per_node=True)
def _stateful_integers(*, seed: int, seed2: int) -> Callable[..., Array]:
    stream = _RandomStream(seed, seed2)
    return lambda shape, minval, maxval: _integers(
        stream.reserve_for(math.prod(sizes(shape))), shape, minval, maxval
    )


def _shuffled(start: Philox, value: Array) -> Array:
    if not value.ndim or len(value) < 2:
        return value
    order = list(range(len(value)))
    for position, word in enumerate(start.bits(len(order) - 1, 4).tolist()):
        other = position + word % (len(order) - position)
        order[position], order[other] = order[other], order[position]
    return value[order]


@kernel("StatelessShuffle")
def _keyed_shuffle(value: Array, key: Array, counter: Array, alg: Array) -> Array:
    return _shuffled(_from_key(key, counter, alg), value)


@kernel("RandomShuffle", per_node=True)
def _stateful_shuffle(*, seed: int, seed2: int) -> Callable[[Array], Array]:
    stream = _RandomStream(seed, seed2)
    return lambda value: _shuffled(stream.reserve((len(np.atleast_1d(value)) + 2) // 4), value)


def _categories(start: Philox, logits: Array, num_samples: Array, dtype: DType) -> Array:
    require_rank(logits, 2, "logits")
    if not logits.shape[1]:
        raise ValueError("logits must have at least one class")
    result = np.empty((len(logits), count(num_samples, "num_samples")), dtype.numpy)
    logits = np.where(np.isfinite(logits), logits.astype(np.float64), -np.inf)
    peaks = logits.max(1, keepdims=True, initial=np.finfo(np.float64).min)
    draws = start.uniform(result.size, np.dtype(np.float64)).reshape(result.shape)
    for row, totals in enumerate(np.exp(logits - peaks).cumsum(1)):
        result[row] = totals.searchsorted(draws[row] * totals[-1], "right")
    return result


@kernel("StatelessMultinomial")
def _seeded_categories(
    logits: Array, num_samples: Array, seed: Array, *, output_dtype: DType
) -> Array:
    return _categories(_from_seed(seed), logits, num_samples, output_dtype)


@kernel("Multinomial", per_node=True)
def _stateful_categories(*, seed: int, seed2: int, output_dtype: DType) -> Callable[..., Array]:
    stream = _RandomStream(seed, seed2)

    def run(logits: Array, num_samples: Array) -> Array:
        per_row = -(-count(num_samples, "num_samples") // 4) * 4 * 2  # a draw takes two words
        start = stream.reserve_for(math.prod(logits.shape[:1]) * per_row)
        return _categories(start, logits, num_samples, output_dtype)

    return run


_Sampler = Callable[[Draws, Array], Array]


def _variates(
    sampler: _Sampler, start: Philox, dims: list[int], parameters: Array, dtype: np.dtype[Any]
) -> Array:
    """Variates of shape ``dims``, which ends with the shape of the parameters."""
    require_shape(parameters, dims[len(dims) - parameters.ndim :], "the parameters")
    each = math.prod(dims[: len(dims) - parameters.ndim])
    repeated = parameters.astype(np.float64).repeat(each)
    drawn = sampler(Draws(start, repeated.size), repeated)
    return drawn.reshape(parameters.size, each).T.reshape(dims).astype(dtype)


def _stateful_variates(
    sampler: _Sampler, stream: _RandomStream, dtype: DType | None
) -> Callable[..., Array]:
    def run(shape: Array, parameters: Array) -> Array:
        dims = [*sizes(shape), *parameters.shape]
        start = stream.reserve_for(math.prod(dims))
        return _variates(
            sampler, start, dims, parameters, dtype.numpy if dtype else parameters.dtype
        )

    return run


@kernel("RandomGamma", per_node=True)
def _stateful_gamma(*, seed: int, seed2: int) -> Callable[..., Array]:
    return _stateful_variates(gamma, _RandomStream(seed, seed2), None)


@kernel("RandomPoissonV2", per_node=True)
def _stateful_poisson(*, seed: int, seed2: int, dtype: DType) -> Callable[..., Array]:
    return _stateful_variates(poisson, _RandomStream(seed, seed2), dtype)


@kernel("StatelessRandomGammaV2")
def _seeded_gamma(shape: Array, seed: Array, alpha: Array) -> Array:
    return _variates(gamma, _from_seed(seed), sizes(shape), alpha, alpha.dtype)


@kernel("StatelessRandomGammaV3")
def _keyed_gamma(shape: Array, key: Array, counter: Array, alg: Array, alpha: Array) -> Array:
    return _variates(gamma, _from_key(key, counter, alg), sizes(shape), alpha, alpha.dtype)


@kernel("StatelessRandomPoisson")
def _seeded_poisson(shape: Array, seed: Array, rate: Array, *, dtype: DType) -> Array:
    return _variates(poisson, _from_seed(seed), sizes(shape), rate, dtype.numpy)
