"""Seeded tensors of any type, for the rows that compare kernels with TensorFlow's."""

import collections
import functools

import numpy as np
from tensorflow.python.framework import kernels

from savedflow.serializer.dtypes import DType

NAN, INF = np.nan, np.inf
EVERY_KIND = ("float32", "bfloat16", "int64", "complex64", "bool", "string")
_USUAL = (
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128", "bool", "string"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
)


@functools.cache
def _registered():
    found = collections.defaultdict(set)
    for kernel in kernels.get_all_registered_kernels().kernel:
        if kernel.device_type == "CPU":
            for constraint in kernel.constraint:
                found[kernel.op, constraint.name].update(constraint.allowed_values.list.type)
    return found


def cpu_types(op, attr="T"):
    """The types that the op allows and that TensorFlow has a CPU kernel for."""
    from tensorflow.python.framework import op_def_registry

    declared = {a.name: a.allowed_values.list.type for a in op_def_registry.get(op).attr}[attr]
    numbers = _registered()[op, attr]
    names = [n for n in _USUAL if DType[n].value in numbers & set(declared or numbers)]
    assert names, f"TensorFlow has no CPU kernel for {op}"
    return names


def of(values, dtype="float32"):
    return np.array(values, DType[dtype].numpy)


def i32(*values):
    return np.array(values, np.int32)


def i64(*values):
    return np.array(values, np.int64)


def sample(*shape, dtype="float32", seed=0):
    """Small values of both signs; integers repeat."""
    rng, numpy = np.random.default_rng([seed, *shape]), DType[dtype].numpy
    if dtype == "string":
        return np.array([b"", b"a", b"b\0", b"\xff", b"cd"], object)[rng.integers(0, 5, shape), ...]
    if numpy.kind in "biu":
        low, high = {"b": (0, 2), "i": (-5, 6), "u": (0, 9)}[numpy.kind]
        return rng.integers(low, high, shape).astype(numpy)
    values = rng.normal(size=shape)
    if numpy.kind == "c":
        values = values + 1j * rng.normal(size=shape)
    return np.asarray(values).astype(numpy)


def extremes(dtype):
    """A vector of the values at which arithmetic goes wrong."""
    numpy = DType[dtype].numpy
    if numpy.kind in "iu":
        limits = np.iinfo(numpy)
        negatives = [limits.min, -7, -1] if limits.min else []
        return of([*negatives, 0, 1, 2, 7, limits.max], dtype)
    if numpy.kind == "c":
        return of([0, 1, -2, 1j, 0.5 - 2j, -1.5 + 0.25j], dtype)
    if numpy.kind in "bO":
        return sample(6, dtype=dtype)
    return of(
        [-INF, -100, -2.5, -1, -0.5, -0.0, 0, 1e-3, 0.1, 0.5, 1, 1.5, 3, 100, INF, NAN], dtype
    )
