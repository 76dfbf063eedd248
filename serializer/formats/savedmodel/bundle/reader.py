"""Opening a bundle: every claim of the index is checked before a tensor is exposed."""

import math
from collections import Counter
from collections.abc import Callable

import numpy as np
from google.protobuf.message import DecodeError

from savedflow.protos.bundle_pb2 import BundleEntryProto, BundleHeaderProto
from savedflow.serializer import limits
from savedflow.serializer.dtypes import Array, DType
from savedflow.serializer.errors import NotFoundError, UnsupportedError
from savedflow.serializer.formats.coding import unmasked
from savedflow.serializer.formats.savedmodel.bundle import objects, partitions
from savedflow.serializer.formats.savedmodel.bundle.index import HEADER_KEY, VERSION, shard_suffix
from savedflow.serializer.formats.savedmodel.bundle.table import decode_table
from savedflow.serializer.formats.tensors.checksums import crc32c
from savedflow.serializer.formats.tensors.ranges import CheckedRange, RawTensor, checked_shape
from savedflow.serializer.snapshot import Tensor
from savedflow.serializer.storage.files import File, missing


def read_bundle(index: File, shard: Callable[[str], File]) -> dict[str, Tensor]:
    """Every tensor by key, as TensorFlow's reader lists them. Only the index is read.

    ``shard`` gives the file with a suffix such as ``.data-00000-of-00002``. Like TensorFlow, this
    asks only for shards that hold a tensor.
    """
    limits.check_limit(index.size, limits.MAX_INDEX_BYTES, index.name, "bytes")
    data = index.read()
    try:
        rows = dict(decode_table(data, index.name))
        if HEADER_KEY not in rows:
            raise ValueError("it has no header")
        header = BundleHeaderProto.FromString(rows.pop(HEADER_KEY))
        entries = {key: BundleEntryProto.FromString(value) for key, value in rows.items()}
        names = {key: key.decode() for key in rows if not key.startswith(partitions.PART_PREFIX)}
    except (ValueError, DecodeError) as error:
        raise index.damaged(str(error)) from error
    bundle = _Bundle(index, header, entries, shard)
    tensors = {name: bundle.take(key, name) for key, name in names.items()}
    if entries:
        raise index.damaged("it holds a part of a variable that it does not list")
    return tensors


