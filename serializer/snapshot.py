"""What is saved: a graph, lazily read tensors and other files, whatever they came from."""

import abc
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import NotAModelError
from savedflow.serializer.match_report import MatchReport
from savedflow.serializer.storage.files import File, LocalFolder, StoredFile
from savedflow.serializer.storage.location import Location

Layout: TypeAlias = Literal["zarr", "savedmodel", "onnx"]
SourceKind: TypeAlias = Literal["zarr", "savedmodel", "onnx", "checkpoint", "weights", "live"]
AnswersStatus: TypeAlias = Literal["passed", "inconclusive", "failed", "waived", "unchecked"]

_CACHE_LINE, _SMALLEST_ALIGNED = 64, 128 << 10


def byte_view(array: Array) -> memoryview:
    """The bytes of a C-contiguous numeric array, without a copy."""
    if not array.flags.c_contiguous:
        raise ValueError("the array is not contiguous")
    return array.reshape(-1).view(np.uint8).data


def room_for(shape: tuple[int, ...], dtype: DType) -> Array:
    """An empty array to read into. A large one starts on a cache line.

    ``malloc`` starts it 16 bytes into a page, where AMD's processors take five times as long to
    copy a file's pages to.
    """
    size = math.prod(shape) * dtype.numpy.itemsize
    if size < _SMALLEST_ALIGNED or dtype.numpy.hasobject:
        return np.empty(shape, dtype.numpy)
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype.numpy, memory, -memory.ctypes.data % _CACHE_LINE)


class Tensor(abc.ABC):
    """A stored value, read by ranges of its first axis. A scalar counts as one row.

    Strings and variants are object arrays of ``bytes``. A tensor in storage is small and picklable.

    Attributes:
        origin: The file that holds it, for messages.
        crc32c: Set if the only check on the data is this unmasked CRC32C of all its bytes. Reads
            are then unverified, and their caller must check it; see ``formats.checksums``.
            With ``None``, reads verify all that the format allows.
        stored_bytes: About its size in storage, where type and shape do not tell, as for strings.
    """

    dtype: DType
    shape: tuple[int, ...]
    origin: str
    crc32c: int | None = None
    stored_bytes: int | None = None

    @abc.abstractmethod
    def read_into(self, start: int, stop: int, out: Array) -> None:
        """Fill ``out``, C-contiguous and of shape ``(stop - start, *shape[1:])``."""

    @property
    def rows(self) -> int:
        return self.shape[0] if self.shape else 1

    @property
    def holds_objects(self) -> bool:
        return self.dtype.numpy.hasobject

    @property
    def nbytes(self) -> int:
        if self.stored_bytes is not None:
            return self.stored_bytes
        return math.prod(self.shape) * self.dtype.numpy.itemsize

    def read(self, start: int, stop: int) -> Array:
        """These rows, in an array that the caller must not change."""
        out = room_for((stop - start, *self.shape[1:]), self.dtype)
        self.read_into(start, stop, out)
        return out

    def row(self, number: int) -> "Tensor":
        """One row, to be cut along the next axis. A format that can read a part of it says how."""
        return ArrayTensor(self.read(number, number + 1)[0, ...], self.dtype, self.origin)


class ArrayTensor(Tensor):
    """A value in memory. ``dtype`` is needed where NumPy cannot tell: quantized types, variants."""

    def __init__(self, array: Array, dtype: DType | None = None, origin: str = "memory") -> None:
        self.array, self.shape, self.origin = array, array.shape, origin
        self.dtype = dtype or DType.of(array.dtype)

    @property
    def nbytes(self) -> int:
        if self.holds_objects:
            return sum(map(len, self.array.flat)) + 8 * self.array.size
        return self.array.nbytes

    def read(self, start: int, stop: int) -> Array:
        return np.ascontiguousarray(np.atleast_1d(self.array)[start:stop], self.dtype.numpy)

    def read_into(self, start: int, stop: int, out: Array) -> None:
        out[...] = self.read(start, stop)

    def row(self, number: int) -> Tensor:
        return ArrayTensor(self.array[number, ...], self.dtype, self.origin)


@dataclass(frozen=True)
class Translated:
    """Which signature became an ONNX model, and on what onnxruntime agreed with the runtime.

    Attributes:
        checked_on: ``answers``, ``examples``, ``answers and examples`` or ``generated inputs``.
    """

    signature: str
    checked_on: str


@dataclass(frozen=True, repr=False)
class Snapshot:
    """A model, or with no ``graph`` a checkpoint.

    Attributes:
        origin: Where it came from, without credentials.
        tensors: By checkpoint key, or by the name of an ONNX initializer.
        graph: The ``SavedModel`` message as it was stored, or a ``ModelProto`` without its
            initializers' data. ``graph_name`` tells which.
        files: Every other file by relative path, such as ``assets/vocab.txt``, except
            ``fingerprint.pb`` and our manifest.
        sources: Every stored file behind the above; none may change before a commit.
        digest: The content digest, if the source has a manifest that covers all of it.
        manifest: That manifest's file.
        place: Where it is stored, unless it was made here.
        match: How it was made, if from a checkpoint and a template.
        template: That template, as it is stored.
        answers: What came of comparing it with the trainer's answers, if that was done.
        warnings: What could not be checked while it was opened or made.
        translation: How it was checked, if it was just translated to ONNX.
    """

    origin: str
    kind: SourceKind
    tensors: Mapping[str, Tensor]
    graph: File | None = None
    graph_name: str = "saved_model.pb"
    files: Mapping[str, File] = field(default_factory=dict)
    sources: tuple[StoredFile, ...] = ()
    digest: str | None = None
    manifest: File | None = None
    place: Location | None = None
    match: MatchReport | None = None
    template: "Snapshot | None" = None
    answers: AnswersStatus = "unchecked"
    warnings: tuple[str, ...] = ()
    translation: Translated | None = None

    def changed(self, **parts: Any) -> "Snapshot":
        """With another graph, tensors or assets. The old digest would pass it off as unchanged."""
        return replace(self, **parts, digest=None, manifest=None, place=None)

    def warned(self, *warnings: str) -> "Snapshot":
        return replace(self, warnings=(*self.warnings, *warnings))

    def __repr__(self) -> str:
        return f"Snapshot({self.origin!r}, {len(self.tensors)} tensors, {len(self.files)} files)"


def graph_of(snapshot: Snapshot) -> File:
    if snapshot.graph is None:
        raise NotAModelError(
            f"{snapshot.origin} is a checkpoint: it holds weights, but no graph to run them. "
            "Export the model once (savedflow export my_module:build_model TEMPLATE), then "
            "convert or publish the checkpoint with --template TEMPLATE. "
            "read_variables reads its values alone."
        )
    return snapshot.graph


@dataclass(frozen=True, repr=False)
class FetchedModel:
    """A model that has been read and verified, and no longer depends on its storage.

    Attributes:
        graph: The ``SavedModel`` message in binary form, even if it was stored as text.
        tensors: By checkpoint key, in arrays that the receiver may keep and change.
        folder: Holds each of ``files`` under its relative path. Keep a reference to it for as long
            as those paths are in use.
    """

    origin: str
    graph: bytes
    tensors: Mapping[str, ArrayTensor]
    folder: LocalFolder
    files: tuple[str, ...]
