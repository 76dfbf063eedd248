"""TensorFlow's element types, and the NumPy types that hold them."""

import enum
import functools
import importlib
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from savedflow.serializer.errors import InvalidArgumentError, UnsupportedError

Array: TypeAlias = npt.NDArray[Any]

_REFERENCE_OFFSET = 100  # TF1 numbers a reference to a type as that type plus 100


class DType(enum.Enum):
    """Named as in TensorFlow's Python API, numbered as in its ``DataType`` enum."""

    float32 = 1
    float64 = 2
    int32 = 3
    uint8 = 4
    int16 = 5
    int8 = 6
    string = 7
    complex64 = 8
    int64 = 9
    bool = 10
    qint8 = 11
    quint8 = 12
    qint32 = 13
    bfloat16 = 14
    qint16 = 15
    quint16 = 16
    uint16 = 17
    complex128 = 18
    float16 = 19
    resource = 20
    variant = 21
    uint32 = 22
    uint64 = 23
    float8_e5m2 = 24
    float8_e4m3fn = 25
    float8_e4m3fnuz = 26
    float8_e4m3b11fnuz = 27
    float8_e5m2fnuz = 28
    int4 = 29
    uint4 = 30
    int2 = 31
    uint2 = 32
    float4_e2m1fn = 33

    def __str__(self) -> str:
        return self.name

    @functools.cached_property
    def numpy(self) -> np.dtype[Any]:
        """Quantized types are plain integers; strings, variants and resources are objects."""
        if self.name in ("string", "resource", "variant"):
            return np.dtype(object)
        name = self.name.removeprefix("q")
        if name in np.sctypeDict:
            return np.dtype(name)
        ml_dtypes = importlib.import_module("ml_dtypes")  # slow, and seldom needed
        if not hasattr(ml_dtypes, name):
            raise UnsupportedError(
                f"The data type {name} is not in ml-dtypes {ml_dtypes.__version__}. Upgrade "
                "ml-dtypes, and TensorFlow if it pins that version."
            )
        return np.dtype(name)  # importing ml_dtypes has registered it

    @classmethod
    def from_number(cls, number: int) -> "DType":
        """The type with this ``DataType`` number; a reference type gives its base type."""
        try:
            return cls(number % _REFERENCE_OFFSET)
        except ValueError:
            raise UnsupportedError(
                f"TensorFlow data type {number} is unknown. Upgrade savedflow."
            ) from None

    @classmethod
    def of(cls, dtype: "DType | npt.DTypeLike") -> "DType":
        """The type for a TensorFlow name or a NumPy type. Every kind of text is ``string``."""
        if isinstance(dtype, cls):
            return dtype
        if isinstance(dtype, str) and dtype in cls.__members__:
            return cls[dtype]
        try:
            numpy = np.dtype(dtype)  # type: ignore[arg-type]
            return cls.string if numpy.kind in "OSUT" else cls[numpy.name]
        except (TypeError, KeyError):
            raise InvalidArgumentError(
                f"{dtype!r} is not a type that a tensor can have. "
                f"Use one of: {', '.join(cls.__members__)}."
            ) from None
