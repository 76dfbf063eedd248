"""The cells that hold variable and table values, and the handles that refer to them."""

import math
import threading
from collections.abc import Callable
from itertools import repeat
from typing import Any, TypeAlias, TypeVar

import numpy as np

from savedflow.engine.runtime.large_tables import LARGE, SortedEntries
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import ExecutionError, InvalidArgumentError
from savedflow.serializer.formats.tensors.deferred import DeferredTensor
from savedflow.serializer.graph.specs import Dims, fits
from savedflow.serializer.snapshot import ArrayTensor

Value: TypeAlias = Array | DeferredTensor
_T = TypeVar("_T")


def handle(content: object) -> Array:
    """A resource or variant tensor: a rank-0 object array that holds ``content``."""
    array = np.empty((), dtype=object)
    array[()] = content
    return array


def content(tensor: Array, kind: type[_T]) -> _T:
    """What a resource or variant tensor holds, which must be a ``kind``."""
    held = tensor.flat[0] if tensor.size else None
    if not isinstance(held, kind):
        raise ValueError(f"expected a handle to a {kind.__name__}, got {type(held).__name__}")
    return held


def frozen(array: Array) -> Array:
    """A read-only view."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def value_of(tensor: ArrayTensor) -> Value:
    """What a variable adopts."""
    return tensor if isinstance(tensor, DeferredTensor) else tensor.array


def with_rows(value: Value, rows: Array | None = None) -> Array:
    """An array of which these rows, or all, may be used."""
    if not isinstance(value, DeferredTensor):
        return value
    return value.array if rows is None else value.with_rows(rows)


def numpy_type(value: Value) -> np.dtype[Any]:
    return value.dtype.numpy if isinstance(value, DeferredTensor) else value.dtype


class _Locked:
    """Holds a lock, which copies and pickles leave behind."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())


