"""The types that onnxruntime computes an op in, which are fewer than the standard allows.

Any other type is cast to one of these that holds all its values, and the result is cast back.
onnxruntime does that itself for float16, on a device that lacks it.
"""

import numpy as np

from savedflow.serializer.dtypes import DType
from savedflow.transforms.translation.values import UntranslatableError

_SINGLE = (DType.float16, DType.float32)
_FLOATS = (*_SINGLE, DType.float64)
_USUAL = (DType.int32, DType.int64, *_FLOATS)
_TYPES = {
    op: dtypes
    for ops, dtypes in {
        "Acos Acosh Asin Asinh Atan Atanh Cosh Det Elu Erf LeakyRelu Selu Sinh Softplus "
        "Tan": _SINGLE,
        "Ceil Cos Exp Floor Log LogSoftmax Reciprocal Relu Round Sigmoid Sin Softmax Sqrt "
        "Tanh": _FLOATS,
        "Abs Add ArgMax ArgMin CumSum Einsum MatMul Mul Neg Pow ReduceMax ReduceMean ReduceMin "
        "ReduceProd ReduceSum Sub": _USUAL,
        "Clip Div Greater GreaterOrEqual Less LessOrEqual Max Min": (*_USUAL, DType.uint64),
        "Equal": (*_USUAL, DType.bool, DType.string),
        "Expand": tuple(dtype for dtype in DType if dtype is not DType.bfloat16),
        "TopK": _USUAL,
        "Unique": (DType.int64, *_FLOATS, DType.string),
        "Where": (DType.uint8, *_USUAL, DType.string),
    }.items()
    for op in ops.split()
}
# These give the same bits whether or not the highest one is a sign.
_SIGNLESS = frozenset("Add CumSum Einsum Equal MatMul Mul Neg Sub Where".split())  # noqa: SIM905


def computed_in(op: str, dtype: DType) -> DType:
    if op not in _TYPES or dtype in _TYPES[op]:
        return dtype
    if dtype is DType.bfloat16:
        return DType.float32
    if dtype is DType.uint64 and op in _SIGNLESS:
        return DType.int64
    for wide in _TYPES[op]:
        if wide.numpy.kind in "iu" and np.can_cast(dtype.numpy, wide.numpy):
            return wide
    raise UntranslatableError(f"onnxruntime has {op} for no {dtype}")
