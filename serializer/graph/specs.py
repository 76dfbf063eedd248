"""Descriptions of the tensors that a function takes and returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from operator import index
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import InvalidArgumentError, UnsupportedError
from savedflow.serializer.graph.tensors import RaggedTensor, SparseTensor, to_array

Dims: TypeAlias = tuple[int | None, ...] | None


def fits(shape: Dims, other: Dims) -> bool:
    """Whether one array could have both of these partly known shapes."""
    if shape is None or other is None or shape == other:
        return True
    return len(shape) == len(other) and all(
        a is None or b is None or a == b for a, b in zip(shape, other, strict=True)
    )


def _dims(shape: Iterable[int | None] | None) -> Dims:
    if shape is None:
        return None
    try:
        dims = tuple(None if d is None or d == -1 else index(d) for d in shape)
        if all(d is None or d >= 0 for d in dims):
            return dims
    except TypeError:
        pass
    raise InvalidArgumentError(
        f"{shape!r} is not a shape. Give a list of sizes with None for any size, as in [None, 3]."
    )


def _describe(dtype: DType, shape: Dims) -> str:
    return f"{dtype} of any shape" if shape is None else f"{dtype} {list(shape)}"


def _check_shape(spec: "TensorSpec | SparseSpec | RaggedSpec", shape: Dims, what: str) -> None:
    if not fits(spec.shape, shape):
        raise InvalidArgumentError(f"{what} must be {spec}, but has shape {list(shape or ())}.")


@dataclass(frozen=True, init=False, repr=False)
class TensorSpec:
    """A tensor's shape and type. ``None`` stands for any size, or as the shape for any rank."""

    shape: Dims
    type: DType
    name: str | None

    def __init__(
        self,
        shape: Iterable[int | None] | None,
        dtype: DType | npt.DTypeLike = "float32",
        name: str | None = None,
    ) -> None:
        vars(self).update(shape=_dims(shape), type=DType.of(dtype), name=name or None)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.type.numpy

    def __str__(self) -> str:
        return _describe(self.type, self.shape)

    def __repr__(self) -> str:
        name = f", name={self.name!r}" if self.name else ""
        return f"TensorSpec({self.shape}, {self.type.name!r}{name})"

    def convert(self, value: Any, what: str = "The value") -> Array:
        """``value`` as an array that meets this spec. ``what`` opens the message if it cannot."""
        array = to_array(value, self.type, what)
        _check_shape(self, array.shape, what)
        return array


@dataclass(frozen=True)
class SparseSpec:
    shape: Dims
    type: DType

    def __str__(self) -> str:
        return f"sparse {_describe(self.type, self.shape)}"

    @property
    def components(self) -> tuple[TensorSpec, ...]:
        rank = None if self.shape is None else len(self.shape)
        return (
            TensorSpec([None, rank], DType.int64),
            TensorSpec([None], self.type),
            TensorSpec([rank], DType.int64),
        )

    def assemble(self, components: Sequence[Any]) -> SparseTensor:
        return SparseTensor(*components)

    def convert(self, value: Any, what: str = "The value") -> SparseTensor:
        if not isinstance(value, SparseTensor):
            raise InvalidArgumentError(
                f"{what} must be {self}. Pass SparseTensor(indices, values, dense_shape)."
            )
        indices, values, dense_shape = (
            spec.convert(part, f"{what}: {name}")
            for spec, (name, part) in zip(self.components, vars(value).items(), strict=True)
        )
        _check_shape(self, tuple(dense_shape.tolist()), what)
        if indices.shape != (len(values), len(dense_shape)):
            raise InvalidArgumentError(f"{what} needs one row of indices for each value.")
        return SparseTensor(indices, values, dense_shape)


@dataclass(frozen=True)
class RaggedSpec:
    shape: Dims
    type: DType
    ragged_rank: int = 1
    splits_type: DType = DType.int64

    def __str__(self) -> str:
        return f"ragged {_describe(self.type, self.shape)}"

    @property
    def components(self) -> tuple[TensorSpec, ...]:
        """The flat values, then the row splits from the outermost in."""
        if not self.ragged_rank:
            return (TensorSpec(self.shape, self.type),)
        inner = None if self.shape is None else (None, *self.shape[self.ragged_rank + 1 :])
        rows = self.shape[0] if self.shape else None
        return (
            TensorSpec(inner, self.type),
            TensorSpec([None if rows is None else rows + 1], self.splits_type),
            *[TensorSpec([None], self.splits_type)] * (self.ragged_rank - 1),
        )

    def assemble(self, components: Sequence[Any]) -> Any:
        return RaggedTensor.from_components(components)

    def convert(self, value: Any, what: str = "The value") -> Any:
        """Takes a ``RaggedTensor`` or nested lists."""
        splits = []
        for _ in range(self.ragged_rank):
            value, row_splits = self._peel(value, what)
            splits.append(row_splits)
        parts = [
            spec.convert(part, f"{what}: {'row_splits' if place else 'values'}")
            for place, (spec, part) in enumerate(
                zip(self.components, [value, *splits], strict=True)
            )
        ]
        count = len(parts[0]) if parts[0].ndim else -1
        for axis in range(self.ragged_rank, 0, -1):
            bounds, lengths = parts[axis], np.diff(parts[axis])
            if bounds[:1].tolist() != [0] or bounds[-1] != count or (lengths < 0).any():
                raise InvalidArgumentError(f"{what} needs row_splits that rise from 0 to {count}.")
            if self.shape and self.shape[axis] is not None and (lengths != self.shape[axis]).any():
                raise InvalidArgumentError(f"{what} must be {self}, but axis {axis} differs.")
            count = len(lengths)
        return self.assemble(parts)

    def _peel(self, value: Any, what: str) -> tuple[Any, Any]:
        if isinstance(value, RaggedTensor):
            return value.values, value.row_splits
        rows = value.tolist() if isinstance(value, np.ndarray) else value
        if not isinstance(rows, list | tuple) or not all(
            isinstance(row, list | tuple) or np.ndim(row) for row in rows
        ):
            raise InvalidArgumentError(f"{what} must be {self}. Pass a list of rows.")
        return [item for row in rows for item in row], [0, *accumulate(map(len, rows))]


@dataclass(frozen=True)
class OpaqueSpec:
    """A type that savedflow does not know, kept as stored so that it can be saved again."""

    name: str
    stored: bytes = field(repr=False)

    def __str__(self) -> str:
        return self.name

    def _refuse(self) -> UnsupportedError:
        return UnsupportedError(
            f"Values of type {self.name} cannot be passed or returned here. "
            'Call a signature instead, or load the model with runtime="tensorflow".'
        )

    @property
    def components(self) -> tuple[TensorSpec, ...]:
        raise self._refuse()

    def assemble(self, components: Sequence[Any]) -> Any:
        raise self._refuse()

    def convert(self, value: Any, what: str = "The value") -> Any:
        raise self._refuse()


CompositeSpec: TypeAlias = SparseSpec | RaggedSpec | OpaqueSpec
Spec: TypeAlias = TensorSpec | CompositeSpec
