"""Tensors read straight from the chunks of a Zarr group, whose files verify their own bytes."""

import functools
import math
from collections import Counter
from collections.abc import Mapping

import cramjam
import numpy as np

from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.formats.archive.places import (
    GROUP_PATH,
    ArrayPlace,
    chunk_path,
    read_places,
)
from savedflow.serializer.formats.tensors.ranges import RawTensor
from savedflow.serializer.snapshot import Tensor, byte_view
from savedflow.serializer.storage.files import File

_CHECKSUM_BYTES = 4
_LENGTH_BYTES = 8
_MOST_EXPANSION = 2**15  # zstd spends at least 4 bytes on each block of 128 KiB


def read_group(files: Mapping[str, File]) -> dict[str, Tensor]:
    """Every tensor by key. ``files`` are by path in the generation; only the group is read."""
    group = files[GROUP_PATH]
    places, compression = read_places(group)

    @functools.cache
    def chunk(path: str, size: int) -> File:
        if path not in files:
            raise group.damaged(f"it needs {path!r}, which the manifest does not list")
        stored = files[path].size - _CHECKSUM_BYTES
        if size > stored * _MOST_EXPANSION if compression else size != stored:
            raise group.damaged(f"{path!r} cannot hold the {size} bytes that it claims")
        return _Compressed(files[path], size) if compression else files[path]

    pack_sizes: Counter[str] = Counter()
    for place in places.values():
        pack_sizes[place.array] += place.size
    tensors: dict[str, Tensor] = {}
    for key, place in places.items():
        dtype, shape = place.dtype, place.shape
        needed = math.prod(shape) * (_LENGTH_BYTES if _is_text(dtype) else dtype.numpy.itemsize)
        if place.chunk_rows and shape and needed and not dtype.numpy.hasobject:
            size = needed // shape[0] * place.chunk_rows
            numbers = range(math.ceil(shape[0] / place.chunk_rows))
            chunks = [chunk(chunk_path(place.array, n, len(shape)), size) for n in numbers]
            tensors[key] = _ChunkedTensor(place, chunks)
            continue
        fits = needed <= place.size if _is_text(dtype) else needed == place.size
        if (
            not fits
            or dtype is DType.resource
            or place.offset + place.size > pack_sizes[place.array]
        ):
            raise group.damaged(f"{key!r} does not fit its place")
        pack = chunk(chunk_path(place.array, 0, 1), max(1, pack_sizes[place.array]))
        if _is_text(dtype):
            tensors[key] = _PackedObjects(place, pack)
        else:
            tensors[key] = RawTensor(pack, place.offset, dtype, shape)
    return tensors


def _is_text(dtype: DType) -> bool:
    return dtype in (DType.string, DType.variant)


class _ChunkedTensor(Tensor):
    def __init__(self, place: ArrayPlace, chunks: list[File]) -> None:
        self.dtype, self.shape, self.origin = place.dtype, place.shape, chunks[0].name
        self._chunk_rows, self._chunks = place.chunk_rows, chunks

    def read_into(self, start: int, stop: int, out: Array) -> None:
        row = start
        while row < stop:
            number, skip = divmod(row, self._chunk_rows)
            rows = out[row - start :][: self._chunk_rows - skip]
            self._chunks[number].read_into(skip * (self.nbytes // self.rows), byte_view(rows))
            row += len(rows)

    def row(self, number: int) -> Tensor:
        chunk, skip = divmod(number, self._chunk_rows)
        return RawTensor(self._chunks[chunk], 0, self.dtype, self.shape).row(skip)


class _PackedObjects(Tensor):
    def __init__(self, place: ArrayPlace, pack: File) -> None:
        self.dtype, self.shape, self.origin = place.dtype, place.shape, pack.name
        self._place, self._pack, self.stored_bytes = place, pack, place.size

    def read_into(self, start: int, stop: int, out: Array) -> None:
        data = self._pack.read(self._place.offset, self._place.size)
        lengths = np.frombuffer(data, "<u8", math.prod(self.shape)).tolist()
        if _LENGTH_BYTES * len(lengths) + sum(lengths) != len(data):
            raise self._pack.damaged("the lengths of its strings do not add up")
        edges = np.cumsum([_LENGTH_BYTES * len(lengths), *lengths]).tolist()
        width = math.prod(self.shape[1:])
        items = [data[edges[n] : edges[n + 1]] for n in range(start * width, stop * width)]
        out[...] = np.array(items, object).reshape(out.shape)


class _Compressed(File):
    """The ``size`` bytes that a zstd chunk expands to."""

    def __init__(self, stored: File, size: int) -> None:
        self.name, self.size, self.verified, self.stored = stored.name, size, True, stored

    def _fill(self, offset: int, buffer: memoryview) -> None:
        buffer[:] = byte_view(_expand(self))[offset : offset + len(buffer)]


@functools.lru_cache(maxsize=4)
def _expand(chunk: _Compressed) -> Array:
    data = chunk.stored.read(0, chunk.stored.size - _CHECKSUM_BYTES)
    expanded = np.empty(chunk.size, np.uint8)
    try:
        size = cramjam.zstd.decompress_into(data, byte_view(expanded))
    except cramjam.DecompressionError as error:
        raise chunk.stored.damaged(f"it cannot be decompressed ({error})") from error
    if size != chunk.size:
        raise chunk.stored.damaged(f"it expands to {size} bytes, not {chunk.size}")
    return expanded
