import json
import tempfile

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import savedflow as sf
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import CorruptModelError
from savedflow.serializer.formats.archive.places import GROUP_PATH
from savedflow.serializer.formats.archive.reader import read_group
from savedflow.serializer.snapshot import ArrayTensor
from savedflow.serializer.sources import open_source
from savedflow.serializer.storage.files import MemoryFile
from support import models
from support.pages import ROOT, code_of
from support.sources import assert_holds, sha256

DTYPES = [dtype for dtype in DType if dtype is not DType.resource]
LAYOUTS = [{}, {"compression": "zstd"}, {"layout": "savedmodel"}]


def random_tensor(dtype, shape, seed=0):
    rng, count = np.random.default_rng(seed), int(np.prod(shape))
    if dtype.numpy.hasobject:
        array = np.array([rng.bytes(rng.integers(5)) for _ in range(count)], object)
    else:
        top = 2 if dtype is DType.bool else 256
        array = rng.integers(top, size=count * dtype.numpy.itemsize, dtype="uint8").view(
            dtype.numpy
        )
    return ArrayTensor(array.reshape(shape), dtype)


def every_kind():
    shapes = {"scalar": (), "empty": (0, 3), "hollow": (2, 0), "small": (3, 2)}
    values = {f"{d}/{n}": random_tensor(d, s) for d in DTYPES for n, s in shapes.items()}
    numbers = [dtype for dtype in DTYPES if not dtype.numpy.hasobject]
    values |= {f"{d}/large": random_tensor(d, (2**18 // d.numpy.itemsize, 1)) for d in numbers}
    return values | {"three chunks, the last one short": random_tensor(DType.uint8, (35_001, 999))}


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_the_documented_reader_needs_only_zarr(tmp_path, compression):
    values, page = every_kind(), {}
    models.store_model(tmp_path / "model", {"old": np.zeros(1)})
    models.store_model(tmp_path / "model", values, compression=compression, overwrite=True)
    exec(code_of(ROOT / "docs/reference/formats.md"), page)
    found = page["read_archive"](tmp_path / "model")
    assert {k: (v.dtype, v.shape, sha256(v)) for k, v in found.items()} == {
        k: (t.array.dtype, t.shape, sha256(t.array)) for k, t in values.items()
    }


def test_chunks_are_the_bytes_that_zarr_writes(tmp_path):
    values = {"edge": random_tensor(DType.int16, (17_001, 499)), **models.arrays()}
    models.store_model(tmp_path / "model", values)
    for metadata in (tmp_path / "model").glob("*/variables.zarr/*/zarr.json"):
        ours, theirs = metadata.parent, tmp_path / metadata.parent.name
        theirs.mkdir()
        (theirs / "zarr.json").write_bytes(metadata.read_bytes())
        zarr.open_array(theirs)[...] = zarr.open_array(ours, mode="r")[...]
        assert models.tree(theirs) == models.tree(ours)
    assert len(list(tmp_path.glob("[pv]*/c.*"))) == 4


@given(
    st.dictionaries(
        st.text(min_size=1).filter(lambda key: key[0] != "\0"),
        st.builds(
            random_tensor,
            st.sampled_from(DTYPES),
            hnp.array_shapes(min_dims=0, min_side=0, max_side=5),
            st.integers(0, 9),
        ),
        min_size=1,
        max_size=6,
    ),
    st.sampled_from(LAYOUTS),
)
def test_any_tensors_under_any_keys_come_back(values, options):
    with tempfile.TemporaryDirectory() as folder:
        models.store_model(folder, values, **options)
        tensors = open_source(sf.Location(folder)).tensors
        assert {k: t.dtype for k, t in tensors.items()} == {k: t.dtype for k, t in values.items()}
        for key, tensor in tensors.items():
            assert_holds(tensor, values[key].array)


def test_digest_depends_on_content_alone(tmp_path):
    values = every_kind()
    digests = {
        models.store_model(tmp_path / str(number), values, **options).digest
        for number, options in enumerate(LAYOUTS)
    }
    digests.add(sf.convert(tmp_path / "2", tmp_path / "again", durable=False).digest)
    assert len(digests) == 1


def test_digest_sees_values_types_shapes_keys_assets_and_graph(tmp_path):
    zeros = np.zeros((2, 3), "int32")
    changes = [
        {"values": {"w": zeros}},
        {"values": {"w": zeros + 1}},
        {"values": {"w": zeros.view("float32")}},
        {"values": {"w": zeros.T}},
        {"values": {"v": zeros}},
        {"values": {"w": zeros}, "files": {"assets/vocab.txt": b"other"}},
        {"values": {"w": zeros}, "files": {"assets/vocab.txt": b"other"}, "label": "other"},
    ]
    digests = {models.store_model(tmp_path / str(n), **c).digest for n, c in enumerate(changes)}
    assert len(digests) == len(changes)


def test_many_small_variables_share_few_files(tmp_path):
    values = {f"w{number}": np.full(1024, number, "float32") for number in range(2000)}
    assert models.store_model(tmp_path / "model", values).files < 20
    assert models.content(tmp_path / "model") == models.expected(values)


@pytest.mark.parametrize(
    "claim",
    [
        {"shape": [2**40]},
        {"shape": [-2]},
        {"offset": 1},
        {"size": "8"},
        {"array": "../other"},
        {"dtype": "resource"},
        {"dtype": "float99"},
        {"chunk_rows": 3},
        {"dtype": "string", "shape": [2]},
    ],
    ids=str,
)
def test_impossible_places_are_refused_before_allocating(claim):
    place = {"dtype": "int32", "shape": [2], "array": "p0", "offset": 0, "size": 8} | claim
    group = json.dumps({"attributes": {"compression": None, "variables": {"w": place}}})
    files = {GROUP_PATH: group.encode(), "variables.zarr/p0/c.0": bytes(12)}
    with pytest.raises(CorruptModelError, match=r"zarr\.json is damaged"):
        read_group({path: MemoryFile(path, data) for path, data in files.items()})
