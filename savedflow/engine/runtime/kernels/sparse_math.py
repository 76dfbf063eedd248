"""Arithmetic and reductions on sparse tensors."""

from collections.abc import Callable

import numpy as np

from savedflow.engine.runtime.kernels.elementwise import divide
from savedflow.engine.runtime.kernels.operands import axis_of, require_rank, require_shape
from savedflow.engine.runtime.kernels.precision import widen
from savedflow.engine.runtime.kernels.sparse import (
    Sparse,
    check_bounded,
    check_sparse,
    row_major,
)
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array


def groups(indices: Array) -> tuple[Array, Array]:
    """The distinct rows of ``indices`` in order, and which of them each row is."""
    order = row_major(indices)
    ordered = indices[order]
    first = np.ones(len(order), bool)
    first[1:] = (ordered[1:] != ordered[:-1]).any(1)
    numbers = np.empty_like(order)
    numbers[order] = np.cumsum(first) - 1
    return ordered[first], numbers


def combine_groups(combine: np.ufunc, values: Array, numbers: Array, count: int) -> Array:
    wide = widen(values)
    totals = np.zeros(count, wide.dtype)
    if combine.identity is None:
        totals[numbers] = wide
    combine.at(totals, numbers, wide)
    return totals.astype(values.dtype, copy=False)


def _register_reduction(name: str, combine: np.ufunc) -> None:
    @kernel(f"SparseReduce{name}Sparse")
    def to_sparse(
        indices: Array, values: Array, shape: Array, axes: Array, *, keep_dims: bool
    ) -> Sparse:
        check_bounded(indices, values, shape)
        kept = np.ones(len(shape), bool)
        kept[[axis_of(axis, len(shape)) for axis in axes.ravel().tolist()]] = False
        places, numbers = groups(indices * kept if keep_dims else indices[:, kept])
        totals = combine_groups(combine, values, numbers, len(places))
        return places, totals, np.where(kept, shape, 1) if keep_dims else shape[kept]

    @kernel(f"SparseReduce{name}")
    def to_dense(
        indices: Array, values: Array, shape: Array, axes: Array, *, keep_dims: bool
    ) -> Array:
        places, totals, dims = to_sparse(indices, values, shape, axes, keep_dims=keep_dims)
        return _add_to_dense(places, totals, dims, np.zeros(dims, values.dtype))


_register_reduction("Sum", np.add)
_register_reduction("Max", np.maximum)


@kernel("SparseSoftmax")
def _softmax(indices: Array, values: Array, shape: Array) -> Array:
    check_sparse(indices, values, shape)
    if len(shape) < 2:
        raise ValueError(f"the input must have rank 2 or more, but has shape {shape.tolist()}")
    order = row_major(indices)
    rows, numbers = groups(indices[order, :-1])
    logits = widen(values[order])
    powers = np.exp(logits - combine_groups(np.maximum, logits, numbers, len(rows))[numbers])
    result: Array = powers / combine_groups(np.add, powers, numbers, len(rows))[numbers]
    return result.astype(values.dtype, copy=False)


def _align(*operands: Array) -> tuple[Array, Array, Array]:
    """The indices of two sparse tensors, each one's values there, and where both have one."""
    (a_indices, a_values, a_shape), (b_indices, b_values, b_shape) = operands[:3], operands[3:]
    check_sparse(a_indices, a_values, a_shape)
    check_sparse(b_indices, b_values, b_shape)
    if a_shape.tolist() != b_shape.tolist():
        raise ValueError(f"the shapes {a_shape.tolist()} and {b_shape.tolist()} must be equal")
    places, numbers = groups(np.concatenate([a_indices, b_indices]))
    parts = zip((a_values, b_values), np.split(numbers, [len(a_values)]), strict=True)
    values = np.stack([combine_groups(np.add, *part, len(places)) for part in parts])
    return places, values, np.bincount(numbers) > 1


@kernel("SparseAdd")
def _add(*inputs: Array) -> Sparse:
    *operands, threshold = inputs
    places, (a, b), shared = _align(*operands)
    total = a + b
    kept = ~shared | (abs(total) >= threshold)
    return places[kept], total[kept], operands[2]


def _of_both(combine: np.ufunc) -> Callable[..., tuple[Array, Array]]:
    def run(*operands: Array) -> tuple[Array, Array]:
        places, values, _ = _align(*operands)
        return places, combine(*values)

    return run


kernel("SparseSparseMaximum")(_of_both(np.maximum))
kernel("SparseSparseMinimum")(_of_both(np.minimum))


def _with_dense(combine: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    def run(indices: Array, values: Array, shape: Array, dense: Array) -> Array:
        check_bounded(indices, values, shape)
        return combine(values, np.broadcast_to(dense, shape.tolist())[tuple(indices.T)])

    return run


kernel("SparseDenseCwiseAdd")(_with_dense(np.add))
kernel("SparseDenseCwiseMul")(_with_dense(np.multiply))
kernel("SparseDenseCwiseDiv")(_with_dense(divide))


@kernel("SparseTensorDenseAdd")
def _add_to_dense(indices: Array, values: Array, shape: Array, dense: Array) -> Array:
    check_bounded(indices, values, shape)
    require_shape(dense, shape.tolist(), "the dense operand")
    result = dense.copy()
    np.add.at(result[None], (np.zeros(len(values), np.intp), *indices.T), values)
    return result


@kernel("SparseTensorDenseMatMul")
def _matmul(
    indices: Array, values: Array, shape: Array, b: Array, *, adjoint_a: bool, adjoint_b: bool
) -> Array:
    from scipy.sparse import coo_array

    require_shape(shape, (2,), "a_shape")
    require_rank(b, 2, "b")
    check_bounded(indices, values, shape)
    a = coo_array((widen(values), (indices[:, 0], indices[:, 1])), shape=(shape[0], shape[1]))
    product: Array = (a.T.conj() if adjoint_a else a) @ widen(b.T.conj() if adjoint_b else b)
    return product.astype(values.dtype, copy=False)
