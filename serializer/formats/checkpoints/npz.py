"""NumPy's ``.npz``: a zip file of ``.npy`` files. Nothing is ever unpickled."""

import io
import math
import tokenize
import warnings
import zipfile
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib import format as npy

from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.formats.checkpoints.contents import Sibling, WeightFile
from savedflow.serializer.formats.checkpoints.zips import Member, read_members
from savedflow.serializer.formats.tensors.ranges import RawTensor, checked_shape
from savedflow.serializer.snapshot import Tensor, byte_view
from savedflow.serializer.storage.files import File

_HEADER_BYTES = 4096  # a plain array of the highest rank needs less
_READ_BYTES = 8 << 20


def open_npz(file: File, _: Sibling) -> WeightFile:
    return WeightFile(read_npz(file), has_checksums=True)


def read_npz(file: File) -> dict[str, Tensor]:
    tensors = {}
    for name, member in read_members(file).items():
        if not name.endswith(".npy"):
            raise UnsupportedError(
                f"{member.name} is not a .npy array. Write the file with numpy.savez()."
            )
        key = name.removesuffix(".npy")
        tensors[key] = _tensor(member, key)
    return tensors


def write_npz(arrays: Iterable[tuple[str, Array]]) -> bytes:
    """Unlike ``np.savez``, this takes any key, and gives equal bytes for equal arrays."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for key, array in arrays:
            with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return stream.getvalue()


def _tensor(member: Member, key: str) -> Tensor:
    head = io.BytesIO(member.unchecked.read(0, min(member.size, _HEADER_BYTES)))
    try:
        first_version = npy.read_magic(head) == (1, 0)
        read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        with warnings.catch_warnings(action="ignore"):  # about headers that Python 2 wrote
            sizes, by_column, stored = read_header(head)
    except (ValueError, TypeError, SyntaxError, LookupError, tokenize.TokenError) as error:
        raise member.damaged("its header is not that of a .npy array") from error
    shape = checked_shape(sizes, member, key)
    if stored.kind not in "SU" and stored.name not in DType.__members__:
        raise UnsupportedError(
            f"{member.name} holds {'pickled objects' if stored.hasobject else stored}, which "
            "savedflow does not read. Save it as an array of numbers or strings, or as safetensors."
        )
    if not stored.itemsize or head.tell() + math.prod(shape) * stored.itemsize != member.size:
        raise member.damaged(f"it claims to be {stored}{list(shape)} in {member.size} bytes")
    if stored.kind in "SU" or (by_column and len(shape) > 1):
        return _Converted(member, head.tell(), stored, shape, by_column)
    dtype = DType[stored.name]
    return RawTensor(member, head.tell(), dtype, shape, big_endian=stored.byteorder == ">")


class _Converted(Tensor):
    """Padded text, or an array in Fortran's order."""

    def __init__(
        self,
        file: File,
        offset: int,
        stored: np.dtype[Any],
        shape: tuple[int, ...],
        by_column: bool,
    ) -> None:
        self.dtype, self.shape, self.origin = DType.of(stored), shape, file.name
        self.stored_bytes = file.size - offset
        self._file, self._offset, self._stored, self._by_column = file, offset, stored, by_column

    def read_into(self, start: int, stop: int, out: Array) -> None:
        if not out.size:
            return
        width = math.prod(self.shape[1:])
        if self._by_column:
            values = self._columns(start, stop, width).reshape(out.shape[::-1]).T
        else:
            values = self._elements(start * width, out.size).reshape(out.shape)
        out[...] = self._encoded(values) if self._stored.kind == "U" else values

    def _elements(self, first: int, count: int) -> Array:
        values = np.empty(count, self._stored)
        self._file.read_into(self._offset + first * values.itemsize, byte_view(values))
        return values

    def _columns(self, start: int, stop: int, width: int) -> Array:
        step = _READ_BYTES // (self.rows * self._stored.itemsize)
        columns = np.empty((width, stop - start), self._stored)
        for first in range(0, width, step or 1):
            if step:
                count = min(step, width - first)
                whole = self._elements(first * self.rows, count * self.rows)
                columns[first : first + count] = whole.reshape(count, -1)[:, start:stop]
            else:
                columns[first] = self._elements(first * self.rows + start, stop - start)
        return columns

    def _encoded(self, values: Array) -> Array:
        data, size = values.tobytes(), values.itemsize
        codec = "utf-32-be" if self._stored.byteorder == ">" else "utf-32-le"
        try:
            texts = (data[at : at + size].decode(codec) for at in range(0, len(data), size))
            items = [text.rstrip("\0").encode() for text in texts]
        except UnicodeError as error:
            raise self._file.damaged("its text is not valid Unicode") from error
        return np.array(items, object).reshape(values.shape)
