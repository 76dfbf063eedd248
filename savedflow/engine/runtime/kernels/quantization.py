"""Quantizing to integers, restoring from them, and doing both at once to mimic the loss."""

from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.operands import axis_of, require_shape, scalar
from savedflow.engine.runtime.kernels.precision import finite_range, round_half_away, widened
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType


def _round_half_up(x: Array) -> Any:
    return np.floor(x + 0.5)


_ROUNDINGS: dict[bytes, Any] = {
    b"HALF_TO_EVEN": np.rint,
    b"HALF_UP": _round_half_up,
    b"HALF_AWAY_FROM_ZERO": round_half_away,
}


def _bounds(x: Array, low: Array, high: Array, axis: int | None) -> tuple[Array, Array]:
    """The range of all of ``x``, or of each channel along ``axis``, shaped to broadcast.

    It is never a scalar, which NumPy 1 would widen, and so round some values to another level.
    """
    if axis is None:
        return low.reshape(1), high.reshape(1)
    along = axis_of(axis, x.ndim)
    for bound in (low, high):
        require_shape(bound, (x.shape[along],), "a bound for each channel")
    shape = (len(low), *[1] * (x.ndim - along - 1))
    return low.reshape(shape), high.reshape(shape)


def _channels(axis: int) -> int | None:
    return None if axis == -1 else axis


def _require_ordered(low: Array, high: Array) -> None:
    if (low > high).any():
        raise ValueError(f"the minimum {low.ravel()} is above the maximum {high.ravel()}")


def _nudged(low: Array, high: Array, num_bits: int, narrow_range: bool) -> tuple[Array, ...]:
    """The lowest and the highest level, the step between levels, and its inverse."""
    if not 2 <= num_bits <= 16:
        raise ValueError(f"num_bits must be between 2 and 16, but is {num_bits}")
    first, last = int(narrow_range), 2**num_bits - 1
    step, inverse = (high - low) / (last - first), (last - first) / (high - low)
    # The range is shifted by less than a step, so that zero is one of the levels.
    zero = round_half_away(np.clip(first - low / step, first, last))
    return (first - zero) * step, (last - zero) * step, step, inverse


def _fake_quant(x: Array, low: Array, high: Array, num_bits: int, narrow_range: bool) -> Array:
    bottom, top, step, inverse = _nudged(low, high, num_bits, narrow_range)
    levels = (np.clip(x, bottom, top) - bottom) * inverse - _round_half_up(-bottom * inverse)
    return np.where((low == 0) & (high == 0), 0, _round_half_up(levels) * step).reshape(x.shape)


@kernel("FakeQuantWithMinMaxArgs")
def _fake_quant_args(
    x: Array, *, min: float, max: float, num_bits: int, narrow_range: bool
) -> Array:
    if min >= max:
        raise ValueError(f"min {min} must be less than max {max}")
    return _fake_quant(
        x, np.array([min], x.dtype), np.array([max], x.dtype), num_bits, narrow_range
    )


@kernel("FakeQuantWithMinMaxVars")
def _fake_quant_vars(
    x: Array, low: Array, high: Array, *, num_bits: int, narrow_range: bool
) -> Array:
    """Divides by the step where its siblings multiply by the inverse, which decides ties."""
    bottom, top, step, _ = _nudged(*_bounds(x, low, high, None), num_bits, narrow_range)
    levels = _round_half_up((np.clip(x, bottom, top) - bottom) / step)
    return np.where(step == 0, 0, levels * step + bottom).reshape(x.shape)


@kernel("FakeQuantWithMinMaxVarsPerChannel")
def _fake_quant_channels(
    x: Array, low: Array, high: Array, *, num_bits: int, narrow_range: bool
) -> Array:
    return _fake_quant(x, *_bounds(x, low, high, -1), num_bits, narrow_range)


