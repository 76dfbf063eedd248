"""PyTorch's tensors, which are views of storages: an offset, a shape and strides."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from savedflow.serializer import limits
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.formats.checkpoints.pytorch.pickles import PERSISTENT, Call, Global
from savedflow.serializer.formats.tensors.ranges import RawTensor, checked_shape
from savedflow.serializer.snapshot import Tensor
from savedflow.serializer.storage.files import File

_READ_BYTES = 8 << 20
_STORAGE_TYPES = {
    "Double": "float64",
    "Float": "float32",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
    "Untyped": "uint8",
    "Bool": "bool",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
}
_PLAIN = ("_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3")
_PARAMETERS = ("_rebuild_parameter", "_rebuild_parameter_with_state", "Parameter")
_GATHER = "Save it with torch.distributed.checkpoint, or gather the full state dict first"
_REFUSED = {
    "_rebuild_sparse_tensor": ("a sparse tensor", "Save tensor.to_dense() instead"),
    "_rebuild_qtensor": ("a quantized tensor", "Save the model before it is quantized"),
    "_rebuild_meta_tensor_no_storage": (
        "a meta tensor, which has no values",
        "Load the model's weights onto a real device before saving it",
    ),
    "_rebuild_wrapper_subclass": ("a DTensor, or another subclass that wraps its values", _GATHER),
    "ShardedTensor": ("one rank's part of a ShardedTensor", _GATHER),
}


class Storage(NamedTuple):
    """``first`` is the element at which it starts in the stored one, before PyTorch 0.4."""

    key: str
    dtype: DType
    length: int
    first: int = 0

    @property
    def nbytes(self) -> int:
        return self.length * self.dtype.numpy.itemsize


def storage_of(value: Any, file: File) -> Storage:
    match value:
        case Call(name, ("storage", Global(kind), str(key), _, int(count), *rest)) if (
            name == PERSISTENT and 0 <= count <= limits.MAX_ELEMENTS
        ):
            kind = kind.rpartition(".")[2].removesuffix("Storage")
            if kind.startswith("Q"):
                raise _refusal("A value", file, *_REFUSED["_rebuild_qtensor"])
            dtype = dtype_of(_STORAGE_TYPES.get(kind, kind), file, "A storage")
            match rest:
                case [] | [None]:
                    return Storage(key, dtype, count)
                case [(_, int(first), _)] if 0 <= first <= count:
                    return Storage(key, dtype, count, first)
    raise file.damaged("it refers to a storage in a way that PyTorch does not")


def dtype_of(name: str, file: File, what: str) -> DType:
    name = name.removeprefix("torch.")
    is_same = name in _STORAGE_TYPES.values() or name.startswith("float8_")
    if name not in DType.__members__ or not (is_same or name in ("uint16", "uint32", "uint64")):
        raise _refusal(what, file, f"of the type {name!r}", "Cast it, and save the file again")
    return DType[name]


def is_tensor(value: Any) -> bool:
    name = _function(value)
    return name.startswith("_rebuild_") or name in _PARAMETERS or name in _REFUSED


def _function(value: Any) -> str:
    is_torchs = isinstance(value, Call) and value.name.startswith("torch.")
    return value.name.rpartition(".")[2] if is_torchs else ""


def _refusal(what: str, file: File, kind: str, remedy: str) -> UnsupportedError:
    return UnsupportedError(f"{what} in {file.name} is {kind}. savedflow cannot read it. {remedy}.")


class Views:
    """Makes the tensors of one file. Equal views of a storage, as of tied weights, are one object.

    ``stored`` gives the bytes of a storage.
    """

    def __init__(self, file: File, stored: Callable[[Storage], File], big_endian: bool) -> None:
        self._file, self._stored, self._big_endian = file, stored, big_endian
        self._made: dict[object, Tensor] = {}

    def tensor(self, key: str, call: Call) -> Tensor:
        call = _unwrapped(call)
        if (name := _function(call)) not in _PLAIN:
            unknown = f"made by {call.name!r}", "Save it as a plain tensor on the CPU"
            raise _refusal(repr(key), self._file, *_REFUSED.get(name, unknown))
        match call.args:
            case (source, int(offset), tuple(sizes), tuple(strides), *rest):
                storage = storage_of(source, self._file)
                dtype, flags = storage.dtype, rest[2:]
                if name.endswith("v3"):
                    named = flags.pop(0) if flags else None
                    dtype = dtype_of(getattr(named, "name", ""), self._file, repr(key))
                shape = checked_shape(sizes, self._file, key)
                numbers = (offset, *strides)
                if len(strides) == len(shape) and all(_is_index(n) for n in numbers):
                    view = (storage, dtype, offset + storage.first, shape, strides)
                    signs = self._signs(key, flags)
                    if (view, signs) not in self._made:
                        self._made[view, signs] = self._view(key, *view, signs)
                    return self._made[view, signs]
        raise self._file.damaged(f"{key!r} lacks a storage, an offset, a shape or strides")

    def _signs(self, key: str, flags: list[Any]) -> frozenset[str]:
        match flags:
            case [] | [None]:
                return frozenset()
            case [dict(bits)] if bits.keys() <= {"conj", "neg"}:
                return frozenset(bit for bit in bits if bits[bit])
        raise _refusal(repr(key), self._file, "marked with unknown flags", "Save tensor.clone()")

    def _view(
        self,
        key: str,
        storage: Storage,
        dtype: DType,
        offset: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        signs: frozenset[str],
    ) -> Tensor:
        data, size, count = self._stored(storage), dtype.numpy.itemsize, math.prod(shape)
        span = _span(shape, strides) if count else 0
        if data.size != storage.nbytes or (count and (offset + span) * size > data.size):
            raise self._file.damaged(f"{key!r} does not fit its storage of {data.size} bytes")
        if count > span:
            what = f"bytes in {key!r}, which repeats its values"
            limits.check_limit(count * size, limits.MAX_REPEATED_BYTES, self._file.name, what)
        if signs and (dtype == DType.bool or ("conj" in signs and dtype.numpy.kind != "c")):
            raise self._file.damaged(f"{key!r} has a flag that no {dtype} tensor can have")
        in_order = all(
            n == 1 or strides[i] == math.prod(shape[i + 1 :]) for i, n in enumerate(shape)
        )
        is_raw = not count or (in_order and not signs)
        raw = RawTensor(
            data, offset * size, dtype, shape if is_raw else (span,), big_endian=self._big_endian
        )
        raw.origin = self._file.name
        return raw if is_raw else _Strided(raw, shape, strides, signs)


def _is_index(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**63


def _unwrapped(call: Call) -> Call:
    """The tensor in a parameter, or in one with attributes of its own."""
    for _ in range(4):
        match _function(call), call.args:
            case name, (Call() as inner, *_) if name in _PARAMETERS:
                call = inner
            case "_rebuild_from_type" | "_rebuild_from_type_v2", (Global(name), _, tuple(args), _):
                call = Call(name, args)
    return call


def _span(shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
    """How many stored elements lie from the first of a view to its last."""
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


class _Strided(Tensor):
    """A view that is not in C order, or whose values are the stored ones negated or conjugated."""

    def __init__(
        self,
        flat: Tensor,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        signs: frozenset[str],
        first: int = 0,
    ) -> None:
        self.dtype, self.shape, self.origin = flat.dtype, shape, flat.origin
        self._flat, self._signs, self._first = flat, signs, first
        used = (stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True))
        self._strides = tuple(used) if shape else (0,)

    def read_into(self, start: int, stop: int, out: Array) -> None:
        if out.size:
            self._gather(self._first + start * self._strides[0], out)
        if "conj" in self._signs:
            np.conjugate(out, out=out)
        if "neg" in self._signs:
            np.negative(out, out=out)

    def row(self, number: int) -> Tensor:
        first = self._first + number * self._strides[0]
        return _Strided(self._flat, self.shape[1:], self._strides[1:], self._signs, first)

    def _gather(self, first: int, out: Array) -> None:
        """Halve the axis with the longest stride until the stored range is small."""
        span = _span(out.shape, self._strides)
        if span * out.itemsize <= _READ_BYTES:
            steps = [stride * out.itemsize for stride in self._strides]
            out[...] = np.ndarray(
                out.shape, out.dtype, self._flat.read(first, first + span), 0, steps
            )
            return
        stride, axis = max((s, axis) for axis, s in enumerate(self._strides) if out.shape[axis] > 1)
        half = out.shape[axis] // 2
        low, high = np.split(out, [half], axis)
        self._gather(first, low)
        self._gather(first + half * stride, high)
