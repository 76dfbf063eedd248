"""Arithmetic on float16 and bfloat16, which is done in float32 and rounded once."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from savedflow.serializer.dtypes import Array


def _is_narrow(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize == 2 and dtype.kind not in "iu"


def widen(x: Array) -> Array:
    """``x`` as float32 if it is a 16-bit float, and otherwise as it is."""
    return x.astype(np.float32) if _is_narrow(x.dtype) else x


def widened(function: Callable[..., Any]) -> Callable[..., Any]:
    """Run a kernel on wide inputs, and round its outputs to the type of its first input."""

    @functools.wraps(function)
    def call(*inputs: Array, **attrs: Any) -> Any:
        dtype = inputs[0].dtype
        if not _is_narrow(dtype):
            return function(*inputs, **attrs)
        result = function(*map(widen, inputs), **attrs)
        if isinstance(result, tuple):
            return tuple(item.astype(dtype) for item in result)
        return result.astype(dtype)

    return call


def round_half_away(x: Array) -> Any:
    whole = np.trunc(x)
    return whole + np.sign(x) * (np.abs(x - whole) >= 0.5)


def is_integer(x: Array) -> bool:
    return x.dtype.kind in "iu"


def float_info(dtype: np.dtype[Any]) -> Any:
    """``np.finfo``, also for the types that NumPy lacks."""
    if issubclass(dtype.type, np.inexact):
        return np.finfo(dtype)
    import ml_dtypes  # slow to import, and few models need it

    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def finite_range(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """The lowest and highest finite values of a real type."""
    limits: Any = np.iinfo(dtype) if dtype.kind in "iu" else float_info(dtype)
    return limits.min, limits.max


def whole_range(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """The lowest and highest values of a real type, which for floats are infinite."""
    return finite_range(dtype) if dtype.kind in "iu" else (-np.inf, np.inf)


def lowest(dtype: np.dtype[Any]) -> Any:
    return finite_range(dtype)[0]
