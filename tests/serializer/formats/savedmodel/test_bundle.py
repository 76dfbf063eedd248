import json
import pickle

import cramjam
import google_crc32c
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from savedflow.protos.bundle_pb2 import BundleEntryProto, BundleHeaderProto
from savedflow.protos.tensor_pb2 import TensorSliceProto
from savedflow.serializer import limits
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import (
    CorruptModelError,
    InvalidArgumentError,
    SavedflowError,
    UnsupportedError,
)
from savedflow.serializer.formats import coding
from savedflow.serializer.formats.savedmodel import bundle
from savedflow.serializer.formats.savedmodel.bundle import partitions, table
from savedflow.serializer.storage.files import MemoryFile
from support.sources import assert_holds, open_bundle, summary, value, write_bundle

SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4)
TENSORS = arrays.arrays(st.sampled_from(["?", "u1", "i8", "f2", "f4", "c16"]), SHAPES) | (
    arrays.arrays(object, SHAPES, elements=st.binary(max_size=200))
)
KEYS = st.text(min_size=1).filter(lambda key: key[0] != "\0")
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"
DATA = np.arange(4, dtype="float32")


def test_every_bundle_in_the_corpus(corpus):
    indexes = sorted(corpus.glob("*/model/**/*.index"))
    assert len(indexes) > 30
    for index in indexes:
        case = corpus / index.relative_to(corpus).parts[0]
        expected = json.loads((case / "expected.json").read_text())["tensors"]
        assert summary(open_bundle(index.with_suffix(""))) == expected, case.name


@given(st.dictionaries(KEYS, TENSORS, max_size=5), st.integers(1, 3), st.booleans())
def test_round_trip(tmp_path_factory, values, shard_count, as_variants):
    prefix = tmp_path_factory.mktemp("bundle") / "c"
    dtypes = {key: DType.variant for key in values if as_variants and values[key].dtype == object}
    write_bundle(prefix, values, shard_count, dtypes)
    tensors = pickle.loads(pickle.dumps(open_bundle(prefix)))
    assert tensors.keys() == values.keys()
    for key, array in values.items():
        assert_holds(tensors[key], array)


def test_the_index_does_not_depend_on_the_order_of_entries():
    entries = [bundle.Entry(key, DType.int8, (), 0, at, 1, 0) for at, key in enumerate("bca")]
    assert bundle.encode_index(entries, 1) == bundle.encode_index(entries[::-1], 1)


@pytest.mark.parametrize("keys", [["a", "a"], [""]], ids=["repeated", "empty"])
def test_unusable_keys_are_not_written(keys):
    with pytest.raises(InvalidArgumentError, match="distinct"):
        bundle.encode_index([bundle.Entry(key, DType.int8, (), 0, 0, 1, 0) for key in keys], 1)


def entry(shape=(4,), data=DATA, **fields):
    usual = {"dtype": 1, "size": data.nbytes, "shape": {"dim": [{"size": n} for n in shape]}}
    crc = coding.masked(google_crc32c.value(data.tobytes()))
    return BundleEntryProto(**usual | {"crc32c": crc} | fields)


def index_of(entries, **header):
    rows = {b"": BundleHeaderProto(**{"num_shards": 1} | header), **entries}
    return table.encode_table(sorted((key, row.SerializeToString()) for key, row in rows.items()))


def opened(index, data=DATA):
    shard = MemoryFile("c.data", bytes(data))
    return bundle.read_bundle(MemoryFile("c.index", index), lambda suffix: shard)


def partitioned(*spans, leave_out=None):
    slices = [TensorSliceProto(extent=[{"start": at, "length": size}]) for at, size in spans]
    entries = {b"w": entry(size=0, slices=slices)}
    for (at, size), part in zip(spans, slices, strict=True):
        if at != leave_out:
            stored = entry((size,), DATA[at : at + size], offset=4 * at)
            entries[partitions.part_key(b"w", part)] = stored
    return entries


def test_hand_made_indexes_are_valid_until_they_are_changed():
    assert_holds(opened(index_of({b"w": entry()}))["w"], DATA)
    assert_holds(opened(index_of(partitioned((0, 1), (1, 3))))["w"], DATA)


@pytest.mark.parametrize("dtype", [DType.float32, DType.complex64], ids=str)
def test_big_endian_bundles(dtype):
    array = DATA.view(dtype.numpy)
    stored = array.byteswap()
    index = index_of({b"w": entry(array.shape, stored, dtype=dtype.value)}, endianness="BIG")
    assert_holds(opened(index, stored)["w"], array)


