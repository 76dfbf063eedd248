"""Ops for every NumPy type, cast around the types that TensorFlow's CPU kernels lack."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from savedflow.engine.tracing import dims
from savedflow.engine.tracing.engine import cast, op, ops, tensor
from savedflow.engine.tracing.tracer import Tracer

_SIGNED_ONLY = {"Neg", "Pow"}
_WIDE_ONLY = {"MatMul", "BatchMatMulV2", "Einsum"}
_TAKES_ANY = {"Equal", "NotEqual", "LogicalAnd", "LogicalOr", "All", "Any"}
_TAKES_COMPLEX = {"AddV2", "Sub", "Mul", "RealDiv", "Sum", "Prod", "Mean", "Cumsum", "Cumprod"}
_TAKES_COMPLEX |= {"Sqrt", "Exp", "Expm1", "Log", "Log1p", "Sign", "Reciprocal", "Conj", "Sigmoid"}
_TAKES_COMPLEX |= {"Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh", "Real", "Imag", "ComplexAbs"}
_TAKES_COMPLEX |= {"Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh", *_SIGNED_ONLY, *_WIDE_ONLY}


def is_float(x: Any) -> bool:
    """Also true of bfloat16 and its kin, which NumPy gives no kind."""
    return "float" in x.dtype.name


def is_complex(x: Any) -> bool:
    return bool(x.dtype.kind == "c")


def widened(x: Any) -> Any:
    """Narrow floats as float32, in which NumPy also computes them."""
    return cast(x, np.float32) if is_float(x) and x.dtype.itemsize < 4 else x


def _for_kernel(name: str, x: Any) -> Any:
    """``x`` in a type that the kernel has. Integers wrap around alike in any wider type."""
    if name in _TAKES_ANY:
        return x
    if x.dtype == object or (is_complex(x) and name not in _TAKES_COMPLEX):
        raise TypeError(f"{x.spec.type} values cannot be traced through this. Use real numbers")
    narrow = name in _WIDE_ONLY and x.dtype.kind == "i" and x.dtype.itemsize < 4
    unsigned = name in _SIGNED_ONLY | _WIDE_ONLY and x.dtype.kind == "u"
    return cast(x, np.int64) if x.dtype == bool or narrow or unsigned else widened(x)


def compute(name: str, operands: Sequence[Any], *extra: Any, shape: Any, **attrs: Any) -> Any:
    """``op`` on operands of one type. If the kernel needed another, the result is cast back."""
    inputs = [_for_kernel(name, x) for x in operands]
    result = op(name, *([inputs] if name == "Einsum" else inputs), *extra, shape=shape, **attrs)
    indexes = name in ("ArgMax", "ArgMin", "LowerBound", "UpperBound")
    same_type = result.dtype == inputs[0].dtype and not indexes
    return cast(result, operands[0].dtype) if same_type else result


def broadcast_dims(*operands: Tracer) -> Any:
    unranked = any(x.value.dims is None for x in operands)
    return None if unranked else dims.broadcast(*(x.dims for x in operands))


def elementwise(name: str, *operands: Any, **attrs: Any) -> Any:
    return compute(name, operands, shape=broadcast_dims(*operands), **attrs)


def axes_of(x: Any, axis: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def replaced(items: Sequence[Any], position: int, *new: Any) -> tuple[Any, ...]:
    return (*items[:position], *new, *items[position + 1 :])


def positions(count: Any) -> Any:
    """``np.arange(count)`` as an op, so that even a long fixed range stays out of the file."""
    return op("Range", np.int64(0), tensor(count, np.int64), np.int64(1), shape=[count])


def require(condition: Any, message: str) -> None:
    """Fail where NumPy would and TensorFlow's op would not: now if known, else when run."""
    if isinstance(condition, Tracer):
        ops("Assert", condition, [message], shapes=[])
    elif not condition:
        raise ValueError(message)


def constant_of(x: Any) -> Any:
    """The array behind ``x`` if it is known while tracing, else ``None``."""
    return tensor(x).value.constant
