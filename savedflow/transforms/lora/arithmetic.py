"""A weight plus the product of two thin factors, computed for a range of its rows at a time."""

import functools

import numpy as np

from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.formats.tensors.derived import DerivedTensor
from savedflow.serializer.formats.tensors.reading import read_tensor
from savedflow.serializer.snapshot import Tensor

FLOATS = (DType.float16, DType.bfloat16, DType.float32, DType.float64)


def plus_product(
    key: str, weight: Tensor, left: Tensor, right: Tensor, scale: float, wanted: DType
) -> Tensor:
    """``left`` has the weight's rows. It is rounded only if ``wanted`` is the weight's type."""
    wide = DType.float64 if DType.float64 in (weight.dtype, wanted) else DType.float32
    add = functools.partial(_add, right=right, scale=scale, dtype=wide)
    dtype = wanted if wanted == weight.dtype else wide
    return DerivedTensor(add, {key: weight, "lora": left}, dtype, weight.shape, by_rows=True)


def _add(rows: Array, left: Array, *, right: Tensor, scale: float, dtype: DType) -> Array:
    """A convolution's further axes are in ``right`` for PyTorch, and in ``left`` for Keras."""
    first = np.asarray(left, dtype.numpy).reshape(-1, right.rows)
    second = np.asarray(read_tensor("lora", right), dtype.numpy).reshape(right.rows, -1)
    total: Array = (first @ second).reshape(rows.shape)
    total *= scale
    total += np.asarray(rows, dtype.numpy)
    return total
