"""Fourier transforms over the last one, two or three axes."""

from typing import Any

import numpy as np

from savedflow.engine.runtime.kernels.operands import require_min_rank, require_shape, sizes
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.graph.ir import Node


def _lengths(x: Array, fft_length: Array, rank: int, *, halved: bool) -> list[int]:
    """The lengths of the transform, for which ``x`` may be cropped but is never padded."""
    require_min_rank(x, rank, "input")
    require_shape(fft_length, (rank,), "fft_length")
    lengths = sizes(fft_length, "fft_length")
    needed = [*lengths[:-1], lengths[-1] // 2 + 1] if halved else lengths
    if any(0 < size < least for size, least in zip(x.shape[-rank:], needed, strict=True)):
        raise ValueError(f"shape {list(x.shape)} is too small for fft_length {lengths}")
    return lengths


def _register(suffix: str, rank: int) -> None:
    axes = tuple(range(-rank, 0))

    @kernel(f"FFT{suffix}", f"IFFT{suffix}")
    def complex_to_complex(x: Array, *, node: Node) -> Any:
        require_min_rank(x, rank, "input")
        transform = np.fft.ifftn if node.op.startswith("I") else np.fft.fftn
        return transform(x, axes=axes) if x.size else x

    @kernel(f"RFFT{suffix}")
    def from_real(x: Array, fft_length: Array, *, Tcomplex: DType) -> Array:
        lengths = _lengths(x, fft_length, rank, halved=False)
        if 0 in lengths:
            last = lengths[-1] and lengths[-1] // 2 + 1
            return np.zeros((*x.shape[:-rank], *lengths[:-1], last), Tcomplex.numpy)
        return np.fft.rfftn(x, lengths, axes).astype(Tcomplex.numpy, copy=False)

    @kernel(f"IRFFT{suffix}")
    def to_real(x: Array, fft_length: Array, *, Treal: DType) -> Array:
        lengths = _lengths(x, fft_length, rank, halved=True)
        if 0 in lengths or not x.size:
            return np.zeros((*x.shape[:-rank], *lengths), Treal.numpy)
        return np.fft.irfftn(x, lengths, axes).astype(Treal.numpy, copy=False)


_register("", 1)
_register("2D", 2)
_register("3D", 3)
