"""Turning tensors into the files of a Zarr group.

The zarr library describes the arrays. Chunks are encoded here, because its pipeline copies each
one several times; ``benchmarks/`` measures that, and a test shows that the bytes are the same.
"""

import functools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import cramjam
import numpy as np

from savedflow.serializer.formats.archive.places import (
    ArrayPlace,
    chunk_path,
    encode_places,
    metadata_path,
)
from savedflow.serializer.formats.tensors.checksums import crc32c
from savedflow.serializer.formats.tensors.reading import (
    Range,
    RangeReceipt,
    ranges,
    read_range,
    row_bytes,
    stream_range,
)
from savedflow.serializer.options import Compression
from savedflow.serializer.snapshot import Tensor
from savedflow.serializer.storage.backend import Buffer

_PACK_BELOW = 256 << 10
_PACK_BYTES = 2 << 20  # small, since one changed variable rewrites all of its pack
_ZSTD_LEVEL = 1


class Chunk(NamedTuple):
    """One chunk of a variable's own array, or with no ``chunk_rows`` a pack of whole variables."""

    array: str
    parts: tuple[Range, ...]
    chunk_rows: int = 0

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts)


class EncodedChunk(NamedTuple):
    """An array's first chunk brings its ``zarr.json`` and the places of its variables.

    ``receipts`` is complete once ``files`` have been gone through.
    """

    files: dict[str, Iterable[Buffer]]
    receipts: list[RangeReceipt]
    places: dict[str, ArrayPlace]


class _WideChunk:
    """One row that is too large to hold, and so is read again each time that it is gone through."""

    def __init__(self, part: Range, receipts: list[RangeReceipt]) -> None:
        self._part, self._receipts = part, receipts

    def __iter__(self) -> Iterator[Buffer]:
        self._receipts.clear()
        yield from (data for _, data in stream_range(self._part, self._receipts))
        yield from _with_codecs([], self._receipts[0].crc32c, None)


def plan_chunks(tensors: Mapping[str, Tensor]) -> list[Chunk]:
    chunks: list[Chunk] = []
    packs: list[list[Range]] = []
    room = 0
    for number, key in enumerate(sorted(tensors)):
        tensor = tensors[key]
        parts, size = ranges(key, tensor), tensor.nbytes
        if tensor.holds_objects or size < _PACK_BELOW:
            if size > room or not packs:
                packs.append([])
                room = _PACK_BYTES
            packs[-1] += parts
            room -= size
        else:
            chunks += [Chunk(f"v{number}", (part,), parts[0].stop) for part in parts]
    return chunks + [Chunk(f"p{number}", tuple(pack)) for number, pack in enumerate(packs)]


def encode_chunk(chunk: Chunk, compression: Compression) -> EncodedChunk:
    return (_encode_rows if chunk.chunk_rows else _encode_pack)(chunk, compression)


def encode_group(places: Mapping[str, ArrayPlace], compression: Compression) -> bytes:
    attributes = encode_places(places, compression)
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}).encode()


def _encode_rows(chunk: Chunk, compression: Compression) -> EncodedChunk:
    (part,) = chunk.parts
    tensor = part.tensor
    receipts: list[RangeReceipt] = []
    pieces: Iterable[Buffer] = _WideChunk(part, receipts)
    if compression or not part.is_wide:
        _, data, receipt = read_range(part)
        receipts.append(receipt)
        padding = bytes(chunk.chunk_rows * row_bytes(tensor) - len(data))
        pieces = _with_codecs([data, padding], crc32c(padding, receipt.crc32c), compression)
    path = chunk_path(chunk.array, part.start // chunk.chunk_rows, len(tensor.shape))
    files = {path: pieces}
    if part.start:
        return EncodedChunk(files, receipts, {})
    chunks = (chunk.chunk_rows, *tensor.shape[1:])
    metadata = _array_metadata(tensor.shape, chunks, _stored_dtype(tensor), compression)
    files[metadata_path(chunk.array)] = [metadata]
    place = ArrayPlace(tensor.dtype, tensor.shape, chunk.array, chunk.chunk_rows)
    return EncodedChunk(files, receipts, {part.key: place})


def _encode_pack(chunk: Chunk, compression: Compression) -> EncodedChunk:
    packed, receipts, places = bytearray(), [], {}
    for part in chunk.parts:
        _, data, receipt = read_range(part)
        tensor = part.tensor
        places[part.key] = ArrayPlace(
            tensor.dtype, tensor.shape, chunk.array, 0, len(packed), len(data)
        )
        receipts.append(receipt)
        packed += data
    packed = packed or bytearray(1)  # a chunk cannot be empty
    shape = (len(packed),)
    files: dict[str, Iterable[Buffer]] = {
        chunk_path(chunk.array, 0, 1): _with_codecs([packed], crc32c(packed), compression),
        metadata_path(chunk.array): [_array_metadata(shape, shape, "uint8", compression)],
    }
    return EncodedChunk(files, receipts, places)


def _with_codecs(data: list[Buffer], crc: int, compression: Compression) -> Sequence[Buffer]:
    if compression:
        data = [bytes(cramjam.zstd.compress(b"".join(data), _ZSTD_LEVEL))]
        crc = crc32c(data[0])
    return [*data, crc.to_bytes(4, "little")]


def _stored_dtype(tensor: Tensor) -> str:
    """Zarr lacks bfloat16 and the smaller types, whose bits are stored as unsigned integers."""
    dtype: np.dtype[Any] = tensor.dtype.numpy
    return dtype.name if dtype.isbuiltin == 1 else f"uint{8 * dtype.itemsize}"


@functools.lru_cache(maxsize=256)
def _array_metadata(
    shape: tuple[int, ...], chunks: tuple[int, ...], dtype: str, compression: Compression
) -> bytes:
    import zarr
    from zarr.codecs import Crc32cCodec, ZstdCodec

    zstd = [ZstdCodec(level=_ZSTD_LEVEL)] if compression else []
    store: dict[str, Any] = {}
    zarr.create_array(
        store,
        shape=shape,
        chunks=chunks,
        dtype=dtype,
        compressors=[*zstd, Crc32cCodec()],
        chunk_key_encoding={"name": "default", "separator": "."},
        zarr_format=3,
    )
    return bytes(store["zarr.json"].to_bytes())
