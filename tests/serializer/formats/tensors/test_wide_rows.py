"""Tensors whose rows are larger than a range."""

import tracemalloc

import h5py
import numpy as np
import pytest
import xxhash

import savedflow as sf
from savedflow.serializer.dtypes import DType
from savedflow.serializer.formats.names import SAVED_MODEL_MANIFEST
from savedflow.serializer.formats.savedmodel.bundle.partitions import PartitionedTensor
from savedflow.serializer.formats.tensors.reading import read_receipts, scan_tensor, tensor_digest
from savedflow.serializer.snapshot import ArrayTensor
from savedflow.serializer.sources import open_source, stored_manifest

MIB = 1 << 20
WIDE = 4 * MIB + 5  # numbers of four bytes
KEY = "table/.ATTRIBUTES/VARIABLE_VALUE"


class Wide(sf.Module):
    def __init__(self, table):
        self.table = sf.Variable(table)

    @sf.function(input_signature=[sf.TensorSpec([None], "int64")])
    def __call__(self, ids):
        return {"rows": self.table[ids]}


def counting(*shape):
    return np.arange(np.prod(shape), dtype="int32").reshape(shape)


def documented_digest(array):
    hashes = b"".join(xxhash.xxh3_128_digest(row.tobytes()) for row in array)
    return xxhash.xxh3_128_digest(f"{array.dtype}{list(array.shape)}".encode() + hashes)


@pytest.mark.parametrize("layout", ["zarr", "savedmodel"])
@pytest.mark.parametrize("shape", [(2, WIDE), (2, 1, WIDE), (1, WIDE // 3, 3)])
def test_a_wide_row_keeps_its_values_and_is_one_piece_of_the_digest(tmp_path, shape, layout):
    table = counting(*shape)
    sf.save(Wide(table), tmp_path / "m", layout=layout, durable=False)
    stored = open_source(sf.Location(tmp_path / "m"))
    tensor = stored.tensors[KEY]
    assert stored_manifest(stored).tensor_digests[KEY] == documented_digest(table)
    assert tensor_digest(tensor, read_receipts(KEY, tensor)) == documented_digest(table)
    assert np.array_equal(sf.read_variables(tmp_path / "m")[KEY], table)


def test_the_zarr_library_reads_a_wide_chunk(tmp_path):
    import zarr

    sf.save(Wide(counting(2, WIDE)), tmp_path / "m", durable=False)
    (array,) = (path for path in tmp_path.rglob("v[0-9]*") if path.is_dir())
    assert np.array_equal(zarr.open_array(array)[:], counting(2, WIDE))


def test_wide_rows_under_one_checksum_are_indexed_and_verified(tmp_path):
    table = counting(3, WIDE)
    sf.save(Wide(table), tmp_path / "m", layout="savedmodel", durable=False)
    (tmp_path / "m" / SAVED_MODEL_MANIFEST).unlink()
    assert np.array_equal(sf.read_variables(tmp_path / "m")[KEY][[2, 0]], table[[2, 0]])
    with max(tmp_path.rglob("*.data-*"), key=lambda path: path.stat().st_size).open("r+b") as file:
        file.seek(20 * MIB)
        file.write(b"damage")
    with pytest.raises(sf.CorruptModelError, match="checksum"):
        sf.verify(tmp_path / "m")


def test_partitions_and_hdf5_chunks_are_cut_too(tmp_path):
    table = counting(2, WIDE)
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file.create_dataset("table", data=table, chunks=(1, MIB))
    boxes = [(slice(n, n + 1), side) for n in (0, 1) for side in (slice(0, 9), slice(9, WIDE))]
    parts = [(box, ArrayTensor(table[box])) for box in boxes]
    for tensor in [
        open_source(sf.Location(tmp_path / "w.h5")).tensors["table"],
        PartitionedTensor(DType.int32, table.shape, parts, "memory"),
    ]:
        blocks = list(scan_tensor("table", tensor))
        assert max(block.nbytes for block in blocks) <= 16 * MIB
        assert np.array_equal(np.concatenate(blocks), table.ravel())


def test_one_row_is_never_held_whole(tmp_path):
    table = np.zeros((1, 32 * MIB), "float32")
    sf.save(Wide(table), tmp_path / "a", layout="savedmodel", durable=False)
    table[0, -1] = np.inf
    sf.save(Wide(table), tmp_path / "b", durable=False)
    tracemalloc.start()
    try:
        sf.convert(tmp_path / "a", tmp_path / "c", durable=False)
        (change,) = sf.diff(tmp_path / "c", tmp_path / "b").tensors
        with pytest.raises(sf.RefusedError, match="infinity in 1 of"):
            sf.publish(tmp_path / "b", tmp_path / "base", durable=False)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert change.detail.startswith("1 of")
    assert peak < table.nbytes * 3 // 4