def _symmetric_scale(low: Array, high: Array, first: int, last: int) -> Any:
    """The largest factor that keeps the range within the levels, with zero staying zero."""
    largest = np.finfo(low.dtype).max
    return np.minimum(
        np.where(first * low > 0, first / low, largest),
        np.where(last * high > 0, last / high, largest),
    )


def integer_range(bits: int, *, signed: bool, narrow: bool) -> tuple[int, int]:
    """The lowest and highest integer that ``QuantizeAndDequantize`` rounds to."""
    return narrow - 2 ** (bits - 1) if signed else 0, 2 ** (bits - signed) - 1


@kernel("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4")
@widened
def _quantize_and_dequantize(
    x: Array,
    low: Array,
    high: Array,
    bits_input: Array | None = None,
    *,
    signed_input: bool,
    range_given: bool,
    narrow_range: bool,
    axis: int,
    num_bits: int = 0,
    round_mode: bytes = b"HALF_TO_EVEN",
) -> Any:
    bits = num_bits if bits_input is None else scalar(bits_input, "num_bits")
    if not 0 < bits < 63 - signed_input:
        raise ValueError(f"num_bits {bits} is out of range")
    first, last = integer_range(bits, signed=signed_input, narrow=narrow_range)
    if range_given:
        low, high = _bounds(x, low, high, _channels(axis))
        _require_ordered(low, high)
    else:
        kept = None if axis == -1 else axis_of(axis, x.ndim)
        others = tuple(other for other in range(x.ndim) if other != kept)
        low, high = (np.atleast_1d(f(others, keepdims=True, initial=0)) for f in (x.min, x.max))
    scale = _symmetric_scale(low, high, first, last)
    levels = np.clip(x * scale, first, last) if range_given else x * scale
    return (_ROUNDINGS[round_mode](levels) / scale).reshape(x.shape)


@kernel("QuantizeV2")
def _quantize(
    x: Array,
    min_range: Array,
    max_range: Array,
    *,
    T: DType,
    mode: bytes,
    round_mode: bytes,
    narrow_range: bool,
    axis: int,
    ensure_minimum_range: float,
) -> tuple[Array, Array, Array]:
    given_low, given_high = _bounds(x, min_range, max_range, _channels(axis))
    _require_ordered(given_low, given_high)
    least = np.maximum(1, np.maximum(np.abs(given_low), np.abs(given_high))) * ensure_minimum_range
    low = np.minimum(given_low, 0)
    high = np.maximum(np.maximum(given_high, low + least), 0)
    first, last = finite_range(T.numpy)
    if mode == b"SCALED":
        first += narrow_range
        scale = _symmetric_scale(low, high, first, last)
        low, high = first / scale, last / scale
        levels = _ROUNDINGS[round_mode](np.clip(x, low, high) * scale)
    elif mode == b"MIN_FIRST":
        scale = (last - first) / (high - low)
        levels = round_half_away(x * scale) - round_half_away(low * scale) + first
    else:
        scale = (last - first) / (high - low)
        levels = round_half_away((np.clip(x, low, high) - low) * scale + first)
    shape = () if axis == -1 else (-1,)
    result = np.clip(levels.astype(np.float64), first, last).astype(T.numpy)
    return result.reshape(x.shape), low.reshape(shape), high.reshape(shape)


@kernel("Dequantize")
def _dequantize(
    x: Array, low: Array, high: Array, *, mode: bytes, narrow_range: bool, axis: int, dtype: DType
) -> Array:
    low, high = _bounds(x, low, high, _channels(axis))
    first, last = finite_range(x.dtype)
    levels = x.astype(np.float32)
    if mode == b"SCALED":
        step = np.maximum(low / (first + narrow_range), high / last) if first else high / last
        return np.asarray(levels * step, dtype.numpy).reshape(x.shape)
    step = (high - low) / (last - first)
    if mode == b"MIN_FIRST":
        low = np.where(step == 0, low, round_half_away(low / step) * step)
    return np.asarray((levels - first) * step + low, dtype.numpy).reshape(x.shape)
