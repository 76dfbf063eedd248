"""Fourier transforms, and the complex numbers between them, which ONNX holds as two floats."""

import numpy as np

from savedflow.serializer.dtypes import DType
from savedflow.serializer.graph.ir import Node
from savedflow.transforms.translation.builder import Builder
from savedflow.transforms.translation.complexes import Parts, complex_of, parts_of
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.rules.transcendental import atan2
from savedflow.transforms.translation.sizes import spread
from savedflow.transforms.translation.values import UntranslatableError, Value


@rule("Complex")
def _complex(g: Builder, real: Value, imag: Value, *, Tout: DType) -> Value:
    shape = g.shape(g.op("Add", real, imag))
    return complex_of(g, spread(g, real, shape), spread(g, imag, shape), Tout)


@rule("Real")
def _real(g: Builder, x: Value) -> Value:
    return parts_of(g, x).real


@rule("Imag")
def _imag(g: Builder, x: Value) -> Value:
    return parts_of(g, x).imag


@rule("Conj")
def _conj(g: Builder, x: Value) -> Value:
    real, imag = parts_of(g, x)
    return complex_of(g, real, g.op("Neg", imag), x.dtype)


@rule("ComplexAbs")
def _magnitude(g: Builder, x: Value) -> Value:
    """The larger part is taken out, so that no square overflows."""
    sizes = [g.op("Abs", part) for part in parts_of(g, x)]
    small, large = g.op("Min", *sizes), g.op("Max", *sizes)
    ratio = g.op("Where", g.op("Equal", small, large), 1, g.op("Div", small, large))
    return g.op("Mul", large, g.op("Sqrt", g.op("Add", g.op("Mul", ratio, ratio), 1)))


@rule("Angle")
def _angle(g: Builder, x: Value) -> Value:
    real, imag = parts_of(g, x)
    return atan2(g, imag, real)


def _paired(g: Builder, x: Value) -> Value:
    """With a first axis for a batch and a last one for the parts, as ``DFT`` wants.

    In float32, onnxruntime is off by 1e-3 unless a length is a power of two.
    """
    parts = (g.op("Unsqueeze", g.cast(part, DType.float64), [0, -1]) for part in parts_of(g, x))
    return g.op("Concat", *parts, axis=-1)


def _unpaired(g: Builder, pairs: Value) -> Parts:
    pairs = g.op("Squeeze", pairs, [0])
    return Parts(g.op("Gather", pairs, 0, axis=-1), g.op("Gather", pairs, 1, axis=-1))


def _transformed(g: Builder, pairs: Value, axes: range, *, inverse: bool) -> Value:
    """onnxruntime's own inverse scales by a float32, so this one is made of conjugates."""
    signs = np.array([1.0, -1.0])
    for axis in axes:
        given = g.op("Mul", pairs, signs) if inverse else pairs
        pairs = g.op("DFT", given, None, axis, shape=pairs.shape)
        if inverse:
            length = g.cast(g.vector([g.size(pairs, axis)]), DType.float64)
            pairs = g.op("Div", pairs, g.op("Mul", length, signs))
    return pairs


def _cropped(g: Builder, pairs: Value, lengths: list[int]) -> Value:
    if 0 in lengths:
        raise UntranslatableError("its length is 0")
    for axis, length in enumerate(lengths, -1 - len(lengths)):
        pairs = g.op("Gather", pairs, np.arange(length), axis=axis)
    return pairs


@rule("FFT", "FFT2D", "FFT3D", "IFFT", "IFFT2D", "IFFT3D")
def _complex_to_complex(g: Builder, x: Value, *, node: Node) -> Value:
    rank = int(node.op[-2]) if node.op.endswith("D") else 1
    pairs = _transformed(g, _paired(g, x), range(-1 - rank, -1), inverse=node.op[0] == "I")
    return complex_of(g, *_unpaired(g, pairs), x.dtype)


@rule("RFFT", "RFFT2D", "RFFT3D")
def _from_real(g: Builder, x: Value, fft_length: Value, *, Tcomplex: DType) -> Value:
    lengths = fft_length.fixed("length")
    pairs = _cropped(g, _paired(g, x), lengths)
    pairs = _transformed(g, pairs, range(-1 - len(lengths), -1), inverse=False)
    pairs = _cropped(g, pairs, [lengths[-1] // 2 + 1])
    return complex_of(g, *_unpaired(g, pairs), Tcomplex)


@rule("IRFFT", "IRFFT2D", "IRFFT3D")
def _to_real(g: Builder, x: Value, fft_length: Value) -> Value:
    """The half of the last axis that is left out mirrors the other, conjugated."""
    *outer, length = fft_length.fixed("length")
    pairs = _cropped(g, _paired(g, x), [*outer, length and length // 2 + 1])
    pairs = _transformed(g, pairs, range(-2 - len(outer), -2), inverse=True)
    places = np.arange(length)
    pairs = g.op("Gather", pairs, np.minimum(places, length - places), axis=-2)
    pairs = g.op("Mul", pairs, np.where(2 * places[:, None] > length, [1.0, -1.0], 1.0))
    return _unpaired(g, _transformed(g, pairs, range(-2, -1), inverse=True)).real
