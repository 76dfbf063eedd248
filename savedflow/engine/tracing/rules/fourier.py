"""Fourier transforms, all built on the complex transform along one axis."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from savedflow.engine.tracing.engine import Traced, lowers, op, tensor
from savedflow.engine.tracing.rules.primitives import axes_of

_OPPOSITE = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _complex_type(a: Any) -> Any:
    return np.fft.fft(np.ones(1, a.dtype)).dtype


def _resized(x: Any, n: Any) -> Any:
    """Cut or padded with zeros to ``n`` along the last axis."""
    x = x[..., :n]
    padding = n - x.shape[-1]
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, padding)]).reshape(*x.shape[:-1], n)


def _transform(name: str, a: Traced, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    if norm not in _OPPOSITE:
        raise ValueError("norm must be 'backward', 'ortho' or 'forward'")
    x = np.moveaxis(tensor(a, _complex_type(a)), axis, -1)
    x = x if n is None else _resized(x, n)
    result = op(name, x, shape=x.dims)
    power = {"ortho": 0.5, "forward": 1}.get(norm)
    if power:
        result = result * x.shape[-1] ** (power if name == "IFFT" else -power)
    return np.moveaxis(result, -1, axis)


_fft, _ifft = partial(_transform, "FFT"), partial(_transform, "IFFT")
lowers(np.fft.fft)(_fft)
lowers(np.fft.ifft)(_ifft)


@lowers(np.fft.rfft)
def _rfft(a: Traced, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    whole = _fft(np.moveaxis(a, axis, -1), n, -1, norm)
    return np.moveaxis(whole[..., : whole.shape[-1] // 2 + 1], -1, axis)


@lowers(np.fft.irfft)
def _irfft(a: Traced, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    n = 2 * (a.shape[axis] - 1) if n is None else n
    half = _resized(np.moveaxis(tensor(a, _complex_type(a)), axis, -1), n // 2 + 1)
    mirrored = half[..., 1 : (n + 1) // 2][..., ::-1].conj()
    return np.moveaxis(_ifft(np.concatenate([half, mirrored], -1), None, -1, norm).real, -1, axis)


@lowers(np.fft.hfft)
def _hfft(a: Traced, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _irfft(a.conj(), n, axis, _OPPOSITE.get(norm, norm))


@lowers(np.fft.ihfft)
def _ihfft(a: Traced, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _rfft(a, n, axis, _OPPOSITE.get(norm, norm)).conj()


def _over_axes(
    last: Callable[..., Any], a: Traced, s: Any = None, axes: Any = None, norm: Any = None
) -> Any:
    """``last`` transforms the last of the axes, and the complex transform the others."""
    chosen = axes_of(a, range(-len(s), 0) if axes is None and s is not None else axes)
    sizes = [None if isinstance(n, int) and n == -1 else n for n in s or [None] * len(chosen)]
    others = _ifft if last in (_ifft, _irfft) else _fft
    steps = list(zip([others] * (len(chosen) - 1) + [last], sizes, chosen, strict=True))
    for transform, n, axis in steps if last is _irfft else reversed(steps):
        a = transform(a, n, axis, norm)
    return a


def _over_two_axes(
    last: Callable[..., Any], a: Traced, s: Any = None, axes: Any = (-2, -1), norm: Any = None
) -> Any:
    return _over_axes(last, a, s, axes, norm)


def _shift(sign: int, x: Traced, axes: Any = None) -> Any:
    chosen = axes_of(x, axes)
    return np.roll(x, [sign * (x.shape[axis] // 2) for axis in chosen], chosen)


lowers(np.fft.fftn)(partial(_over_axes, _fft))
lowers(np.fft.ifftn)(partial(_over_axes, _ifft))
lowers(np.fft.rfftn)(partial(_over_axes, _rfft))
lowers(np.fft.irfftn)(partial(_over_axes, _irfft))
lowers(np.fft.fftshift)(partial(_shift, 1))
lowers(np.fft.ifftshift)(partial(_shift, -1))
lowers(np.fft.fft2)(partial(_over_two_axes, _fft))
lowers(np.fft.ifft2)(partial(_over_two_axes, _ifft))
lowers(np.fft.rfft2)(partial(_over_two_axes, _rfft))
lowers(np.fft.irfft2)(partial(_over_two_axes, _irfft))
