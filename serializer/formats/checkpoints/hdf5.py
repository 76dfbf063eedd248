"""HDF5 datasets as tensors. Keras stores them plainly, so most are read without h5py."""

import math
from typing import Any

import h5py

from savedflow.serializer import limits
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.formats.checkpoints.hdf5_groups import (
    attributes_of,
    opened,
    refusal,
    walk,
)
from savedflow.serializer.formats.checkpoints.hdf5_strings import check_rows
from savedflow.serializer.formats.tensors.ranges import RawTensor, checked_shape
from savedflow.serializer.snapshot import Tensor
from savedflow.serializer.storage.files import File

# Any other filter would make the HDF5 library search the machine for a plugin and run it.
_FILTERS = frozenset(
    getattr(h5py.h5z, f"FILTER_{name}") for name in ("DEFLATE", "SHUFFLE", "FLETCHER32", "LZF")
)


def read_hdf5(file: File, outline: File) -> dict[str, Tensor]:
    """Every dataset by path. ``outline`` has the bytes of ``file``, and is read for headers."""
    with opened(outline) as root:
        tensors = {
            path: _tensor(file, path, node)
            for path, node in walk(root, outline)
            if isinstance(node, h5py.h5d.DatasetID)
        }
    return dict(sorted(tensors.items()))


def _tensor(file: File, path: str, dataset: Any) -> Tensor:
    creation = dataset.get_create_plist()
    layout = creation.get_layout()
    if layout == h5py.h5d.VIRTUAL or creation.get_external_count():
        raise refusal(file, path, "keeps its values in another file")
    if dataset.shape is None:
        raise refusal(file, path, "has no shape")
    shape, stored = checked_shape(dataset.shape, file, path), dataset.dtype
    dtype = _dtype(file, path, dataset)
    size = math.prod(shape) * dataset.get_type().get_size()
    if not size:
        return _DatasetTensor(file, path, dtype, shape, size)
    # HDF5 would make up zeros for whatever was never written.
    if layout == h5py.h5d.CHUNKED:
        _check_chunks(file, path, dataset, creation)
    elif not size <= dataset.get_storage_size() <= file.size:
        raise file.damaged(f"{path!r} is {dtype}{list(shape)}, but its values are not all there")
    if dtype is DType.string:
        return _DatasetTensor(file, path, dtype, shape, size)
    if stored.kind != "V" and dataset.get_type() != h5py.h5t.py_create(stored, logical=True):
        raise refusal(file, path, "has numbers with an unusual layout of bits")
    if layout != h5py.h5d.CONTIGUOUS:
        return _DatasetTensor(file, path, dtype, shape, size)
    if dataset.get_storage_size() != size or dataset.get_offset() + size > file.size:
        raise file.damaged(f"{path!r} is {dtype}{list(shape)}, which does not fit its place")
    return RawTensor(file, dataset.get_offset(), dtype, shape, big_endian=stored.byteorder == ">")


def _dtype(file: File, path: str, dataset: Any) -> DType:
    stored = dataset.dtype
    if h5py.check_string_dtype(stored):
        return DType.string
    name = stored.name
    if dataset.get_type().get_class() == h5py.h5t.OPAQUE:  # how Keras stores bfloat16
        name = str(attributes_of(dataset, file).get("dtype"))
    dtype = DType.__members__.get(name)
    if dtype is None or dtype.numpy.hasobject or dtype.numpy.itemsize != stored.itemsize:
        raise UnsupportedError(
            f"{path!r} in {file.name} has the type {stored}, which no tensor has. "
            "Save the weights again with a current Keras."
        )
    return dtype


def _check_chunks(file: File, path: str, dataset: Any, creation: Any) -> None:
    if not {creation.get_filter(n)[0] for n in range(creation.get_nfilters())} <= _FILTERS:
        raise refusal(file, path, "is compressed by a method other than gzip or LZF")
    chunk = creation.get_chunk()
    chunk_bytes = math.prod(chunk) * dataset.get_type().get_size()
    limits.check_limit(chunk_bytes, limits.MAX_HDF5_CHUNK_BYTES, file.name, "bytes in a chunk")
    counts = (-(-size // step) for size, step in zip(dataset.shape, chunk, strict=True))
    if dataset.get_num_chunks() != math.prod(counts):
        raise file.damaged(f"some chunks of {path!r} are not there")


class _DatasetTensor(Tensor):
    """Chunks or strings. Each read opens the file anew, so that this can be pickled."""

    def __init__(
        self, file: File, path: str, dtype: DType, shape: tuple[int, ...], size: int
    ) -> None:
        self.dtype, self.shape, self.origin = dtype, shape, file.name
        self._file, self._path, self.stored_bytes = file, path, size
        self._within: tuple[int, ...] = ()  # the row of the dataset that this is, if it is one

    def row(self, number: int) -> Tensor:
        size = self.nbytes // self.rows
        row = _DatasetTensor(self._file, self._path, self.dtype, self.shape[1:], size)
        row._within = (*self._within, number)
        return row

    def read_into(self, start: int, stop: int, out: Array) -> None:
        if not out.size:
            return
        with opened(self._file) as root:
            dataset = root[self._path]
            check_rows(dataset.id, (*self._within, start), out.shape, self._file)
            values = dataset[(*self._within, slice(start, stop) if self.shape else ...)]
            out[...] = values.view(out.dtype) if values.dtype.kind == "V" else values
