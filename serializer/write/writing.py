"""The steps that fill a staging folder. Each returns a receipt, and may run again."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from savedflow.serializer.formats import names
from savedflow.serializer.formats.archive.places import ArrayPlace
from savedflow.serializer.formats.archive.writer import encode_chunk
from savedflow.serializer.formats.records.manifest import FileEntry
from savedflow.serializer.formats.savedmodel.bundle.index import Entry
from savedflow.serializer.formats.savedmodel.bundle.objects import encode_objects
from savedflow.serializer.formats.tensors.finite import count_not_finite
from savedflow.serializer.formats.tensors.reading import (
    RangeReceipt,
    joined_crc,
    ranges,
    stream_range,
)
from savedflow.serializer.sources import graph_of
from savedflow.serializer.storage.backend import Buffer
from savedflow.serializer.storage.files import File
from savedflow.serializer.write.plans import Batch, WritePlan
from savedflow.serializer.write.shards import Shard


@dataclass(frozen=True, repr=False)
class Receipt:
    """Names, sizes and hashes of what a step wrote and read; never values.

    ``not_finite`` counts each tensor's NaN and infinity, if the staging is gated.
    """

    files: list[FileEntry] = field(default_factory=list)
    ranges: list[RangeReceipt] = field(default_factory=list)
    places: dict[str, ArrayPlace] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)
    not_finite: dict[str, int] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"{len(self.files)} files, {sum(file.size for file in self.files):,} bytes"


def calls(plan: WritePlan, batches: Sequence[Batch]) -> list[tuple[Callable[[Any], Receipt], Any]]:
    """The steps that write the model's files and these batches, which may run side by side."""
    return [(copy_assets, plan), (write_metadata, plan), *((write_variables, b) for b in batches)]


def write_variables(batch: Batch) -> Receipt:
    return _write_chunks(batch) if batch.chunks else _write_shards(batch)


def copy_assets(plan: WritePlan) -> Receipt:
    """Copy the files in the model's folders: assets, and whatever else the source held."""
    return _copy(plan, {name: file for name, file in plan.snapshot.files.items() if "/" in name})


def write_metadata(plan: WritePlan) -> Receipt:
    """Write the graph and the files beside it, such as ``keras_metadata.pb``."""
    snapshot = plan.snapshot
    beside = {name: file for name, file in snapshot.files.items() if "/" not in name}
    graph = {} if plan.graph_is_index else {snapshot.graph_name: graph_of(snapshot)}
    return _copy(plan, beside | graph)


def _copy(plan: WritePlan, files: Mapping[str, File]) -> Receipt:
    receipt = Receipt()
    for name, file in files.items():
        path = names.archive_path(name) if plan.target.layout == "zarr" else name
        receipt.files.append(replace(plan.target.staging.put(path, file.blocks), name=name))
    return receipt


def _write_chunks(batch: Batch) -> Receipt:
    receipt, done = Receipt(), 0
    for chunk in batch.chunks:
        batch.progress.update(batch.number, done)
        encoded = encode_chunk(chunk, batch.compression)
        for path, pieces in encoded.files.items():
            receipt.files.append(batch.staging.put(path, pieces.__iter__))
        receipt.ranges.extend(encoded.receipts)
        receipt.places.update(encoded.places)
        done += chunk.nbytes
        del encoded, pieces  # before the next chunk is read
    batch.progress.update(batch.number, done)
    return receipt


def _write_shards(batch: Batch) -> Receipt:
    receipt, done = Receipt(), 0
    for shard in batch.shards:
        written = _write_shard(batch, shard, done)
        receipt.files.extend(written.files)
        receipt.ranges.extend(written.ranges)
        receipt.entries.extend(written.entries)
        receipt.not_finite.update(written.not_finite)
        done += shard.nbytes
    return receipt


def _write_shard(batch: Batch, shard: Shard, before: int) -> Receipt:
    """``before`` is how many of the batch's bytes are done."""
    receipt = Receipt()

    def content() -> Iterator[Buffer]:
        receipt.ranges.clear()
        receipt.entries.clear()
        receipt.not_finite.clear()
        offset, done = 0, before
        for key, tensor, _, _ in shard.tensors:
            if padding := -offset % shard.format.alignment:
                yield bytes(padding)
                offset += padding
            read: list[RangeReceipt] = []
            size, crc = 0, None
            for part in ranges(key, tensor):
                for array, data in stream_range(part, read):
                    if tensor.holds_objects:
                        data, crc = encode_objects(tensor.dtype, array)
                    if batch.staging.gated:
                        earlier = receipt.not_finite.get(key, 0)
                        receipt.not_finite[key] = earlier + count_not_finite(array)
                    yield data
                    size += len(data)
                    del array, data  # before the next are read
                done += part.nbytes
                batch.progress.update(batch.number, done)
            crc = joined_crc(read) if crc is None else crc
            entry = Entry(key, tensor.dtype, tensor.shape, shard.number, offset, size, crc)
            receipt.entries.append(entry)
            receipt.ranges.extend(read)
            offset += size

    receipt.files.append(batch.staging.put(shard.path, content))
    return receipt
