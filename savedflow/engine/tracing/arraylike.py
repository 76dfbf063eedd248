"""NumPy's operators and methods, for anything that can give its value as an array."""

import operator
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from savedflow.serializer.dtypes import Array
from savedflow.serializer.errors import InvalidArgumentError


def unwrap(value: Any) -> Any:
    """``value`` with every array-like in its lists, tuples and slices read."""
    if isinstance(value, ArrayLike):
        return value.read_value()
    if isinstance(value, slice):
        return slice(*unwrap((value.start, value.stop, value.step)))
    return type(value)(map(unwrap, value)) if type(value) in (list, tuple) else value


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


def _unary(ufunc: np.ufunc) -> Callable[[Any], Any]:
    return lambda self: self.apply_operator(ufunc, self)


def _binary(ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    return lambda self, other: self.apply_operator(ufunc, self, other)


def _arithmetic(ufunc: np.ufunc) -> tuple[Callable[[Any, Any], Any], ...]:
    """The plain, reflected and in-place forms of an operator."""
    return (
        _binary(ufunc),
        lambda self, other: self.apply_operator(ufunc, other, self),
        lambda self, other: self.apply_in_place(ufunc, other),
    )


def _conversion(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda self: convert(self.read_value())


def _one_or_many(items: tuple[Any, ...]) -> Any:
    return items[0] if len(items) == 1 else items


class ArrayLike:
    """Behaves as the array, or inside a trace the traced value, that ``read_value`` gives."""

    def read_value(self) -> Any:
        raise NotImplementedError

    def apply_operator(self, ufunc: np.ufunc, *operands: Any) -> Any:
        return ufunc(*operands)

    def apply_in_place(self, ufunc: np.ufunc, other: Any) -> Any:
        raise InvalidArgumentError(
            f"A {type(self).__name__} cannot change through an operator such as +=. "
            "Use assign() or assign_add()."
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return getattr(ufunc, method)(*unwrap(inputs), **{k: unwrap(v) for k, v in kwargs.items()})

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        value = self.read_value()
        if isinstance(value, ArrayLike):
            return value.__array_function__(function, types, args, kwargs)
        return function(*unwrap(args), **{k: unwrap(v) for k, v in kwargs.items()})

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        value = self.read_value()
        return np.asarray(value, dtype) if copy is None else np.array(value, dtype, copy=copy)

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        return np

    def __getitem__(self, key: Any) -> Any:
        return self.read_value()[unwrap(key)]

    def __iter__(self) -> Iterator[Any]:
        yield from self.read_value()

    def __len__(self) -> int:
        return len(self.read_value())

    def __hash__(self) -> int:
        return id(self)

    @property
    def dtype(self) -> Any:
        return self.read_value().dtype

    @property
    def shape(self) -> Any:
        return np.shape(self)

    ndim = property(np.ndim)
    size = property(np.size)
    real = property(np.real)
    imag = property(np.imag)
    T = property(np.transpose)
    mT = property(lambda self: np.swapaxes(self, -1, -2))
    device = "cpu"

    def astype(self, dtype: Any, *, copy: bool = True) -> Any:
        value = self.read_value()
        if not copy and self.dtype == dtype:
            return value
        if isinstance(value, ArrayLike):
            return np.astype(value, dtype)  # type: ignore[call-overload]
        return value.astype(dtype)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return np.reshape(self, _one_or_many(shape), **options)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, _one_or_many(axes) if axes else None)

    def flatten(self, order: Any = "C") -> Any:
        return np.copy(np.ravel(self, order))

    def clip(self, min: Any = None, max: Any = None, **options: Any) -> Any:
        return np.clip(self, min, max, **options)

    def compress(self, condition: Any, axis: int | None = None) -> Any:
        return np.compress(condition, self, axis)

    def item(self, *index: Any) -> Any:
        return np.asarray(self).item(*index)

    def tolist(self) -> Any:
        return np.asarray(self).tolist()

    all, any = _method(np.all), _method(np.any)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    conj = conjugate = _method(np.conjugate)
    copy, ravel, squeeze = _method(np.copy), _method(np.ravel), _method(np.squeeze)
    cumprod, cumsum = _method(np.cumprod), _method(np.cumsum)
    diagonal, dot, trace = _method(np.diagonal), _method(np.dot), _method(np.trace)
    max, min, prod, sum = _method(np.max), _method(np.min), _method(np.prod), _method(np.sum)
    mean, std, var = _method(np.mean), _method(np.std), _method(np.var)
    nonzero, searchsorted = _method(np.nonzero), _method(np.searchsorted)
    repeat, round, take = _method(np.repeat), _method(np.round), _method(np.take)
    swapaxes = _method(np.swapaxes)

    __bool__, __index__ = _conversion(bool), _conversion(operator.index)
    __int__, __float__, __complex__ = _conversion(int), _conversion(float), _conversion(complex)

    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)
    __eq__, __ne__ = _binary(np.equal), _binary(np.not_equal)
    __lt__, __le__ = _binary(np.less), _binary(np.less_equal)
    __gt__, __ge__ = _binary(np.greater), _binary(np.greater_equal)
    __add__, __radd__, __iadd__ = _arithmetic(np.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply)
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic(np.matmul)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic(np.remainder)
    __divmod__, __rdivmod__ = _arithmetic(np.divmod)[:2]
    __pow__, __rpow__, __ipow__ = _arithmetic(np.power)
    __and__, __rand__, __iand__ = _arithmetic(np.bitwise_and)
    __or__, __ror__, __ior__ = _arithmetic(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _arithmetic(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic(np.right_shift)