MALFORMED = {
    "size and shape disagree": ({b"w": entry((3,))}, "claims 16 bytes"),
    "negative dimension": ({b"w": entry((-2, -2))}, "shape"),
    "empty but enormous": ({b"w": entry((0, 2**62, 2**62), size=0)}, "elements"),
    "negative offset": ({b"w": entry(offset=-4)}, "offset -4"),
    "no such shard": ({b"w": entry(shard_id=1)}, "shard 1 of 1"),
    "more strings than bytes": ({b"w": entry((2**40,), dtype=7)}, "claims 16 bytes"),
    "a resource": ({b"w": entry(dtype=20)}, "resource"),
    "tensors share bytes": ({b"v": entry(), b"w": entry()}, "overlap"),
    "key is not text": ({b"\xff": entry()}, "utf-8"),
    "parts leave a gap": (partitioned((0, 1), (2, 2)), "do not cover"),
    "parts overlap": (partitioned((0, 2), (1, 2)), "overlap"),
    "part outside": (partitioned((0, 2), (2, 3)), "outside"),
    "part absent": (partitioned((0, 2), (2, 2), leave_out=2), "absent"),
    "part of nothing": ({b"\0w": entry()}, "does not list"),
}


@pytest.mark.parametrize("case", MALFORMED)
def test_impossible_claims_fail_at_open(case):
    entries, cause = MALFORMED[case]
    with pytest.raises(CorruptModelError, match=rf"c\.index.*{cause}"):
        opened(index_of(entries))


UNSUPPORTED = {
    "newer version": (index_of({}, version={"min_consumer": 2}), "newer"),
    "unknown dtype": (index_of({b"w": entry(dtype=99)}), "type 99"),
    "too many shards": (index_of({}, num_shards=10**6), "shards"),
    "too many dimensions": (index_of({b"w": entry((1,) * 65)}), "dimensions"),
}


@pytest.mark.parametrize("case", UNSUPPORTED)
def test_unsupported_indexes(case):
    index, cause = UNSUPPORTED[case]
    with pytest.raises(UnsupportedError, match=rf"c\.index.*{cause}"):
        opened(index)


def test_too_many_tensors(monkeypatch):
    index = index_of({b"v": entry(), b"w": entry()})
    monkeypatch.setattr(limits, "MAX_TENSORS", 1)
    with pytest.raises(UnsupportedError, match="limit is 1"):
        opened(index)


def table_of_one_block(block):
    """``block`` ends in its compression, and has a true checksum. The footer points to it."""
    footer = (b"\0" + coding.varint(len(block) - 1)) * 2
    return block + coding.stored_checksum(block) + footer.ljust(40, b"\0") + index_of({})[-8:]


def test_a_snappy_bomb_is_not_expanded():
    with pytest.raises(UnsupportedError, match="index bytes"):
        opened(table_of_one_block(coding.varint(2**31) + b"\1"))


@given(st.binary(max_size=40), st.sampled_from(["plain", "snappy", "bad snappy"]))
def test_arbitrary_blocks_with_true_checksums_are_refused(block, form):
    block += bytes(4)
    block = bytes(cramjam.snappy.compress_raw(block)) if form == "snappy" else block
    with pytest.raises(SavedflowError, match=r"c\.index"):
        opened(table_of_one_block(block + (b"\0" if form == "plain" else b"\1")))


def test_no_flipped_or_truncated_index_changes_a_tensor():
    index = index_of({b"w": entry()})
    padding = range(len(index) - 44, len(index) - 8)
    for at in range(len(index)):
        with pytest.raises(CorruptModelError, match=r"c\.index"):
            opened(index[:at])
        flipped = index[:at] + bytes([index[at] ^ 1]) + index[at + 1 :]
        if at in padding:
            assert_holds(opened(flipped)["w"], DATA)
        else:
            with pytest.raises(CorruptModelError, match=r"c\.index"):
                opened(flipped)


@pytest.mark.parametrize("dtype", [DType.string, DType.variant], ids=str)
def test_every_flipped_byte_of_an_object_tensor_is_found(dtype):
    data, crc = bundle.encode_objects(dtype, np.array([b"ab", b"", b"cde"], object))
    index = bundle.encode_index([bundle.Entry("w", dtype, (3,), 0, 0, len(data), crc)], 1)
    for at in range(len(data)):
        for bit in (1, 128):
            with pytest.raises(CorruptModelError, match=r"c\.data.*'w'"):
                value(opened(index, data[:at] + bytes([data[at] ^ bit]) + data[at + 1 :])["w"])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("c.data-00001-of-00002", None, "missing"),
        ("c.data-00001-of-00002", bytes(15), "truncated"),
        ("c.data-00001-of-00002", LFS_POINTER, "Git LFS"),
        ("c.index", LFS_POINTER, "Git LFS"),
    ],
    ids=["missing shard", "truncated shard", "LFS shard", "LFS index"],
)
def test_unusable_files_fail_at_open(tmp_path, name, content, cause):
    write_bundle(tmp_path / "c", {"v": DATA, "w": DATA}, 2)
    (tmp_path / name).unlink()
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(CorruptModelError, match=f"{name} is .*{cause}"):
        open_bundle(tmp_path / "c")
