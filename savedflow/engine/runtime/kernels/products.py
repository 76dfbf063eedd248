"""Matrix products and einsum, all of which come down to BLAS calls."""

import functools
import math
import string
from collections.abc import Callable
from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.operands import require_min_rank, require_rank, require_shape
from savedflow.engine.runtime.kernels.precision import widen, widened
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType

_SMALL_PRODUCT = 2**18  # multiplications, up to which a product is quick as it is
_MOST_IN_PANELS = 2**20  # weights, since the panels are a copy of them
_PANEL_ROWS, _PANEL_COLUMNS = 32, 64


def adjoint_of(x: Array) -> Array:
    return (x.conj() if x.dtype.kind == "c" else x).swapaxes(-1, -2)


def _for_blas(x: Array) -> Array:
    """NumPy falls back to a plain loop on reversed, repeated or scattered matrices."""
    x = widen(x)
    if x.flags.forc:
        return x
    near, far = sorted(x.strides[-2:])
    return x if near == x.itemsize < far else np.ascontiguousarray(x)


def _product(x: Array, y: Array) -> Any:
    if x.shape[-1] != y.shape[-2]:
        raise ValueError(f"cannot multiply matrices of shapes {list(x.shape)} and {list(y.shape)}")
    if x.ndim > 2 and y.ndim == 2:  # one large product is quicker than a stack of small ones
        rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
        return _product(rows, y).reshape(*x.shape[:-1], y.shape[1])
    return (_for_blas(x) @ _for_blas(y)).astype(x.dtype, copy=False)


def _mat_mul(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool) -> Any:
    require_rank(a, 2, "a")
    require_rank(b, 2, "b")
    return _product(a.T if transpose_a else a, b.T if transpose_b else b)


def _suits_panels(a: Array, b: Array) -> bool:
    return (
        a.ndim == b.ndim == 2
        and a.dtype == b.dtype == np.float32
        and 1 < len(a) <= _PANEL_ROWS
        and a.shape[1] == len(b)
        and b.shape[1] % _PANEL_COLUMNS == 0
        and len(a) * b.size > _SMALL_PRODUCT
        and b.size <= _MOST_IN_PANELS
    )


@kernel("MatMul", per_node=True)
def _make_mat_mul(
    *, transpose_a: bool, transpose_b: bool, settled: bool = False
) -> Callable[..., Any]:
    """BLAS rearranges the weights for every product, which with few rows takes most of its time.

    So weights that nothing writes to are cut, once, into panels that it multiplies as they are.
    """
    plain = functools.partial(_mat_mul, transpose_a=transpose_a, transpose_b=transpose_b)
    if transpose_a or transpose_b or not settled:
        return plain
    last: tuple[Array, Array] | None = None

    def multiply(a: Array, b: Array) -> Any:
        nonlocal last
        if not _suits_panels(a, b):
            return plain(a, b)
        known = last  # another thread may replace it
        if known is None or known[0] is not b:
            last = known = b, np.ascontiguousarray(_panels(b))
        out = np.empty((len(a), b.shape[1]), a.dtype)
        np.matmul(_for_blas(a), known[1], out=_panels(out))
        return out

    return multiply


def _panels(x: Array) -> Array:
    return x.reshape(len(x), -1, _PANEL_COLUMNS).swapaxes(0, 1)


@kernel("SparseMatMul")
def _sparse_mat_mul(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool) -> Any:
    return _mat_mul(widen(a), widen(b), transpose_a=transpose_a, transpose_b=transpose_b)


@kernel("BatchMatMulV2")
def _batch_mat_mul_v2(x: Array, y: Array, *, adj_x: bool, adj_y: bool) -> Any:
    require_min_rank(x, 2, "x")
    require_min_rank(y, 2, "y")
    return _product(adjoint_of(x) if adj_x else x, adjoint_of(y) if adj_y else y)


