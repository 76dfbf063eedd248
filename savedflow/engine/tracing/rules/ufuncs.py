"""Ufuncs. NumPy chooses the loop, so each rule gets operands already in that loop's types."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from savedflow.engine.tracing.engine import Traced, cast, lowers, op, tensor
from savedflow.engine.tracing.rules.primitives import (
    constant_of,
    elementwise,
    is_complex,
    is_float,
    widened,
)
from savedflow.engine.tracing.tracer import is_weak
from savedflow.serializer.dtypes import DType
from savedflow.serializer.graph import nesting

Rule = Callable[..., Any]
_PYTHON_TYPES = {"i": int, "f": float, "c": complex}


def _loop_type(x: Any) -> Any:
    dtype = tensor(x).dtype if hasattr(x, "dtype") or not is_weak(x) else np.dtype(type(x))
    return _PYTHON_TYPES.get(dtype.kind, dtype) if is_weak(x) else dtype


def _apply(ufunc: np.ufunc, rule: Rule, *operands: Any, dtype: Any = None) -> Any:
    types = tuple(map(_loop_type, operands))
    if object in types:
        return _on_text(ufunc, operands)
    wanted: Any = (
        {} if dtype is None else {"signature": (None,) * ufunc.nin + (dtype,) * ufunc.nout}
    )
    loop = ufunc.resolve_dtypes((*types, *[None] * ufunc.nout), **wanted)
    result = rule(*(widened(tensor(x, to)) for x, to in zip(operands, loop, strict=False)))
    return nesting.map_leaves(lambda part: tensor(part, loop[-1]), result)


def ufunc_rule(*ufuncs: np.ufunc) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        for ufunc in ufuncs:
            lowers(ufunc)(partial(_apply, ufunc, rule))
        return rule

    return register


def _on_text(ufunc: np.ufunc, operands: tuple[Any, ...]) -> Any:
    texts = [tensor(x) for x in operands]
    if all(x.dtype == object for x in texts):
        if ufunc is np.add:
            parts = np.broadcast_arrays(*texts)
            return op("StringJoin", list(parts), shape=tensor(parts[0]).dims)
        if ufunc in (np.equal, np.not_equal):
            return elementwise(_COMPARISONS[ufunc], *texts)
    raise TypeError("text takes only ==, != and + with other text. See savedflow.strings")


_DIRECT = {
    np.add: "AddV2",
    np.arccos: "Acos",
    np.arccosh: "Acosh",
    np.arcsin: "Asin",
    np.arcsinh: "Asinh",
    np.arctan: "Atan",
    np.arctan2: "Atan2",
    np.arctanh: "Atanh",
    np.cos: "Cos",
    np.cosh: "Cosh",
    np.exp: "Exp",
    np.expm1: "Expm1",
    np.log: "Log",
    np.log1p: "Log1p",
    np.maximum: "Maximum",
    np.minimum: "Minimum",
    np.multiply: "Mul",
    np.negative: "Neg",
    np.sin: "Sin",
    np.sinh: "Sinh",
    np.sqrt: "Sqrt",
    np.subtract: "Sub",
    np.tan: "Tan",
    np.tanh: "Tanh",
}
_COMPARISONS: dict[np.ufunc, str] = {
    np.equal: "Equal",
    np.greater: "Greater",
    np.greater_equal: "GreaterEqual",
    np.less: "Less",
    np.less_equal: "LessEqual",
    np.not_equal: "NotEqual",
}
_COMPOSED: dict[np.ufunc, Rule] = {
    np.conjugate: lambda x: elementwise("Conj", x) if is_complex(x) else x,
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.degrees: lambda x: x * (180 / math.pi),
    np.divmod: lambda x, y: (x // y, x % y),
    np.exp2: lambda x: 2**x,
    np.fmax: lambda x, y: np.where((x >= y) | np.isnan(y), x, y),
    np.fmin: lambda x, y: np.where((x <= y) | np.isnan(y), x, y),
    np.heaviside: lambda x, y: np.where(x == 0, y, np.maximum(np.sign(x), 0)),
    np.invert: lambda x: _negation(x) if x.dtype == bool else elementwise("Invert", x),
    np.logical_and: lambda x, y: elementwise("LogicalAnd", cast(x, bool), cast(y, bool)),
    np.logical_not: lambda x: _negation(cast(x, bool)),
    np.logical_or: lambda x, y: elementwise("LogicalOr", cast(x, bool), cast(y, bool)),
    np.logical_xor: lambda x, y: cast(x, bool) != cast(y, bool),
    np.positive: lambda x: x,
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.radians: lambda x: x * (math.pi / 180),
    np.square: lambda x: x * x,
    np.trunc: lambda x: np.where(x < 0, np.ceil(x), np.floor(x)),
}
_BITWISE = {
    np.bitwise_and: ("BitwiseAnd", "LogicalAnd"),
    np.bitwise_or: ("BitwiseOr", "LogicalOr"),
    np.bitwise_xor: ("BitwiseXor", "NotEqual"),
}
_ROUNDINGS = {np.ceil: "Ceil", np.floor: "Floor", np.rint: "Rint"}
_CLASSES = {np.isfinite: "IsFinite", np.isinf: "IsInf", np.isnan: "IsNan"}
_SCIPY = {"erf": "Erf", "erfc": "Erfc", "expit": "Sigmoid"}


def _negation(x: Any) -> Any:
    """TensorFlow's optimizer would turn LogicalNot of a > b into a <= b, which differs for NaN."""
    return elementwise("NotEqual", x, tensor(True))