class _Bundle:
    def __init__(
        self,
        index: File,
        header: BundleHeaderProto,
        entries: dict[bytes, BundleEntryProto],
        open_shard: Callable[[str], File],
    ) -> None:
        if header.version.min_consumer > VERSION or VERSION in header.version.bad_consumers:
            raise UnsupportedError(
                f"{index.name} has a newer checkpoint format than version {VERSION}, which "
                "savedflow reads. Upgrade savedflow."
            )
        if header.endianness not in (header.LITTLE, header.BIG):
            raise index.damaged("its byte order is unknown")
        limits.check_limit(header.num_shards, limits.MAX_SHARDS, index.name, "shards")
        self._index, self._entries, self._open_shard = index, entries, open_shard
        self._shard_count = header.num_shards
        self._big_endian = header.endianness == header.BIG
        self._shards: dict[int, File] = {}
        self._claimed: Counter[int] = Counter()

    def take(self, key: bytes, name: str) -> Tensor:
        """The tensor at ``key``, whose entries are removed so that none serves twice."""
        limits.check_limit(len(key), limits.MAX_NAME_BYTES, self._index.name, "bytes in a key")
        entry = self._entries.pop(key)
        if not entry.slices:
            return self._stored(entry, name, is_part=False)
        dtype, shape = self._spec(entry, name)
        limits.check_limit(len(entry.slices), limits.MAX_TENSORS, self._index.name, "parts")
        try:
            boxes = [partitions.box_of(part, shape) for part in entry.slices]
            partitions.check_tiling(boxes, shape, self._index.name)
        except ValueError as error:
            raise self._index.damaged(f"{name!r} {error}") from error
        parts = []
        for box, part in zip(boxes, entry.slices, strict=True):
            stored = self._entries.pop(partitions.part_key(key, part), None)
            expected = (dtype, tuple(axis.stop - axis.start for axis in box))
            if stored is None or self._spec(stored, name) != expected:
                raise self._index.damaged(f"a part of {name!r} is absent or does not fit")
            parts.append((box, self._stored(stored, name, is_part=True)))
        return partitions.PartitionedTensor(dtype, shape, parts, self._index.name)

    def _spec(self, entry: BundleEntryProto, name: str) -> tuple[DType, tuple[int, ...]]:
        try:
            dtype = DType.from_number(entry.dtype)
        except UnsupportedError as error:
            raise UnsupportedError(f"{name!r} in {self._index.name}: {error}") from error
        if dtype is DType.resource or entry.shape.unknown_rank:
            raise self._index.damaged(f"{name!r} claims to be a resource, or has no shape")
        return dtype, checked_shape((dim.size for dim in entry.shape.dim), self._index, name)

    def _stored(self, entry: BundleEntryProto, name: str, *, is_part: bool) -> Tensor:
        dtype, shape = self._spec(entry, name)
        count, offset, size = math.prod(shape), entry.offset, entry.size
        if size < count if dtype.numpy.hasobject else size != count * dtype.numpy.itemsize:
            raise self._index.damaged(f"{name!r} is {dtype}{list(shape)}, but claims {size} bytes")
        shard, crc = self._shard(entry, name), unmasked(entry.crc32c)
        if dtype.numpy.hasobject:
            return _ObjectTensor(shard, name, offset, size, dtype, shape, crc, self._big_endian)
        if shard.verified and self._index.verified:
            return RawTensor(shard, offset, dtype, shape, big_endian=self._big_endian)
        if is_part or self._big_endian:  # the checksum is not that of what a caller sees
            checked = CheckedRange(shard, repr(name), offset, size, crc, crc32c)
            return RawTensor(checked, 0, dtype, shape, big_endian=self._big_endian)
        return RawTensor(shard, offset, dtype, shape, crc32c=crc)

    def _shard(self, entry: BundleEntryProto, name: str) -> File:
        """The file that holds ``entry``, known to be long enough."""
        number = entry.shard_id
        if not 0 <= number < self._shard_count or entry.offset < 0:
            raise self._index.damaged(
                f"{name!r} claims offset {entry.offset} in shard {number} of {self._shard_count}"
            )
        if number not in self._shards:
            suffix = shard_suffix(number, self._shard_count)
            try:
                self._shards[number] = self._open_shard(suffix)
            except NotFoundError as error:
                path = self._index.name.removesuffix(".index") + suffix
                raise missing(path, f"it holds {name!r}") from error
            self._shards[number].refuse_lfs_pointer()
        shard = self._shards[number]
        if entry.offset + entry.size > shard.size:
            raise shard.damaged(
                f"it is truncated; {name!r} needs {entry.size} bytes at offset {entry.offset}, "
                f"but the file holds {shard.size}"
            )
        self._claimed[number] += entry.size
        if self._claimed[number] > shard.size:
            raise self._index.damaged(f"its tensors overlap in shard {number}")
        return shard


class _ObjectTensor(Tensor):
    """Strings or variants. They have one checksum and no offsets, so any read decodes them all."""

    def __init__(
        self,
        shard: File,
        key: str,
        offset: int,
        size: int,
        dtype: DType,
        shape: tuple[int, ...],
        crc: int,
        big_endian: bool,
    ) -> None:
        self.dtype, self.shape, self.origin = dtype, shape, shard.name
        self._shard, self._key, self._offset, self.stored_bytes = shard, key, offset, size
        self._crc, self._big_endian = crc, big_endian

    def read_into(self, start: int, stop: int, out: Array) -> None:
        data, count = self._shard.read(self._offset, self.nbytes), math.prod(self.shape)
        try:
            if self.dtype is DType.string:
                items, crc = objects.decode_strings(data, count, self._big_endian)
            else:
                items, crc = objects.decode_variants(data, count)
        except ValueError as error:
            raise self._shard.damaged(f"in {self._key!r}, {error}") from error
        if crc != self._crc:
            raise self._shard.damaged(f"{self._key!r} fails its checksum")
        width = math.prod(self.shape[1:])
        out[...] = np.array(items[start * width : stop * width], object).reshape(out.shape)
