"""Values as users hand them over: dense arrays, and sparse and ragged tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import InvalidArgumentError

_KINDS = "bifc"  # each kind of number fits those after it, but a bool is no number


@dataclass(frozen=True, eq=False)
class SparseTensor:
    """``values[i]`` stands at ``indices[i]`` in an array of ``dense_shape``."""

    indices: Any
    values: Any
    dense_shape: Any


@dataclass(frozen=True, eq=False)
class RaggedTensor:
    """Row ``i`` is ``values[row_splits[i]:row_splits[i + 1]]``; ``values`` may be ragged too."""

    values: Any
    row_splits: Any

    @classmethod
    def from_components(cls, components: Sequence[Any]) -> Any:
        """From the flat values, followed by the row splits from the outermost in."""
        value, *splits = components
        for row_splits in reversed(splits):
            value = cls(value, row_splits)
        return value

    def to_list(self) -> list[Any]:
        inner = self.values
        items = inner.to_list() if isinstance(inner, RaggedTensor) else np.asarray(inner).tolist()
        return [items[start:stop] for start, stop in pairwise(self.row_splits)]


def to_array(value: Any, dtype: DType | None = None, what: str = "The value") -> Array:
    """``value`` as an array of ``dtype``, or of its own type; it may share the value's memory.

    Floats are rounded to a narrower float. Any other change of a value is refused.
    """
    if dtype in (DType.resource, DType.variant):
        if isinstance(value, np.ndarray) and value.dtype == object:
            return value
        raise InvalidArgumentError(f"{what} must be a {dtype} tensor, which only a model can make.")
    if hasattr(value, "filled") and np.ma.is_masked(value):
        raise InvalidArgumentError(f"{what} has masked items. Give them a value with .filled().")
    if dtype is DType.string:
        return _text(value, what)
    try:
        array = np.asarray(value)
        if array.dtype == object and array.size and not isinstance(array.flat[0], str | bytes):
            array = np.asarray(array.tolist())
    except ValueError:
        raise InvalidArgumentError(f"{what} has rows of different lengths.") from None
    if dtype is None:
        return _text(value, what) if array.dtype.kind in "OSUT" else array
    return array if array.dtype == dtype.numpy else _cast(array, dtype, what)


def _text(value: Any, what: str) -> Array:
    items = np.array(value, dtype=object)  # NumPy's own text types drop trailing NULs
    flat = items.reshape(-1)
    for index, item in enumerate(flat):
        if isinstance(item, str):
            try:
                flat[index] = item.encode(errors="surrogateescape")
            except UnicodeEncodeError:
                raise InvalidArgumentError(f"{what} holds half of a UTF-16 character.") from None
        elif isinstance(item, bytes | bytearray):
            flat[index] = bytes(item)
        elif isinstance(item, list | tuple | np.ndarray):
            raise InvalidArgumentError(f"{what} has rows of different lengths.")
        else:
            raise InvalidArgumentError(
                f"{what} must hold strings, but holds {type(item).__name__}."
            )
    return flat.reshape(items.shape)


def _kind(dtype: np.dtype[Any]) -> str:
    """NumPy's kind, with unsigned integers as ``i`` and ml_dtypes' types as what they hold."""
    return "f" if "float" in dtype.name else "i" if "int" in dtype.name else dtype.kind


def _cast(array: Array, dtype: DType, what: str) -> Array:
    given, wanted = _kind(array.dtype), _kind(dtype.numpy)
    if array.size == 0:
        return np.empty(array.shape, dtype.numpy)
    if given not in _KINDS[1 : _KINDS.index(wanted) + 1]:
        found = {"S": "text", "U": "text", "T": "text", "O": "objects"}.get(given, array.dtype.name)
        raise InvalidArgumentError(f"{what} must be {dtype}, but holds {found}. Convert it first.")
    with np.errstate(all="ignore"):
        result = array.astype(dtype.numpy)
        lost = result != array if wanted == "i" else np.isfinite(array) & ~np.isfinite(result)
    if lost.any():
        raise InvalidArgumentError(f"{what} must be {dtype}, which cannot hold {array[lost][0]}.")
    return result
