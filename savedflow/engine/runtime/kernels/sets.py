"""Tensors as sets: the last axis holds the members, and the other axes say which set."""

import operator
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from savedflow.engine.runtime.kernels.operands import require_min_rank
from savedflow.engine.runtime.kernels.rows import sparse_rows
from savedflow.engine.runtime.kernels.sparse import (
    Sparse,
    check_bounded,
    check_order,
)
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array

_OPERATIONS: dict[bytes, Callable[[set[Any], set[Any]], set[Any]]] = {
    b"a-b": operator.sub,
    b"b-a": lambda a, b: b - a,
    b"intersection": operator.and_,
    b"union": operator.or_,
}


class _Sets(NamedTuple):
    shape: list[int]
    members: dict[tuple[int, ...], set[Any]]
    dtype: np.dtype[Any]


def _from_dense(x: Array) -> _Sets:
    require_min_rank(x, 2, "a tensor of sets")
    members = {place: set(x[place].tolist()) for place in np.ndindex(x.shape[:-1])}
    return _Sets(list(x.shape[:-1]), members, x.dtype)


def _from_sparse(indices: Array, values: Array, shape: Array, *, validate: bool) -> _Sets:
    check_bounded(indices, values, shape)
    if len(shape) < 2:
        raise ValueError(f"a tensor of sets must have rank 2 or more, not shape {shape.tolist()}")
    if validate:
        check_order(indices)
    members = defaultdict(set)
    for place, value in zip(indices[:, :-1].tolist(), values.tolist(), strict=True):
        members[tuple(place)].add(value)
    return _Sets(shape[:-1].tolist(), members, values.dtype)


def _operate(a: _Sets, b: _Sets, operation: bytes) -> Sparse:
    if a.shape != b.shape:
        raise ValueError(f"the sets are arranged in different shapes, {a.shape} and {b.shape}")
    combine = _OPERATIONS[operation.lower()]
    places = sorted(a.members.keys() | b.members.keys())
    rows = [sorted(combine(a.members.get(p, set()), b.members.get(p, set()))) for p in places]
    indices, values, shape = sparse_rows(rows, a.dtype)
    leading = np.array(places, np.int64).reshape(-1, len(a.shape))[indices[:, 0]]
    return np.column_stack([leading, indices[:, 1]]), values, np.array([*a.shape, shape[1]])


@kernel("DenseToDenseSetOperation")
def _dense_with_dense(a: Array, b: Array, *, set_operation: bytes) -> Sparse:
    return _operate(_from_dense(a), _from_dense(b), set_operation)


@kernel("DenseToSparseSetOperation")
def _dense_with_sparse(a: Array, *b: Array, set_operation: bytes, validate_indices: bool) -> Sparse:
    return _operate(_from_dense(a), _from_sparse(*b, validate=validate_indices), set_operation)


@kernel("SparseToSparseSetOperation")
def _sparse_with_sparse(*inputs: Array, set_operation: bytes, validate_indices: bool) -> Sparse:
    a, b = (_from_sparse(*part, validate=validate_indices) for part in (inputs[:3], inputs[3:]))
    return _operate(a, b, set_operation)


@kernel("SetSize")
def _size(*tensor: Array, validate_indices: bool) -> Array:
    sets = _from_sparse(*tensor, validate=validate_indices)
    result = np.zeros(sets.shape, np.int32)
    for place, members in sets.members.items():
        result[place] = len(members)
    return result
