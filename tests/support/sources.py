"""Opening bundles and weight files in tests, without the layers above the formats."""

import hashlib
import struct
from pathlib import Path

import google_crc32c
import numpy as np

from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import NotFoundError
from savedflow.serializer.formats import checkpoints
from savedflow.serializer.formats.savedmodel import bundle
from savedflow.serializer.storage.files import MemoryFile


def file_at(path):
    if not Path(path).exists():
        raise NotFoundError(str(path))
    return MemoryFile(str(path), Path(path).read_bytes())


def open_bundle(prefix):
    return bundle.read_bundle(file_at(f"{prefix}.index"), lambda end: file_at(f"{prefix}{end}"))


def write_bundle(prefix, arrays, shard_count=1, dtypes=None):
    shards, entries = [b""] * shard_count, []
    for number, (key, array) in enumerate(arrays.items()):
        dtype = (dtypes or {}).get(key) or DType.of(array.dtype)
        if array.dtype == object:
            data, crc = bundle.encode_objects(dtype, array)
        else:
            data, crc = array.tobytes(), google_crc32c.value(array.tobytes())
        shard = number % shard_count
        offset = len(shards[shard])
        entries.append(bundle.Entry(key, dtype, array.shape, shard, offset, len(data), crc))
        shards[shard] += data
    Path(f"{prefix}.index").write_bytes(bundle.encode_index(entries, shard_count))
    for number, data in enumerate(shards):
        Path(f"{prefix}{bundle.shard_suffix(number, shard_count)}").write_bytes(data)


def value(tensor):
    """All of ``tensor``, checked against the checksum that it leaves to its caller."""
    array = tensor.read(0, tensor.rows).reshape(tensor.shape)
    if tensor.crc32c is not None:
        assert google_crc32c.value(array.tobytes()) == tensor.crc32c
    return array


def assert_holds(tensor, array):
    """Bit for bit: whole, and by every range of its first few rows."""
    assert (tensor.dtype.numpy, tensor.shape) == (array.dtype, array.shape)
    assert sha256(value(tensor)) == sha256(array)
    rows = np.atleast_1d(array)
    for stop in range(min(len(rows), 8) + 1):
        for start in range(stop + 1):
            assert sha256(tensor.read(start, stop)) == sha256(rows[start:stop])


def sha256(array):
    """As the corpus computes it."""
    if array.dtype != object:
        return hashlib.sha256(array.tobytes()).hexdigest()
    items = (struct.pack("<Q", len(item)) + item for item in array.flat)
    return hashlib.sha256(b"".join(items)).hexdigest()


def summary(tensors):
    """In the form of ``tensors`` in the corpus' expected.json."""
    return {
        key: {"dtype": str(t.dtype), "shape": list(t.shape), "sha256": sha256(value(t))}
        for key, t in tensors.items()
    }


def open_weights(path):
    return checkpoints.open_weights(file_at(path), lambda name: file_at(Path(path).with_name(name)))
