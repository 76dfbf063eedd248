"""A row for every lowering: NumPy code and its inputs. NumPy itself gives the expected answer."""

import warnings

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from savedflow import strings
from savedflow.engine.tracing.control import cond, scan, while_loop
from savedflow.engine.tracing.tracer import rules
from support.tracing import case

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
REAL = ["bool", *INTEGERS, "float16", "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
UNORDERED = [np.maximum, np.minimum, np.fmax, np.fmin]
UNORDERED += [np.less, np.less_equal, np.greater, np.greater_equal]

_random = np.random.default_rng(0)


def floats(*shape, dtype="float32"):
    return _random.normal(size=shape).astype(dtype)


V, M, T, S = floats(4), floats(3, 4), floats(2, 3, 4), floats(2, 3, 3) + 3 * np.eye(3, dtype="f4")
C = (M + 1j * floats(3, 4)).astype("complex64")
N = np.array([[3, -1, 3, 0], [7, 7, -5, 2], [0, 1, 0, -128]], "int8")
ODD = np.array([[np.nan, 1, np.inf, -np.inf, 1], [2, np.nan, 0, np.nan, -2], [-np.inf] * 5], "f4")
EMPTY = np.zeros((0, 4), "float32")
IDS = np.array([[2, -1], [0, -3]], "int32")
TEXT = [["  Héllo, WORLD ", ""], ["a b  c", "Ωmega"]]


def edge_values(dtype):
    kind = np.dtype(dtype).kind
    if kind == "b":
        return np.array([False, True])
    if kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([0, 1, 2, 7, 64, limits.max, limits.min, *[-1, -7] * (kind == "i")], dtype)
    if kind == "c":
        return np.array([0.5 + 0.25j, -1.5 + 2j, 0.3 - 0.7j], dtype)
    return np.array([0, -0.0, 0.1, 1, -1, 0.5, -2.5, 3.5, 8, np.inf, -np.inf, np.nan], dtype)


def _ufunc_cases(ufunc):
    """Every type that NumPy takes, on every pair of edge values."""
    for dtype in REAL + COMPLEX * (ufunc not in UNORDERED):
        x = edge_values(dtype)
        if x.dtype.kind in "iu" and ufunc in (np.sin, np.cos, np.tan, np.float_power):
            x = x[abs(x.astype(float)) < 100]
        y = x[(x >= 0) & (x < 100)] if ufunc is np.power and x.dtype.kind in "iu" else x
        if ufunc is np.reciprocal and x.dtype.kind in "biu":
            x = x[x != 0]  # the answer for zero depends on the processor
        inputs = [x] if ufunc.nin == 1 else [x[:, None], y]
        try:
            with warnings.catch_warnings(action="ignore"):
                ufunc(*inputs)
        except TypeError:
            continue
        yield case(ufunc, *inputs, fixed=True)


def each_type(function, dtypes=REAL):
    return [
        case(function, abs(N).astype(dtype) if dtype[0] == "u" else N.astype(dtype), fixed=True)
        for dtype in dtypes
    ]


def _assignments(x):
    y = x.copy()
    y[0] = 1
    y[1:, ::-2] = x[:-1, :2] * 2
    y[y < 0] = 0.5
    y[[0, 2], [1, -1]] = x[0, :2]
    y[:, 1] += x[:, 0]
    y[x > 1] *= 3
    y[..., None, 0] = x[None, :, 1:2]
    alias = y
    alias /= 2
    np.add(y, x, out=y)
    z = np.empty_like(x)
    z.fill(2)
    w = x.copy()
    w.sort()
    return x, y, z, w


def _recurrence(x, w):
    def step(h, row):
        h = np.tanh(h @ w + row)
        return h, {"h": h, "total": h.sum(), "none": None}

    start = np.zeros_like(x, shape=x.shape[1:])
    return scan(step, start, x), scan(step, start, x, reverse=True)


def _nested_loops(x):
    def row_total(carry, row):
        total, _ = scan(
            lambda t, v: (cond(v > 0, lambda: t + v * v, lambda: t * x[0, 0]), None),
            0.5 + 0 * row[0],
            row,
        )
        return carry + total, total

    return scan(row_total, 0.0, x)


def _collatz(n):
    def step(state):
        value = cond(state["n"] % 2, lambda k: 3 * k + 1, lambda k: k // 2, state["n"])
        return {"n": value, "steps": state["steps"] + 1}

    return while_loop(lambda state: state["n"] != 1, step, {"n": n, "steps": 0})


ROWS = {
    f"ufunc {ufunc.__name__}": list(_ufunc_cases(ufunc))
    for ufunc in rules()
    if isinstance(ufunc, np.ufunc) and not ufunc.signature
}

ROWS |= {
    "scipy": [
        case(lambda x: (special.erf(x), special.erfc(x), special.expit(x)), x)
        for x in (M, M.astype("f8"), N, M.astype("f2"))
    ],
    "operators": [
        case(
            lambda x, y: (
                x + y,
                x - y,
                x * y,
                x / y,
                x // y,
                x % y,
                abs(x) ** y,
                -x,
                +x,
                divmod(x, y),
            ),
            M,
            V,
        ),
        case(
            lambda x: (1 + x, 1 - x, 2 * x, 2 / x, 2 // x, 2 % x, 2**x, x**2, x**3, V + x, V @ x.T),
            M,
        ),
        case(lambda x: (x & 6, 6 | x, x ^ x[0], ~x, x << 1, x >> 1, x // 2, x % -3, x // 0), N),
        case(lambda x, y: (x < y, x <= y, x > y, x >= y, x == y, x != y, x > 0), M, V),
    ],
    "smooth ufuncs": [
        case(
            lambda x, y: (
                np.hypot(x, y),
                np.logaddexp(x, y),
                np.logaddexp(x, x[::-1]),
                np.copysign(x, y),
                np.fmod(x, y),
                np.fmax(x, y),
                np.arctan2(x, y),
                np.maximum(x, y),
            ),
            M,
            V,
        ),
        case(
            lambda x: [
                f(abs(x))
                for f in (
                    np.log2,
                    np.log10,
                    np.exp2,
                    np.sqrt,
                    np.reciprocal,
                    np.trunc,
                    np.rint,
                    np.sign,
                    np.expm1,
                )
            ],
            M,
        ),
    ],
    "exact logarithms": [
        case(lambda x: np.floor(np.log2(x)), 2.0 ** np.arange(60)),
        case(lambda x: np.floor(np.log10(x)), 10.0 ** np.arange(20)),
    ],
    "what TensorFlow's optimizer would change": [
        case(
            lambda x: (np.floor(x / 49), np.log(x - 5).max(), ~(np.sqrt(x - 5) > 1)),
            np.arange(99.0),
        ),
    ],
    "weak scalars": each_type(
        lambda x: (
            x + 1,
            x * 0.5,
            x / 2,
            x + True,
            x * 1j,
            x + np.float32(1),
            x + np.int64(1),
            x < 300,
            x > -1,
            x == 2.5,
        )
    ),
    "promotion": [
        case(
            lambda x, y: (x + y, x / y, x < y, x == y, np.where(x, x, y)),
            edge_values(a)[:, None],
            edge_values(b),
            fixed=True,
        )
        for a, b in [
            ("int8", "uint8"),
            ("int64", "uint64"),
            ("uint64", "int8"),
            ("int32", "float32"),
            ("int16", "float16"),
            ("bool", "uint16"),
            ("float32", "float64"),
        ]
    ],
    "unknown sizes are Python integers": [
        case(
            lambda x: (
                x / x.shape[0],
                x * x.shape[1] ** -0.5 * x.shape[0] ** -1,
                x / np.sqrt(x.shape[1]),
                x + x.size,
                x.shape,
                x.ndim,
                np.size(x, 1),
            ),
            M,
        ),
        case(lambda x: (x + x.shape[0], x < x.shape[0] * 100, x * (x.shape[1] // 2)), N),
    ],
    "bfloat16": [
        case(
            lambda x: (x + x, np.tanh(x), x.astype("f4"), x.max(), x[::-1]),
            M.astype(ml_dtypes.bfloat16),
        )
    ],
    "ufunc options": [case(lambda x: (np.add(x, x, dtype="f8"), np.multiply(x, 3, dtype="i4")), N)],
    "astype": each_type(lambda x: [abs(x[:2]).astype(to) for to in REAL + COMPLEX]),
    "astype edges": [
        case(lambda x: (x.astype(bool), np.astype(x, "f2")), ODD),
        case(
            lambda x: (x.astype(int), np.result_type(x, 1.0, "f2").itemsize, np.can_cast(x, "f8")),
            M * 3,
        ),
        case(lambda x: x.astype(bool), C * [0, 1j, 1, 1]),
    ],
    "choosing": [
        case(
            lambda x: (
                np.where(x > 0, x, 0),
                np.where(x > 0, 1, 2.5),
                np.where(x[0] > 0, V, x),
                np.select([x > 1, x > 0], [x, 2 * x], -1),
            ),
            M,
        ),
        case(
            lambda x: (
                np.clip(x, -0.5, 0.5),
                x.clip(max=0),
                x.clip(V),
                np.clip(x, 1, -1),
                np.round(x, 1),
                np.around(x * 100, -1),
                x.round(),
            ),
            M,
        ),
        case(
            lambda x: (np.clip(x, -1000, 2), np.clip(x, 0.5, 3), np.round(x), np.round(x[:2], -1)),
            N,
        ),
        case(
            lambda x: (
                np.clip(x, 0, 1),
                np.nan_to_num(x),
                np.nan_to_num(x, nan=7, posinf=8),
                np.isclose(x, x[0]),
                np.isclose(x, x + 1e-9, equal_nan=True),
                np.allclose(x, x),
            ),
            ODD,
        ),
        case(lambda z, x: (z.real, z.imag, z.conj(), x.real, x.imag), C, M),
    ],
    "creation": [
        case(
            lambda x: (
                np.zeros_like(x),
                np.ones_like(x, int),
                np.full_like(x, 2.5),
                np.empty_like(x).shape,
                np.full_like(x, x[0, 0], shape=(2, x.shape[0])),
            ),
            M,
        ),
        case(
            lambda x: (
                np.zeros((3, 2), like=x),
                np.ones(x.shape, "i1", like=x),
                np.full(x.shape[1], 3, like=x),
                np.empty(2, like=x).shape,
            ),
            M,
        ),
        case(
            lambda x: (
                np.asarray([x[0, 0], 1], like=x),
                np.array(V, "f8", like=x),
                np.asanyarray(x, like=x),
                np.ascontiguousarray(x, like=x),
                np.copy(x),
            ),
            M,
        ),
        case(
            lambda x: [
                np.arange(*a, like=x)
                for a in [
                    (x.shape[0],),
                    (5, x.shape[0]),
                    (x.shape[1], -3, -2),
                    (0.5, x.shape[0], 0.4),
                    (3,),
                ]
            ],
            M,
        ),
        case(
            lambda x: (
                np.arange(x.shape[0], dtype="f4", like=x),
                np.arange(1, x.shape[1], dtype="i2", like=x),
            ),
            M,
        ),
        case(
            lambda x: (
                np.linspace(x[0], x[1], 5),
                np.linspace(0, x[0], x.shape[0], False, axis=1),
                np.linspace(x[0, 0], 9, 1),
                np.linspace(x[0, 0], 9, 4, dtype=int),
            ),
            M,
        ),
        case(
            lambda x: (
                np.eye(x.shape[0], like=x),
                np.eye(*x.shape, k=1, dtype=bool, like=x),
                np.identity(x.shape[1], "f4", like=x),
                np.tri(x.shape[0], like=x),
            ),
            M,
        ),
        case(
            lambda t, v: (
                np.tril(t),
                np.triu(t, 1),
                np.tril(v, -1),
                np.diag(v),
                np.diag(v, -2),
                np.diag(v, 1),
                np.diag(t[0], 1),
            ),
            T,
            V,
        ),
        case(
            lambda m, v: (
                np.meshgrid(v, m[:, 0], [1, 2]),
                np.meshgrid(v, m, indexing="ij", sparse=True),
                np.meshgrid(v),
            ),
            M,
            V,
        ),
    ],
    "reshaping": [
        case(
            lambda x: (
                x.reshape(x.shape[0], -1),
                x.reshape(-1),
                x.reshape((4, -1), order="F"),
                x.reshape(x.shape[0] * x.shape[1], -1),
                x.ravel(),
                x.flatten("F"),
                x[:1, :1, :1].reshape(()),
            ),
            T,
        ),
        case(
            lambda x: (
                np.expand_dims(x, (0, -1)),
                x[:1].squeeze(0),
                np.atleast_1d(x[0, 0]),
                np.atleast_2d(x[0], x),
                np.atleast_3d(x[0], x, x[0, 0]),
            ),
            M,
        ),
        case(lambda x: x[:1, :, None].squeeze(), M, fixed=True),
        case(
            lambda x: (
                x.T,
                x.mT,
                np.matrix_transpose(x),
                x.transpose(1, 0, -1),
                x.transpose(),
                x.swapaxes(0, -1),
                np.moveaxis(x, [0, 1], [-1, 0]),
                np.linalg.matrix_transpose(x),
            ),
            T,
        ),
        case(
            lambda x, v: (
                np.broadcast_to(v, x.shape),
                np.broadcast_to(v, (2, 4)),
                np.broadcast_arrays(x[:, :1], v, 1),
            ),
            T,
            V,
        ),
        case(
            lambda x: (
                np.flip(x),
                np.flip(x, (0, 2)),
                np.flipud(x),
                np.fliplr(x),
                np.roll(x, 5),
                np.roll(x, (1, -7), (0, 2)),
                np.roll(x, x.shape[0], -1),
                np.roll(x, (1, 1), 1),
            ),
            T,
        ),
    ],
    "joining": [
        case(
            lambda x, n: (
                np.concatenate([x, n]),
                np.concatenate((x, M), -1),
                np.concatenate([x, n], None),
                np.concatenate([x]),
                np.stack([x, n], -1),
                np.stack([x, x], dtype="f8"),
            ),
            M,
            N,
        ),
        case(
            lambda x, v: (
                np.hstack([x, x]),
                np.hstack([v, 1]),
                np.vstack([x, v]),
                np.dstack([x, x]),
                np.column_stack([v, x.T]),
                np.append(x, v),
                np.append(x, x, 0),
            ),
            M,
            V,
        ),
        case(
            lambda x: (
                np.split(x, 2, -1),
                np.split(x, [1, -1], 1),
                np.array_split(x, 3, 2),
                np.hsplit(x, 3),
                np.vsplit(x, 2),
            ),
            T,
        ),
        case(lambda x: (np.unstack(x, axis=1), list(x), len(x)), M, fixed=True),
        case(
            lambda x: (
                np.tile(x, 2),
                np.tile(x, (2, 1, x.shape[0])),
                x.repeat(2),
                np.repeat(x, x.shape[0], 1),
                np.repeat(x, [1, 0, 2], 0),
            ),
            M,
        ),
        case(lambda x, n: (np.repeat(x, n, 1), np.repeat(x, n[:1], 0)), M, [2, 0, 1, 3]),
        case(
            lambda x: (
                np.diff(x),
                np.diff(x, 2, 0),
                np.diff(x > 0),
                np.diff(x, prepend=0, append=x),
            ),
            M,
        ),
    ],
    "padding": [
        case(
            lambda x: [
                np.pad(x, [(1, 7), (5, 0)], mode)
                for mode in ("constant", "edge", "reflect", "symmetric", "wrap")
            ],
            M,
        ),
        case(
            lambda x: (
                np.pad(x, 1, constant_values=(2, 3)),
                np.pad(x, (0, x.shape[0])),
                np.pad(x[:1], 2, "reflect"),
                np.pad(x > 0, np.array([[1], [2]]), constant_values=[(1, 0), (0, 1)]),
            ),
            M,
        ),
    ],
    "basic indexing": [
        case(
            lambda x: (
                x[0],
                x[-1, -1],
                x[1, 2, 3],
                x[:, 1:],
                x[..., ::-1],
                x[None, :, None, -2],
                x[::-1, 5:, -9:9:3],
                x[:, 2:0:-1],
                x[()],
                x[...],
                x[np.int8(1)],
            ),
            T,
        ),
        case(
            lambda x, i: (x[i], x[:, i:], x[..., :i], x[::i], x[: x.shape[0] - 1], x[i, ..., i]),
            T,
            -1,
        ),
    ],
    "integer-array indexing": [
        case(
            lambda x, i: (
                x[:, i],
                x[..., i],
                x[[1, 0, -1]],
                x[:, i, i],
                x[i % 2, :, i],
                x[0, :, i],
                x[:, 0, i],
                x[[0, 1], None, [1, 2]],
                x[:, i, ..., i],
                x[[[0], [1]], i[0], 1:],
                x[[]],
                x[:, i.astype("u1") % 3],
            ),
            T,
            IDS,
        ),
        case(
            lambda x, i: (
                np.take(x, i),
                x.take(i, 1),
                np.take(x, i * 5, 0, mode="wrap"),
                np.take(x, i * 5, -1, mode="clip"),
                np.take(x, 1, 0),
                np.asarray(M, like=i)[i],
                x[np.arange(x.shape[0], like=x), 0],
            ),
            T,
            IDS,
        ),
        case(
            lambda x, i: (
                np.take_along_axis(x[:2], i, 1),
                np.take_along_axis(x, i[:1], -1),
                np.take_along_axis(x, i[0], None),
            ),
            M,
            IDS,
        ),
        case(
            lambda x: (
                x.diagonal(),
                np.diagonal(x, 1, 1, 2),
                np.diagonal(x, -1, 2, 0),
                np.linalg.diagonal(x, offset=9),
            ),
            T,
        ),
    ],
    "boolean indexing": [
        case(
            lambda x: (
                x[x > 0],
                x[x[..., 0] > 0],
                x[:, x[0] > 0],
                x[..., [True, False, True, True]],
                x[x[:, 0, 0] > -9, :, 1],
                x[x > 99],
                x[True],
                x[x.sum() > 99, 0],
            ),
            T,
        ),
        case(
            lambda x: (
                x.nonzero(),
                np.where(x),
                np.argwhere(x),
                np.argwhere(x[0, 0]),
                np.flatnonzero(x),
                x.compress(x[0] > 0, 1),
                np.compress([0, 1], x),
            ),
            N,
        ),
    ],
    "assignment": [case(_assignments, M)],
    "layout of every type": each_type(
        lambda x: (
            x.T[::-1],
            x[[0, 1], [1, 2]],
            x[x > 1],
            np.tile(x, 2),
            np.roll(x, 1, 0),
            np.pad(x, 1),
            np.stack([x, x]),
            np.tril(x),
        )
    ),
    "reductions": [
        case(
            lambda x: [
                f(x, axis, keepdims=keep)
                for f in (np.sum, np.prod, np.max, np.amin, np.mean, np.var, np.std, np.ptp)
                for axis, keep in [(None, False), ((0, -1), True)]
            ],
            T,
        ),
        case(
            lambda x: (
                x.sum(1, "f8"),
                x.mean(()),
                x.sum(where=x > 0, initial=2),
                x.max(0, initial=0, where=x < 1),
                x.mean(where=x > 0),
                x.var(1, ddof=1),
                np.std(x, correction=1, where=V > -9),
                np.amax(x),
                x.min(-1),
                (x > 0).all(0, where=x > -1),
                x.any(keepdims=True),
            ),
            M,
        ),
        case(
            lambda x: (
                [
                    f.reduce(x)
                    for f in (
                        np.add,
                        np.multiply,
                        np.maximum,
                        np.minimum,
                        np.logical_and,
                        np.logical_or,
                    )
                ]
                + [np.add.accumulate(x), np.multiply.accumulate(x, 1)]
            ),
            M,
        ),
        case(
            lambda x, w: (
                np.average(x),
                np.average(x, 1, w * w),
                np.average(x, weights=x * x),
                np.median(x),
                np.median(x, 0, keepdims=True),
            ),
            M,
            V,
        ),
        case(
            lambda z: (
                z.sum(),
                z.mean(0),
                z.var(),
                z.prod(1),
                z.cumsum(),
                z @ z.T,
                np.vecdot(z, z),
                np.linalg.norm(z),
            ),
            C,
        ),
    ],
    "reductions of every type": each_type(
        lambda x: (
            x.sum(0),
            x[:2].prod(1),
            x.max(1),
            x.min(),
            x.mean(),
            x[:2].std(1),
            x.any(0),
            x.all(),
            x.argmax(1),
            x.argmin(),
            np.count_nonzero(x, 0),
            x.cumsum(1),
            x[:2].cumprod(0),
            np.median(x, 1),
        )
    ),
    "reductions with NaN": [
        case(
            lambda x: [
                f(x, 1)
                for f in (
                    np.sum,
                    np.max,
                    np.min,
                    np.argmax,
                    np.argmin,
                    np.median,
                    np.nansum,
                    np.nanprod,
                    np.nanmean,
                    np.nanvar,
                    np.nanstd,
                    np.nanmax,
                    np.nanmin,
                )
            ],
            ODD,
        ),
        case(
            lambda x: (
                x.max(),
                x.min(0),
                np.nanmax(x[:2, :2].T * np.nan, 0),
                x.argmax(keepdims=True),
                x.argmin(0, keepdims=True),
            ),
            ODD,
        ),
    ],
    "no rows": [
        case(
            lambda x: (
                x.sum(0),
                x.mean(0),
                x.max(1),
                x.argmax(1),
                x.all(),
                x @ V,
                np.sort(x, 0),
                np.sort(x),
                x[x > 0],
                np.unique(x),
                x.cumsum(0),
                np.roll(x, 1, 0),
                x[:, [0, 1]],
                x[:, None][:, [0], [1]],
                np.pad(x, 1),
            ),
            EMPTY,
        )
    ],
    "running totals": [
        case(
            lambda x: (
                np.cumsum(x),
                x.cumsum(-1, "f8"),
                np.cumprod(x, 0),
                np.cumulative_sum(x, axis=1, include_initial=True),
                np.cumulative_prod(x[0], include_initial=True),
            ),
            M,
        )
    ],
    "sorting": [
        case(
            lambda x: (
                np.sort(x),
                np.sort(x, 0),
                np.sort(x, None),
                x.argsort(kind="stable"),
                np.argsort(x, 0, stable=True),
            ),
            x,
        )
        for x in (M, ODD)
    ]
    + [case(lambda x: np.argsort(x, stable=True), np.arange(200) % 3)],
    "sorting every type": each_type(
        lambda x: (np.argsort(x, stable=True), np.searchsorted(np.sort(x[0]), x))
    ),
    "searching": [
        case(
            lambda x: [np.searchsorted(np.sort(x[1]), x, side) for side in ("left", "right")], ODD
        ),
        case(
            lambda x, v: (
                np.searchsorted([-1, 0, 1], x),
                v.searchsorted(0.1, sorter=v.argsort()),
                np.digitize(x, [-1, 0, 1]),
                np.digitize(x, [1, 0], True),
                np.digitize(x, np.sort(v)[::-1]),
            ),
            M,
            V,
        ),
        case(
            lambda x: (
                np.isin(x, [3, 0]),
                np.isin(x, x[:1], invert=True),
                np.isin(x, []),
                np.bincount(abs(x[1])),
                np.bincount(abs(x[0]), V, 9),
            ),
            N,
        ),
    ],
    "sets": [
        case(
            lambda x: (
                np.unique(x, True, True, True),
                np.unique_all(x),
                np.unique_counts(x).counts,
                np.unique_inverse(x),
                np.sort(np.unique_values(x)),
            ),
            N,
        ),
        case(lambda x: (np.unique(x, return_counts=True), np.unique_counts(x)), ODD),
    ],
    "products": [
        case(
            lambda t, m, v: (
                m @ m.T,
                t @ m.T,
                m @ t.mT,
                t @ v,
                v @ t.mT,
                v @ v,
                np.linalg.matmul(t, t.mT),
            ),
            T,
            M,
            V,
        ),
        case(
            lambda t, m, v: (
                np.dot(m, v),
                m.dot(t.mT),
                np.dot(v, 2),
                np.inner(t, m),
                np.outer(v, m),
                np.linalg.outer(v, v),
                np.vdot(m, m),
                np.vecdot(t, v),
                np.linalg.vecdot(m, m, axis=0),
            ),
            T,
            M,
            V,
        ),
        case(
            lambda t, m: (
                np.tensordot(t, m),
                np.tensordot(m, t, 0),
                np.linalg.tensordot(t, m, axes=([2, 1], [1, 0])),
                t.trace(),
                np.trace(t, 1, 1, 2),
                np.linalg.trace(t),
            ),
            T,
            M,
        ),
        case(lambda s: (np.cross(s, s[0, 0]), np.linalg.cross(s, s * s, axis=1)), S),
    ],
    "products of every type": each_type(
        lambda x: (x @ x.T, x[None] @ x.T, np.einsum("ij,kj", x, x), np.vecdot(x, x))
    ),
    "einsum": [
        case(
            lambda t, m, v: (
                np.einsum("bij,kj->bik", t, m),
                np.einsum("...j,j", t, v),
                np.einsum("bij,ij,j->b", t, m, v, optimize=True),
                np.einsum("ji", m),
                np.einsum("...j,...j->...", t, m),
                np.einsum("ij->", m),
                np.einsum(",j", v[0], v),
            ),
            T,
            M,
            V,
        ),
        case(lambda s: (np.einsum("bii->bi", s), np.einsum("bii", s)), S),
        case(
            lambda t: (np.einsum("bij,bij->bj", t, t[:1]), np.einsum("...j,...j", t[:, :1], t)),
            T,
            fixed=True,
        ),
    ],
    "norms": [
        case(
            lambda x: (
                [np.linalg.norm(x, o, -1) for o in (None, 0, 1, 3, np.inf, -np.inf)]
                + [np.linalg.norm(x, keepdims=True), np.linalg.vector_norm(x, axis=(0, 2))]
            ),
            T,
        ),
        case(
            lambda x: (
                [
                    np.linalg.norm(x, o, (2, 1), True)
                    for o in (None, "nuc", 1, -1, 2, -2, np.inf, -np.inf)
                ]
                + [np.linalg.matrix_norm(x, keepdims=True)]
            ),
            T,
        ),
        case(np.linalg.norm, N),
    ],
    "linear algebra": [
        case(
            lambda s: (
                np.linalg.inv(s),
                np.linalg.det(s),
                np.linalg.slogdet(s),
                np.linalg.solve(s, s[0]),
                np.linalg.solve(s[0], s),
                np.linalg.solve(s, s[0, 0]),
                [np.linalg.matrix_power(s, n) for n in (0, 1, 5, -2)],
            ),
            S,
        ),
        case(
            lambda s: (
                np.linalg.cholesky(s @ s.mT),
                np.linalg.cholesky(s @ s.mT, upper=True),
                np.linalg.eigvalsh(s + s.mT),
                np.linalg.eigvalsh(s + s.mT, "U"),
            ),
            S,
        ),
        case(
            lambda t: (
                np.linalg.svdvals(t),
                np.linalg.pinv(t),
                np.linalg.matrix_rank(t),
                np.linalg.matrix_rank(t[:, [0, 0, 1]], 1e-3),
            ),
            T.astype("f8"),
        ),
    ],
    "qr": [
        case(lambda x: (np.linalg.qr(x), np.linalg.qr(x.mT).Q, np.linalg.qr(x, "r")), T),
        case(lambda x: np.linalg.qr(x, "complete"), C),
    ],
    "interp": [
        case(
            lambda x, v: (np.interp(x, [-1, 0, 1], [5, 0, 2]), np.interp(x, np.sort(v), v, -7, 7)),
            M,
            V,
        ),
        case(lambda x: np.interp(x, [0, 1], [3, 4]), ODD),
    ],
    "fourier": [
        case(
            lambda x: [
                f(x, *options)
                for f in (
                    np.fft.fft,
                    np.fft.ifft,
                    np.fft.rfft,
                    np.fft.irfft,
                    np.fft.hfft,
                    np.fft.ihfft,
                )
                for options in [(), (5, 0, "ortho"), (3, 1, "forward")]
            ],
            M,
        ),
        case(
            lambda x: (
                np.fft.fftn(x),
                np.fft.ifftn(x, (3, 2), (0, 2)),
                np.fft.irfftn(np.fft.rfftn(x)),
                np.fft.fftshift(x),
                np.fft.ifftshift(x, 1),
            ),
            T,
        ),
        case(lambda z, n: (np.fft.irfft(z), np.fft.hfft(z, 7), np.fft.rfft(n)), C, N),
    ],
    "text": [
        case(
            lambda x: (
                strings.lower(x),
                strings.upper(x),
                strings.strip(x),
                strings.length(x),
                strings.replace(x, r"(\pL)\pL*", r"<\1>"),
                strings.matches(x, "a.*"),
                strings.hash_bucket(x, 10),
            ),
            TEXT,
        ),
        case(
            lambda x: (
                strings.split(x),
                strings.split(x, " "),
                strings.split(x, width=2),
                strings.split(x[0, 1:]),
                strings.split(x[1, 0], width=5),
                strings.split(x[:0]),
                strings.join(x, "-"),
                strings.join(x, axis=0),
            ),
            TEXT,
        ),
        case(
            lambda x: (
                x == b"",
                x != x[0],
                x + b"!",
                np.where(x == b"", b"none", x),
                np.isin(x, [b"", b"x"]),
                np.concatenate([x, x]).T[::-1],
                np.asarray(["no", "yes"], like=x)[(x == b"") * 1],
            ),
            TEXT,
        ),
        case(lambda x: (strings.to_number(x), strings.to_number(x[:1], "int64")), ["12", "-1.5e3"]),
    ],
    "cond": [
        case(
            lambda x, v: [
                cond(p, lambda a: (a * v, 1), lambda a: (np.tanh(a) + x, 2), x)
                for p in (x.sum() > 99, x.sum() < 99, True)
            ],
            M,
            V,
        ),
        case(lambda x: cond(x.sum() < 99, lambda: x.sum(), lambda: 0), M),
    ],
    "quantiles": [
        case(lambda x: (np.quantile(x, [0, 0.3, 1], 1), np.percentile(x, 90)), T),
        case(lambda x: np.percentile(x, [25, 75], (0, 2), keepdims=True), T),
        case(lambda x: np.quantile(x, 0.6, 0), N[:2]),
        case(lambda x: np.quantile(x[:2, [0, 1, 4]], 0.5, 0), ODD),
    ],
    "covariances": [
        case(lambda x: (np.cov(x), np.cov(x, rowvar=False, bias=True), np.cov(x[0], ddof=2)), M),
        case(lambda x: (np.corrcoef(x, rowvar=False), np.corrcoef(x[0], x[1])), M),
    ],
    "windows": [
        case(lambda x: (sliding_window_view(x, 2, 1), sliding_window_view(x, (1, 2, 3))), T),
        *(
            case(lambda a, v, f=f: [f(a, v, mode) for mode in ("full", "same", "valid")], *pair)
            for f in (np.convolve, np.correlate)
            for pair in [(floats(5), V), (V, floats(5)), (floats(3), C[0])]
        ),
    ],
    "outer": [
        case(lambda x, y, f=f: f.outer(x, y), M, V)
        for f in (np.add, np.subtract, np.multiply, np.equal, np.maximum, np.minimum)
    ],
    "where and out": [case(lambda x: np.divide(1, x, out=np.zeros_like(x), where=x > 0), M)],
    "angle, polyval, round": [
        case(lambda z, x: (np.angle(z), np.angle(x, deg=True), np.polyval([1, 2, 3], x)), C, M),
        case(lambda x: (round(x[0] * 10), round(x[1], 1)), V),
    ],
    "fft2": [
        case(lambda x: (np.fft.fft2(x), np.fft.ifft2(x), np.fft.irfft2(np.fft.rfft2(x))), T),
    ],
    "while_loop": [
        case(_collatz, np.int32(27)),
        case(lambda x: while_loop(lambda y: abs(y).sum() < 100, lambda y: y * 2 + x, x), M),
        case(
            lambda x: while_loop(
                lambda s: s[0] < x.shape[0], lambda s: (s[0] + 1, s[1] + x[s[0]].sum()), (0, 0)
            ),
            M,
        ),
    ],
    "scan": [
        case(lambda x: scan(lambda total, row: (total + row.sum(), total), 0.0, x), M),
        case(_recurrence, T, floats(4, 4)),
        case(_recurrence, T[:0], floats(4, 4), fixed=True),
        case(lambda x: scan(lambda h, row: (h + row, h * row), x.sum(0), x), T[:0]),
        case(_nested_loops, M),
        case(
            lambda x, n: scan(lambda c, xs: (c + 1, xs["x"] * c + xs["n"]), 1, {"x": x, "n": n}),
            M,
            N,
        ),
        case(lambda x: scan(lambda c, _: (c * x, c), x, length=x.shape[0]), V),
        case(lambda x: scan(lambda c, w: (c + 1, strings.upper(w)), 0, x), TEXT),
    ],
}
