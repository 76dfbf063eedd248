"""Arithmetic, comparison, logic and casts, element by element."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.operands import require_shape
from savedflow.engine.runtime.kernels.precision import float_info, is_integer, widen, widened
from savedflow.engine.runtime.kernels.variants import add_variants
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType

_UNARY: dict[str, Callable[[Array], Any]] = {
    "Abs": np.abs,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Angle": np.angle,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Ceil": np.ceil,
    "ComplexAbs": np.abs,
    "Conj": np.conj,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Floor": np.floor,
    "Imag": np.imag,
    "Inv": np.reciprocal,
    "Invert": np.invert,
    "IsFinite": np.isfinite,
    "IsInf": np.isinf,
    "IsNan": np.isnan,
    "Log": np.log,
    "Log1p": np.log1p,
    "LogicalNot": np.logical_not,
    "Neg": np.negative,
    "Real": np.real,
    "Reciprocal": np.reciprocal,
    "Rint": np.rint,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Sqrt": np.sqrt,
    "Square": np.square,
    "Tan": np.tan,
    "Tanh": np.tanh,
}

_BINARY: dict[str, Callable[[Array, Array], Any]] = {
    "Add": np.add,
    "AddV2": np.add,
    "Atan2": np.arctan2,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "LogicalAnd": np.logical_and,
    "LogicalOr": np.logical_or,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Mul": np.multiply,
    "NextAfter": np.nextafter,
    "Sub": np.subtract,
}


def _register_tables() -> None:
    # A ufunc's own keywords, such as dtype, must not be mistaken for attributes.
    def unary(function: Callable[[Array], Any]) -> Callable[[Array], Any]:
        return lambda x: function(x)

    def binary(function: Callable[[Array, Array], Any]) -> Callable[[Array, Array], Any]:
        return lambda x, y: function(x, y)

    for op, of_one in _UNARY.items():
        kernel(op)(unary(of_one))
    for op, of_two in _BINARY.items():
        kernel(op)(binary(of_two))


_register_tables()


@kernel("Rsqrt")
@widened
def _rsqrt(x: Array) -> Any:
    return 1 / np.sqrt(x)


@kernel("Round")
def _round(x: Array) -> Any:
    return x if is_integer(x) else np.rint(x)


@kernel("AddN", "AccumulateNV2")
def _add_n(inputs: list[Array]) -> Any:
    for item in inputs:
        require_shape(item, inputs[0].shape, "every input")
    if inputs[0].dtype == object:
        return functools.reduce(add_variants, inputs)
    total = functools.reduce(np.add, map(widen, inputs))
    return total.astype(inputs[0].dtype, copy=False)


def _require_divisor(x: Array, y: Array) -> None:
    if is_integer(y) and x.size and not y.all():
        raise ValueError("integer division by zero")


@kernel("Div", "RealDiv")
def divide(x: Array, y: Array) -> Any:
    """Division as in C: integers round toward zero."""
    if not is_integer(x):
        return np.divide(x, y)
    _require_divisor(x, y)
    return (x - np.fmod(x, y)) // y


@kernel("TruncateDiv")
def _truncate_div(x: Array, y: Array) -> Any:
    return divide(x, y) if is_integer(x) else np.trunc(x / y)


@kernel("FloorDiv")
def _floor_div(x: Array, y: Array) -> Any:
    _require_divisor(x, y)
    # The quotient is rounded before it is floored, so 1 // 0.1 is 10, where NumPy has 9.
    return x // y if is_integer(x) else np.floor(x / y)


@kernel("FloorMod")
def _floor_mod(x: Array, y: Array) -> Any:
    _require_divisor(x, y)
    return np.mod(x, y)


@kernel("Mod", "TruncateMod")
def _truncate_mod(x: Array, y: Array) -> Any:
    _require_divisor(x, y)
    return np.fmod(x, y)


def _zero_with(guard: int, rule: Callable[[Array, Array], Any]) -> Callable[..., Array]:
    """``rule``, but zero wherever input number ``guard`` is."""
    return lambda x, y: np.where((x, y)[guard] == 0, np.zeros((), x.dtype), rule(x, y))


kernel("DivNoNan")(_zero_with(1, np.divide))
kernel("MulNoNan")(_zero_with(1, np.multiply))
kernel("Xdivy")(_zero_with(0, np.divide))
kernel("Xlogy")(_zero_with(0, lambda x, y: x * np.log(y)))
kernel("Xlog1py")(_zero_with(0, lambda x, y: x * np.log1p(y)))


@kernel("Pow")
@widened
def _pow(x: Array, y: Array) -> Any:
    if y.ndim == 0 and y.item() == 3:  # GELU's cube, on which pow() is many times slower
        return x * x * x
    if y.size == 1 and y.item() == 0.5:  # NumPy takes a square root, which has no value at -inf
        return np.where(x == -np.inf, np.inf, np.power(x, y))
    return np.power(x, y)


@kernel("SquaredDifference")
def _squared_difference(x: Array, y: Array) -> Any:
    difference = x - y
    difference *= difference.conj() if x.dtype.kind == "c" else difference
    return difference


@kernel("ClipByValue")
def _clip_by_value(t: Array, low: Array, high: Array) -> Any:
    for bound in (low, high):
        if bound.ndim:
            require_shape(bound, t.shape, "a bound that is not a scalar")
    return np.maximum(np.minimum(t, high), low)


@kernel("Equal")
def _equal(x: Array, y: Array, *, incompatible_shape_error: bool) -> Any:
    try:
        return np.equal(x, y)
    except ValueError:
        if incompatible_shape_error:
            raise
        return np.False_


@kernel("NotEqual")
def _not_equal(x: Array, y: Array, *, incompatible_shape_error: bool) -> Any:
    return np.logical_not(_equal(x, y, incompatible_shape_error=incompatible_shape_error))


@kernel("ApproximateEqual")
def _approximate_equal(x: Array, y: Array, *, tolerance: float) -> Any:
    require_shape(y, x.shape, "y")
    return np.abs(x - y) <= tolerance


def _shift(y: Array) -> Any:
    return np.clip(y, y.dtype.type(0), y.dtype.type(8 * y.itemsize - 1))


@kernel("LeftShift")
def _left_shift(x: Array, y: Array) -> Any:
    return x << _shift(y)


@kernel("RightShift")
def _right_shift(x: Array, y: Array) -> Any:
    return x >> _shift(y)


@kernel("Sign")
def _sign(x: Array) -> Any:
    """NumPy 1 gives a complex number the sign of its real part."""
    return np.where(x == 0, x, x / np.abs(x)) if x.dtype.kind == "c" else np.sign(x)


@kernel("PopulationCount")
def _population_count(x: Array) -> Any:
    bits = np.unpackbits(x.ravel().view(np.uint8))
    return bits.reshape(*x.shape, 8 * x.itemsize).sum(-1, np.uint8)


@kernel("Complex")
def _complex(real: Array, imag: Array) -> Array:
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), f"c{2 * real.itemsize}")
    result.real, result.imag = real, imag
    return result


def _truncated(x: Array, target: np.dtype[Any]) -> Array:
    """``x`` without the bits of its mantissa that ``target`` has no room for."""
    spare = float_info(x.dtype).nmant - float_info(target).nmant
    if spare <= 0:
        return x
    if x.dtype.kind == "c":
        return _complex(_truncated(x.real, target), _truncated(x.imag, target))
    bits = x.view(f"u{x.itemsize}") >> spare << spare
    return np.where(np.isnan(x), x, bits.view(x.dtype))


@kernel("Cast")
def _cast(x: Array, *, DstT: DType, Truncate: bool) -> Array:
    target = DstT.numpy
    if x.dtype == target:
        return x
    if "O" in (x.dtype.kind, target.kind):
        raise ValueError(f"cannot cast {DType.of(x.dtype)} to {DstT}")
    if x.dtype.kind == "c" and target.kind not in "cb":
        x = x.real
    if Truncate and x.dtype.kind not in "iub" and target.kind not in "iub":
        x = _truncated(x, target)
    return x.astype(target)


@kernel("Bitcast")
def _bitcast(x: Array, *, type: DType) -> Array:
    target = type.numpy
    if x.itemsize == target.itemsize:
        return x.view(target)
    if x.itemsize > target.itemsize:
        return np.ascontiguousarray(x[..., None]).view(target)
    require_shape(x, (*x.shape[:-1], target.itemsize // x.itemsize), "input")
    return np.ascontiguousarray(x).view(target)[..., 0]