class VariableCell(_Locked):
    """A variable's value. An update replaces the array, so one that was read never changes."""

    def __init__(
        self, dtype: DType, shape: Dims = None, name: str = "", value: Array | None = None
    ) -> None:
        """``value`` is adopted without a copy; without one, the variable is uninitialized."""
        super().__init__()
        self.dtype, self.shape, self.name = dtype, shape, name
        self.remedy = "Restore it from a checkpoint, or assign it."  # for having no value
        self._value: Value | None = None
        if value is not None:
            self.assign(value, copy=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_value": self.read() if self.initialized else None}

    @property
    def initialized(self) -> bool:
        return self._value is not None

    def read(self) -> Array:
        """The current value, read-only."""
        value = self._value
        return value if type(value) is np.ndarray else with_rows(self.peek())

    def peek(self) -> Value:
        """The current value, which may not have been read from its storage yet."""
        if self._value is None:
            raise ExecutionError(
                f"The variable {self.name!r} has no value: it was neither restored nor "
                f"initialized. {self.remedy}"
            )
        return self._value

    def assign(self, value: Value, *, copy: bool = True, validate_shape: bool = True) -> Value:
        """Pass ``copy=False`` only for an array that nothing will write to again."""
        if numpy_type(value) != self.dtype.numpy or (
            validate_shape and not fits(self.shape, value.shape)
        ):
            raise InvalidArgumentError(
                f"The variable {self.name!r} is {self.dtype} of shape {self.shape}, and cannot "
                f"take {DType.of(numpy_type(value))} of shape {value.shape}."
            )
        stored = value
        if not isinstance(value, DeferredTensor):
            stored = frozen(value.copy() if copy else value)
        with self._lock:
            self._value = stored
        return stored

    def update(self, change: Callable[[Array], Array]) -> Array:
        """Atomically replace the value with ``change(value)``, a new array, and return that."""
        with self._lock:
            changed = np.asarray(change(self.read()))
            return with_rows(self.assign(changed, copy=False, validate_shape=False))


class TableCell(_Locked):
    """A hash table. A static one is filled once; a mutable one starts empty and ready."""

    def __init__(
        self,
        key_dtype: DType,
        value_dtype: DType,
        *,
        mutable: bool = False,
        value_shape: tuple[int, ...] = (),
        key_shape: tuple[int, ...] = (),
        name: str = "",
    ) -> None:
        super().__init__()
        self.key_dtype, self.value_dtype, self.name = key_dtype, value_dtype, name
        self.key_shape, self.value_shape = key_shape, value_shape
        self.mutable = self.initialized = mutable
        self._entries: dict[Any, Any] = {}
        self._large: SortedEntries | None = None  # in their place, for a static table

    def __len__(self) -> int:
        return len(self._large or self._entries)

    def __bool__(self) -> bool:
        return True

    def _keys(self, keys: Array) -> tuple[list[Any], tuple[int, ...]]:
        """``keys`` as Python values, and the shape of the values that go with them."""
        batch = keys.shape[: keys.ndim - len(self.key_shape)]
        if keys.dtype != self.key_dtype.numpy or (*batch, *self.key_shape) != keys.shape:
            raise InvalidArgumentError(
                f"The table {self.name!r} has {self.key_dtype} keys of shape {self.key_shape}, "
                f"but got {DType.of(keys.dtype)} of shape {keys.shape}."
            )
        return self._items(keys, self.key_shape), (*batch, *self.value_shape)

    @staticmethod
    def _items(array: Array, shape: tuple[int, ...]) -> list[Any]:
        if shape:
            return list(map(tuple, array.reshape(-1, math.prod(shape)).tolist()))
        items: list[Any] = array.reshape(-1).tolist()
        return items

    def _values(self, values: Array, *shapes: tuple[int, ...]) -> list[Any]:
        if values.dtype != self.value_dtype.numpy or values.shape not in shapes:
            raise InvalidArgumentError(
                f"The table {self.name!r} needs {self.value_dtype} values of shape {shapes[0]}, "
                f"but got {DType.of(values.dtype)} of shape {values.shape}."
            )
        return self._items(values, self.value_shape)

    def _pairs(self, keys: Array, values: Array) -> list[tuple[Any, Any]]:
        items, shape = self._keys(keys)
        return list(zip(items, self._values(values, shape), strict=True))

    def _require_mutable(self) -> None:
        if not self.mutable:
            raise InvalidArgumentError(f"The table {self.name!r} is static, and cannot change.")

    def find(self, keys: Array, default: Array) -> Array:
        """``default`` is one value, or one for each key."""
        if not self.initialized:
            raise ExecutionError(
                f"The table {self.name!r} is not initialized. Run the model's initializer."
            )
        items, shape = self._keys(keys)
        defaults = self._values(default, self.value_shape, shape)
        with self._lock:
            each = repeat(defaults[0]) if len(defaults) == 1 else defaults
            entries = self._large.among(keys.ravel()) if self._large else self._entries
            found = list(map(entries.get, items, each))
        return np.array(found, self.value_dtype.numpy).reshape(shape)

    def insert(self, keys: Array, values: Array) -> None:
        self._require_mutable()
        with self._lock:
            self._entries.update(self._pairs(keys, values))

    def remove(self, keys: Array) -> None:
        self._require_mutable()
        with self._lock:
            for key in self._keys(keys)[0]:
                self._entries.pop(key, None)

    def load(self, keys: Array, values: Array) -> None:
        """Replace a mutable table's entries, or fill a static one.

        A static table refuses two values for a key, and other entries than it has already.
        """
        if not self.initialized and self._load_large(keys, values):
            return
        pairs = self._pairs(keys, values)
        entries = dict(pairs)
        if not self.mutable and len(entries) < len(pairs):
            for key, value in pairs:
                if entries[key] != value:
                    raise InvalidArgumentError(
                        f"The table {self.name!r} got two values for the key {key!r}: "
                        f"{value!r} and {entries[key]!r}. Remove one."
                    )
        with self._lock:
            if self.mutable or not self.initialized:
                self._entries, self.initialized = entries, True
            elif entries.keys() != set(self._large or self._entries):
                raise InvalidArgumentError(
                    f"The table {self.name!r} is already initialized with other entries."
                )

    def _load_large(self, keys: Array, values: Array) -> bool:
        types = (keys.dtype, values.dtype) == (self.key_dtype.numpy, self.value_dtype.numpy)
        if not (types and keys.size >= LARGE and keys.shape == values.shape == (keys.size,)):
            return False
        entries = SortedEntries(keys.copy(), values.copy())
        with self._lock:
            if not (entries.has_repeats or self.initialized):
                self._large, self.initialized = entries, True
        return self._large is entries

    def export(self) -> tuple[Array, Array]:
        """The keys and values as a checkpoint holds them, in order of insertion."""
        if self._large:
            return self._large.columns[0].copy(), self._large.columns[1].copy()
        with self._lock:
            keys, values = list(self._entries), list(self._entries.values())
        return (
            np.array(keys, self.key_dtype.numpy).reshape(len(keys), *self.key_shape),
            np.array(values, self.value_dtype.numpy).reshape(len(keys), *self.value_shape),
        )
