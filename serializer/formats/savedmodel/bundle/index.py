"""Writing a bundle's index."""

from collections.abc import Iterable
from dataclasses import dataclass

from savedflow.protos import bundle_pb2
from savedflow.serializer import limits
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.coding import masked
from savedflow.serializer.formats.savedmodel.bundle.table import encode_table

VERSION = 1
HEADER_KEY = b""


@dataclass(frozen=True, slots=True)
class Entry:
    """Where one whole tensor was written. ``crc32c`` is unmasked."""

    key: str
    dtype: DType
    shape: tuple[int, ...]
    shard: int
    offset: int
    size: int
    crc32c: int


def shard_suffix(number: int, count: int) -> str:
    return f".data-{number:05}-of-{count:05}"


def encode_index(entries: Iterable[Entry], shard_count: int) -> bytes:
    """The ``.index`` file, the same whatever the order of ``entries``."""
    header = bundle_pb2.BundleHeaderProto(num_shards=shard_count, version={"producer": VERSION})
    rows = {HEADER_KEY: header.SerializeToString()}
    for entry in entries:
        key = entry.key.encode()
        if key in rows:
            raise InvalidArgumentError(
                f"A checkpoint cannot hold the key {entry.key!r}: keys must be distinct and "
                "not empty. Rename the tensor."
            )
        message = bundle_pb2.BundleEntryProto(
            dtype=entry.dtype.value,  # type: ignore[arg-type]
            shard_id=entry.shard,
            offset=entry.offset,
            size=entry.size,
            crc32c=masked(entry.crc32c),
        )
        message.shape.SetInParent()
        for size in entry.shape:
            message.shape.dim.add(size=size)
        rows[key] = message.SerializeToString()
    index = encode_table(sorted(rows.items()))
    # What could not be read back must not be written.
    limits.check_limit(len(rows) - 1, limits.MAX_TENSORS, "The model", "tensors")
    limits.check_limit(len(index), limits.MAX_INDEX_BYTES, "The model", "index bytes")
    limits.check_limit(shard_count, limits.MAX_SHARDS, "The model", "shards")
    return index