@kernel("BatchMatMul")
def _batch_mat_mul(x: Array, y: Array, *, adj_x: bool, adj_y: bool) -> Any:
    require_shape(y, x.shape[:-2] + y.shape[-2:], "y")
    return _batch_mat_mul_v2(x, y, adj_x=adj_x, adj_y=adj_y)


@kernel("BatchMatMulV3")
def _batch_mat_mul_v3(x: Array, y: Array, *, Tout: DType, adj_x: bool, adj_y: bool) -> Any:
    x, y = x.astype(Tout.numpy, copy=False), y.astype(Tout.numpy, copy=False)
    return _batch_mat_mul_v2(x, y, adj_x=adj_x, adj_y=adj_y)


@kernel("Cross")
@widened
def _cross(a: Array, b: Array) -> Array:
    require_shape(a, (*a.shape[:-1], 3), "a")
    require_shape(b, a.shape, "b")
    return np.cross(a, b)


@functools.lru_cache(maxsize=1024)
def einsum_labels(equation: bytes, ranks: tuple[int, ...]) -> tuple[list[str], str, str]:
    """A letter for each axis of the inputs and of the output, and those that replace ``...``."""
    left, _, output = equation.decode().replace(" ", "").partition("->")
    terms = left.split(",")
    unfit = ValueError(f"equation {equation.decode()} does not suit inputs of ranks {list(ranks)}")
    if len(terms) != len(ranks) or len(terms) > 2 or b"->" not in equation:
        raise unfit
    spans = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    batch = "".join(c for c in string.ascii_letters if c not in left + output)[: max(0, *spans)]
    terms = [t.replace("...", batch[len(batch) - n :]) for t, n in zip(terms, spans, strict=True)]
    output = output.replace("...", batch)
    if tuple(map(len, terms)) != ranks or not set(batch) <= set(output) <= set("".join(terms)):
        raise unfit
    return terms, output, batch


def _label_sizes(terms: list[str], inputs: list[Array], batch: str) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for term, x in zip(terms, inputs, strict=True):
        for label, size in zip(term, x.shape, strict=True):
            known = sizes.setdefault(label, size)
            if known != size and not (label in batch and 1 in (known, size)):
                raise ValueError(f"an axis has size {known} in one place and {size} in another")
            if known == 1:
                sizes[label] = size
    return sizes


def _as_matrices(x: Array, term: str, stack: str, rows: str, columns: str) -> Array:
    """``x`` as a stack of matrices, summed over the labels that are not named."""
    x = np.asarray(np.einsum(f"{term}->{stack}{rows}{columns}", widen(x)))
    first, second = len(stack), len(stack + rows)
    return x.reshape(
        *x.shape[:first], math.prod(x.shape[first:second]), math.prod(x.shape[second:])
    )


@kernel("Einsum")
def _einsum(inputs: list[Array], *, equation: bytes) -> Any:
    terms, spread, batch = einsum_labels(equation, tuple(x.ndim for x in inputs))
    output = "".join(dict.fromkeys(spread))
    sizes = _label_sizes(terms, inputs, batch)
    if len(inputs) == 1:
        result = np.einsum(f"{terms[0]}->{output}", widen(inputs[0]))
    else:
        left, right = terms
        stack = "".join(c for c in output if c in left and c in right)
        rows = "".join(c for c in sizes if c in output and c not in right)
        columns = "".join(c for c in sizes if c in output and c not in left)
        summed = "".join(c for c in sizes if c in left and c in right and c not in output)
        result = _product(
            _as_matrices(inputs[0], left, stack, rows, summed),
            _as_matrices(inputs[1], right, stack, summed, columns),
        )
        order = stack + rows + columns
        result = result.reshape([sizes[c] for c in order]).transpose([*map(order.index, output)])
    if output != spread:  # a label that the output repeats makes a diagonal
        values, result = result, np.zeros([sizes[c] for c in spread], result.dtype)
        np.einsum(f"{spread}->{output}", result)[...] = values
    return result.astype(inputs[0].dtype, copy=False)
