"""Reads axes, sizes and indices from tensors, refusing what NumPy would wrap or broadcast."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from savedflow.serializer.dtypes import Array


def require_rank(x: Array, rank: int, name: str) -> None:
    if x.ndim != rank:
        raise ValueError(f"{name} must have rank {rank}, but has shape {list(x.shape)}")


def require_min_rank(x: Array, rank: int, name: str) -> None:
    if x.ndim < rank:
        raise ValueError(f"{name} must have rank {rank} or more, but has shape {list(x.shape)}")


def require_shape(x: Array, shape: Sequence[int], name: str) -> None:
    if x.shape != tuple(shape):
        raise ValueError(f"{name} must have shape {list(shape)}, but has shape {list(x.shape)}")


def require_indices(indices: Array, limit: int, name: str = "indices") -> None:
    """Refuse any index outside ``[0, limit)``."""
    if indices.size and (indices.min() < 0 or int(indices.max()) >= limit):
        position = np.argwhere((indices < 0) | (indices >= limit))[0].tolist()
        raise ValueError(
            f"{name}{position or ''} = {indices[tuple(position)]} is not in [0, {limit})"
        )


def scalar(x: Array, name: str) -> Any:
    require_rank(x, 0, name)
    return x.item()


def count(x: Array, name: str) -> int:
    """A scalar that may not be negative."""
    value: int = scalar(x, name)
    if value < 0:
        raise ValueError(f"{name} must not be negative, but is {value}")
    return value


def vector(x: Array, name: str) -> list[int]:
    require_rank(x, 1, name)
    values: list[int] = x.tolist()
    return values


def sizes(x: Array, name: str = "shape") -> list[int]:
    """A vector that holds nothing negative."""
    values = vector(x, name)
    if values and min(values) < 0:
        raise ValueError(f"{name} must not hold a negative size, but is {values}")
    return values


def axis_of(axis: Array | int, rank: int) -> int:
    """The axis counted from the front."""
    value: int = axis if isinstance(axis, int) else axis.item()
    if not -rank <= value < rank:
        raise ValueError(f"axis {value} is not in [{-rank}, {rank})")
    return value % rank


def zeros(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """Zeros, of which the string kind is empty."""
    return np.full(shape, b"", object) if dtype.kind == "O" else np.zeros(shape, dtype)