def _bitwise(names: tuple[str, str], *operands: Any) -> Any:
    return elementwise(names[operands[0].dtype == bool], *operands)


def _rounding(name: str, x: Any) -> Any:
    if is_complex(x):
        return _complex(elementwise(name, x.real), elementwise(name, x.imag))
    return elementwise(name, x) if is_float(x) else x


def _classify(name: str, x: Any) -> Any:
    if is_complex(x):
        combine = np.logical_and if name == "IsFinite" else np.logical_or
        return combine(elementwise(name, x.real), elementwise(name, x.imag))
    return elementwise(name, x if is_float(x) else cast(x, np.float32))


def _compare(ufunc: np.ufunc, x: Any, y: Any, *, dtype: Any = None) -> Any:
    """Integers compare by value, also where no one type holds both."""
    kinds = [_loop_type(operand) for operand in (x, y)]
    if all(kind is int or getattr(kind, "kind", "") in ("i", "u") for kind in kinds):
        x, y = (_exact_integer(x, y), _exact_integer(y, x))
    return _apply(ufunc, partial(_compare_in_loop, ufunc), x, y, dtype=dtype)


def _exact_integer(x: Any, other: Any) -> Any:
    if type(x) is int:
        limits = np.iinfo(other.dtype)
        return x if limits.min <= x <= limits.max else np.array(x)
    return tensor(x).astype(np.int64) if is_weak(x) else x


def _compare_in_loop(ufunc: np.ufunc, x: Any, y: Any) -> Any:
    if x.dtype == y.dtype:
        return elementwise(_COMPARISONS[ufunc], x, y)
    negative, answer = (x < 0, ufunc(-1, 0)) if x.dtype.kind == "i" else (y < 0, ufunc(0, -1))
    return np.where(negative, answer, ufunc(cast(x, np.uint64), cast(y, np.uint64)))


def _special(function: str, name: str, x: Any) -> Any:
    """SciPy is asked for the result's type, which differs between its versions."""
    from scipy import special

    x = tensor(x)
    return elementwise(name, cast(x, getattr(special, function)(np.empty(0, x.dtype)).dtype))


def _register_tables() -> None:
    families: list[tuple[Rule, dict[Any, Any]]] = [
        (elementwise, _DIRECT),
        (_bitwise, _BITWISE),
        (_rounding, _ROUNDINGS),
        (_classify, _CLASSES),
    ]
    for rule, table in families:
        for ufunc, name in table.items():
            ufunc_rule(ufunc)(partial(rule, name))
    for ufunc, rule in _COMPOSED.items():
        ufunc_rule(ufunc)(rule)
    for ufunc in _COMPARISONS:
        lowers(ufunc)(partial(_compare, ufunc))
    for special, name in _SCIPY.items():
        lowers(special)(partial(_special, special, name))


_register_tables()


def _complex(real: Any, imaginary: Any) -> Any:
    return elementwise("Complex", real, imaginary, Tout=DType.of(np.result_type(real.dtype, 1j)))


def complex_part(name: str, x: Any) -> Any:
    return elementwise(name, x, Tout=DType.of(np.finfo(x.dtype).dtype))


@ufunc_rule(np.absolute, np.fabs)
def _absolute(x: Any) -> Any:
    if is_complex(x):
        return complex_part("ComplexAbs", x)
    return x if x.dtype.kind in "bu" else elementwise("Abs", x)


@ufunc_rule(np.divide)
def _divide(x: Any, y: Any) -> Any:
    """The optimizer turns RealDiv by a constant into a product, and 49 / 49 is then below 1."""
    divisor = constant_of(y)
    fixed = divisor is not None and is_float(y) and divisor.all()
    return elementwise("DivNoNan" if fixed else "RealDiv", x, y)


@ufunc_rule(np.sign)
def _sign(x: Any) -> Any:
    return x != 0 if x.dtype.kind == "u" else elementwise("Sign", x)


@ufunc_rule(np.signbit)
def _signbit(x: Any) -> Any:
    bits = DType.of(f"int{8 * x.dtype.itemsize}")
    return op("Bitcast", _without_gradient(x), shape=x.value.dims, type=bits) < 0


def _without_gradient(x: Any) -> Any:
    return op("StopGradient", x, shape=x.value.dims)


@ufunc_rule(np.copysign)
def _copysign(x: Any, y: Any) -> Any:
    return np.where(np.signbit(y), -abs(x), abs(x))


@ufunc_rule(np.hypot)
def _hypot(x: Any, y: Any) -> Any:
    return np.where(np.isinf(x) | np.isinf(y), np.inf, abs(_complex(x, y)))


