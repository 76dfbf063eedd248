"""Matrix products and other contractions."""

import string
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from savedflow.engine.tracing import dims
from savedflow.engine.tracing.engine import Traced, lowers, promote, tensor
from savedflow.engine.tracing.rules.primitives import axes_of, compute, widened


@lowers(np.matmul, np.linalg.matmul)
def _matmul(x1: Traced, x2: Traced, *, dtype: Any = None) -> Any:
    if not x1.ndim or not x2.ndim:
        raise ValueError("a scalar has no axis to multiply along. Use *")
    a, b = promote(tensor(x1, dtype), tensor(x2, dtype))
    if b.ndim == 1:
        return _matmul(a, b[:, None])[..., 0]
    if a.ndim == 1:
        return _matmul(a[None], b)[..., 0, :]
    dims.same([a.dims[-1], b.dims[-2]])
    shape = (*dims.broadcast(a.dims[:-2], b.dims[:-2]), a.dims[-2], b.dims[-1])
    return compute("MatMul" if len(shape) == 2 else "BatchMatMulV2", [a, b], shape=shape)


def _einsum_op(operands: Sequence[tuple[Any, str]], output: str) -> Any:
    lengths: dict[str, list[dims.Dim]] = {}
    for x, labels in operands:
        for label, dim in zip(labels, x.dims, strict=True):
            lengths.setdefault(label, []).append(dim)
    sizes = {label: dims.same(each) for label, each in lengths.items()}
    equation = ",".join(labels for _, labels in operands) + "->" + output
    shape = [sizes[label] for label in output]
    return compute("Einsum", [x for x, _ in operands], shape=shape, equation=equation)


def _spelled_out(subscripts: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with letters in place of ``...``."""
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    batch = spare[: max(hidden)]
    if not arrow:
        output = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    inputs = [t.replace("...", batch[len(batch) - n :]) for t, n in zip(terms, hidden, strict=True)]
    return inputs, output.replace("...", batch)


@lowers(np.einsum)
def _einsum(subscripts: Any, *operands: Any, dtype: Any = None, optimize: Any = False) -> Any:
    """Operands are contracted in pairs from the left, as TensorFlow takes at most two."""
    if not isinstance(subscripts, str):
        raise TypeError("the subscripts must come first, as a string such as 'ij,jk->ik'")
    arrays = promote(*(tensor(x, dtype) for x in operands))
    np.einsum(subscripts, *(np.ones([1] * x.ndim) for x in arrays))  # refuses bad subscripts
    inputs, output = _spelled_out(subscripts, [x.ndim for x in arrays])
    pairs = list(zip(map(widened, arrays), inputs, strict=True))
    long = {label for x, labels in pairs for label, d in zip(labels, x.dims, strict=True) if d != 1}
    terms = []
    for x, labels in pairs:  # NumPy broadcasts an axis of length 1, and TensorFlow does not
        short = [i for i, label in enumerate(labels) if x.dims[i] == 1 and label in long]
        terms.append(
            (
                np.squeeze(x, tuple(short)),
                "".join(c for i, c in enumerate(labels) if i not in short),
            )
        )
    while len(terms) > 2:
        needed = output + "".join(labels for _, labels in terms[2:])
        kept = "".join(dict.fromkeys(c for c in terms[0][1] + terms[1][1] if c in needed))
        terms[:2] = [(_einsum_op(terms[:2], kept), kept)]
    return tensor(_einsum_op(terms, output), arrays[0].dtype)


@lowers(np.tensordot, np.linalg.tensordot)
def _tensordot(a: Traced, b: Traced, axes: Any = 2) -> Any:
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    shared = dict(zip(axes_of(b, right), axes_of(a, left), strict=True))
    first = string.ascii_lowercase[: a.ndim]
    second = "".join(
        first[shared[i]] if i in shared else string.ascii_uppercase[i] for i in range(b.ndim)
    )
    output = "".join(c for c in first + second if (first + second).count(c) == 1)
    a, b = promote(a, b)
    return _einsum_op([(a, first), (b, second)], output)


@lowers(np.dot)
def _dot(a: Traced, b: Traced) -> Any:
    if not a.ndim or not b.ndim:
        return a * b
    return _matmul(a, b) if b.ndim <= 2 else _tensordot(a, b, (-1, -2))


@lowers(np.inner)
def _inner(a: Traced, b: Traced) -> Any:
    return _tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@lowers(np.outer, np.linalg.outer)
def _outer(a: Traced, b: Traced) -> Any:
    return a.ravel()[:, None] * b.ravel()


@lowers(np.vecdot, np.linalg.vecdot)
def _vecdot(x1: Traced, x2: Traced, *, axis: int = -1) -> Any:
    a, b = (np.moveaxis(x, axis, -1) for x in promote(x1, x2))
    a = a.conj() if a.dtype.kind == "c" else a
    return _matmul(a[..., None, :], b[..., None])[..., 0, 0]


@lowers(np.vdot)
def _vdot(a: Traced, b: Traced) -> Any:
    return _vecdot(a.ravel(), b.ravel())


@lowers(np.cross, np.linalg.cross)
def _cross(a: Traced, b: Traced, *, axis: int = -1) -> Any:
    a, b = (np.moveaxis(x, normalize_axis_tuple(axis, x.ndim), -1) for x in (a, b))
    a, b = (x.reshape(*x.shape[:-1], 3) for x in (a, b))
    ahead, behind = [1, 2, 0], [2, 0, 1]
    return np.moveaxis(a[..., ahead] * b[..., behind] - a[..., behind] * b[..., ahead], -1, axis)


@lowers(np.trace)
def _trace(a: Traced, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1, dtype)


@lowers(np.linalg.trace)
def _matrix_trace(x: Traced, *, offset: int = 0, dtype: Any = None) -> Any:
    return _trace(x, offset, -2, -1, dtype)


@lowers(np.linalg.diagonal, view=True)
def _matrix_diagonal(x: Traced, *, offset: int = 0) -> Any:
    return np.diagonal(x, offset, -2, -1)
