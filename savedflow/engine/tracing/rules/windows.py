"""Sliding windows, and the filters along one axis that are built on them."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from savedflow.engine.tracing.engine import Traced, lowers, promote
from savedflow.engine.tracing.rules.primitives import positions, require


@lowers(sliding_window_view, view=True)
def _windows(x: Traced, window_shape: Any, axis: Any = None) -> Any:
    widths = window_shape if isinstance(window_shape, list | tuple) else [window_shape]
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, None, True)
    if len(axes) != len(widths):
        raise ValueError("there must be one window length for each axis")
    for along, width in zip(axes, widths, strict=True):
        require(x.shape[along] >= width, "the window is longer than the array")
        cells = positions(x.shape[along] - width + 1)[:, None] + positions(width)
        x = np.moveaxis(np.take(x, cells, along), along + 1, -1)
    return x


def _filtered(a: Any, taps: Any, mode: str, *, late: Any = False) -> Any:
    """A correlation. With ``late``, the odd item that ``same`` cuts off is the first one."""
    if a.ndim != 1 or taps.ndim != 1:
        raise ValueError("both arrays must have one axis")
    if mode not in ("full", "same", "valid"):
        raise ValueError("mode must be 'full', 'same' or 'valid'")
    a, taps = promote(a, taps)
    full = _windows(np.pad(a, taps.shape[0] - 1), taps.shape[0]) @ taps
    if mode == "full":
        return full
    excess = np.minimum(a.shape[0], taps.shape[0]) - 1
    start = excess if mode == "valid" else (excess + late) // 2
    return full[start : full.shape[0] - (excess if mode == "valid" else excess - start)]


@lowers(np.convolve)
def _convolve(a: Traced, v: Traced, mode: str = "full") -> Any:
    return _filtered(a, v[::-1], mode)


@lowers(np.correlate)
def _correlate(a: Traced, v: Traced, mode: str = "valid") -> Any:
    return _filtered(a, v.conj() if v.dtype.kind == "c" else v, mode, late=a.size < v.size)