@ufunc_rule(np.reciprocal)
def _reciprocal(x: Any) -> Any:
    return elementwise("Reciprocal", x) if x.dtype.kind in "fc" else np.where(abs(x) == 1, x, 0)


@ufunc_rule(np.power, np.float_power)
def _power(x: Any, y: Any) -> Any:
    exponent = constant_of(y)
    if exponent is not None and exponent.ndim == 0 and exponent == 2:
        return x * x
    if exponent is not None and y.dtype.kind == "i" and (exponent < 0).any():
        raise ValueError("integers cannot be raised to negative integer powers. Use floats")
    return elementwise("Pow", x, y)


@lowers(np.nextafter)
def _nextafter(x: Any, y: Any) -> Any:
    result = _apply(np.nextafter, partial(elementwise, "NextAfter"), x, y)
    if result.dtype.itemsize >= 4:
        return result
    # TensorFlow has no kernel for narrow floats, whose neighbours differ by one in their bits.
    x, y = (tensor(operand, result.dtype) for operand in (x, y))
    bits = op("Bitcast", _without_gradient(x), shape=x.value.dims, type=DType.int16)
    away = np.where((x < y) == (x > 0), bits + 1, bits - 1)
    bits = np.where(x == 0, np.where(y > 0, np.int16(1), np.int16(-32767)), away)
    stepped = op("Bitcast", bits, shape=tensor(bits).value.dims, type=x.value.type)
    return np.where((x == y) | np.isnan(result), result, _without_gradient(stepped))


def _logarithm(base: int, x: Any) -> Any:
    """Exact for the powers of ``base``, which a quotient of logarithms misses by a bit."""
    if is_complex(x):
        return np.log(x) / math.log(base)
    x = cast(x, np.float64)
    quotient = np.log(x) / math.log(base)
    whole = np.rint(quotient)
    exact = np.isfinite(whole) & (base**whole == x)
    return quotient + _without_gradient(np.where(exact, whole - quotient, 0))


ufunc_rule(np.log2)(partial(_logarithm, 2))
ufunc_rule(np.log10)(partial(_logarithm, 10))


@ufunc_rule(np.logaddexp)
def _logaddexp(x: Any, y: Any) -> Any:
    high, low = np.where(x > y, x, y), np.where(x > y, y, x)
    return high + np.log1p(np.exp(np.where(np.isinf(high) & (low == high), 0, low - high)))


def _divide_integers(name: str, x: Any, y: Any) -> Any:
    """NumPy gives 0 for a divisor of 0, where TensorFlow fails."""
    divisor = constant_of(y)
    if divisor is not None and divisor.all():
        return elementwise(name, x, y)
    return np.where(y == 0, 0, elementwise(name, x, np.where(y == 0, 1, y)))


@ufunc_rule(np.remainder)
def _remainder(x: Any, y: Any) -> Any:
    return elementwise("FloorMod", x, y) if is_float(x) else _divide_integers("FloorMod", x, y)


@ufunc_rule(np.fmod)
def _fmod(x: Any, y: Any) -> Any:
    if is_float(x):
        return np.sign(x) * (abs(x) % abs(y))
    floored = x % y
    return np.where((floored != 0) & ((x < 0) != (y < 0)), floored - y, floored)


@ufunc_rule(np.floor_divide)
def _floor_divide(x: Any, y: Any) -> Any:
    """For floats, TensorFlow floors the rounded quotient: 1 // 0.1 is 10 there and 9 here."""
    if not is_float(x):
        return _divide_integers("FloorDiv", x, y)
    rest = np.fmod(x, y)
    quotient = np.rint((x - rest) / y) - ((rest != 0) & ((y < 0) != (rest < 0)))
    return np.where(y == 0, np.floor(x / y), quotient)


def _shift(name: str, x: Any, y: Any) -> Any:
    """TensorFlow clamps the distance, where NumPy shifts every bit out."""
    gone = np.where(x < 0, -1, 0).astype(x.dtype) if name == "RightShift" else 0
    return np.where((y < 0) | (y >= 8 * x.dtype.itemsize), gone, elementwise(name, x, y))


ufunc_rule(np.left_shift)(partial(_shift, "LeftShift"))
ufunc_rule(np.right_shift)(partial(_shift, "RightShift"))


def _outer(ufunc: np.ufunc, x: Traced, y: Traced) -> Any:
    return ufunc(x[(..., *[None] * y.ndim)], y)


for _ufunc in (np.add, np.subtract, np.multiply, np.equal, np.maximum, np.minimum):
    lowers(_ufunc.outer)(partial(_outer, _ufunc))


@lowers(np.angle)
def _angle(z: Traced, deg: bool = False) -> Any:
    angle = np.arctan2(z.imag, z.real)
    return np.degrees(angle) if deg else angle


@lowers(np.polyval)
def _polyval(p: Traced, x: Traced) -> Any:
    total = np.zeros_like(x)
    for coefficient in p:
        total = total * x + coefficient
    return total
