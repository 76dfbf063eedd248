"""Ops that read a model's own assets and checkpoints. None writes."""

from collections.abc import Sequence

import numpy as np

from savedflow.engine.runtime.cells import Value, numpy_type, with_rows
from savedflow.engine.runtime.environment import Environment
from savedflow.engine.runtime.kernels.operands import require_shape, scalar
from savedflow.engine.runtime.registry import kernel
from savedflow.serializer.dtypes import Array, DType


@kernel("ReadFile")
def _read_file(filename: Array, *, environment: Environment) -> bytes:
    return environment.read_file(scalar(filename, "filename"))


def _part(whole: Array, key: str, spec: bytes) -> Array:
    """The part that ``spec`` describes: ``10 4 5,5:-`` is the last five rows of a 10 by 4."""
    *sizes, extents = spec.split()
    if (shape := tuple(map(int, sizes))) != whole.shape:
        raise ValueError(f"{key!r} has shape {whole.shape} in the checkpoint, not {shape}")
    box = []
    for extent, size in zip(extents.split(b":"), shape, strict=True):
        start, length = (0, size) if extent == b"-" else map(int, extent.split(b","))
        if not 0 <= start <= start + length <= size:
            raise ValueError(f"the part {extents.decode()} lies outside {key!r}, of shape {shape}")
        box.append(slice(start, start + length))
    return np.ascontiguousarray(whole[tuple(box)])


@kernel("RestoreV2")
def _restore(
    prefix: Array, names: Array, parts: Array, *, dtypes: Sequence[DType], environment: Environment
) -> list[Value]:
    require_shape(names, (len(dtypes),), "tensor_names")
    require_shape(parts, names.shape, "shape_and_slices")
    tensors, results = environment.checkpoint(prefix.item()), []
    for name, spec, dtype in zip(names, parts, dtypes, strict=True):
        key = name.decode()
        if key not in tensors:
            raise ValueError(f"the checkpoint has no tensor {key!r}")
        whole = tensors[key]
        if (stored := numpy_type(whole)) != dtype.numpy:
            raise ValueError(f"{key!r} is {DType.of(stored)} in the checkpoint, not {dtype}")
        results.append(_part(with_rows(whole), key, spec) if spec else whole)
    return results
