"""Element-wise functions that are not ufuncs: choosing, clipping, rounding and types."""

from typing import Any

import numpy as np

from savedflow.engine.tracing.engine import Traced, lowers, op, promote, result_type, tensor
from savedflow.engine.tracing.rules.primitives import broadcast_dims, is_complex, is_float
from savedflow.engine.tracing.rules.ufuncs import complex_part

lowers(np.result_type)(
    lambda *items: result_type(*(np.dtype(x) if isinstance(x, str) else x for x in items))
)


@lowers(np.can_cast)
def _can_cast(from_: Traced, to: Any, casting: Any = "safe") -> bool:
    return bool(np.can_cast(from_.dtype, to, casting))


@lowers(np.astype)
def _astype(x: Traced, dtype: Any, *, copy: bool = True, device: Any = None) -> Any:
    return tensor(x, dtype)


@lowers(np.where)
def _where(condition: Traced, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(condition)
    x, y = promote(*choices)
    return op("SelectV2", tensor(condition, bool), x, y, shape=broadcast_dims(condition, x, y))


@lowers(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    result, *choices = promote(default, *choicelist)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = np.where(condition, choice, result)
    return result


@lowers(np.clip)
def _clip(
    a: Traced, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if a.dtype.kind in "iu":  # a Python bound beyond the type's range is no bound
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    a = tensor(a, result_type(a, *(bound for bound in (low, high) if bound is not None)))
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


@lowers(np.round, np.around)
def _round(a: Traced, decimals: int = 0) -> Any:
    if a.dtype.kind in "iu" and decimals >= 0:
        return a
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        return (np.rint(a / scale) * scale).astype(a.dtype)
    return np.rint(a * scale) / scale if decimals else np.rint(a)


@lowers(np.real, view=True)
def _real(val: Traced) -> Any:
    return complex_part("Real", val) if is_complex(val) else val


@lowers(np.imag, view=True)
def _imag(val: Traced) -> Any:
    return complex_part("Imag", val) if is_complex(val) else np.zeros_like(val)


@lowers(np.nan_to_num)
def _nan_to_num(x: Traced, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if is_complex(x):
        raise TypeError("complex values cannot be traced through this. Treat each part on its own")
    if not is_float(x):
        return x
    limits = np.finfo(x.dtype)
    values = [
        nan,
        limits.max if posinf is None else posinf,
        limits.min if neginf is None else neginf,
    ]
    cases = [np.isnan(x), x == np.inf, x == -np.inf]
    return np.select(cases, [tensor(value, x.dtype) for value in values], x)


@lowers(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = promote(a, b, 1.0)[:2]
    close = ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


@lowers(np.allclose)
def _allclose(*args: Any, **options: Any) -> Any:
    return _isclose(*args, **options).all()
