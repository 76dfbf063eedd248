"""Weight files that h5py and NumPy write, sound and damaged, and those in the corpus."""

import contextlib
import io
import json
import pickle
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from savedflow.serializer import limits
from savedflow.serializer.errors import CorruptModelError, NotAModelError, UnsupportedError
from savedflow.serializer.formats import checkpoints
from savedflow.serializer.formats.checkpoints import npz, zips
from savedflow.serializer.formats.checkpoints.contents import vocabulary_lines
from savedflow.serializer.storage.files import MemoryFile, StoredFile
from savedflow.serializer.storage.location import Location
from support.sources import assert_holds, open_weights, summary, value

NUMBERS = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
KERNEL = np.arange(24, dtype="float32").reshape(6, 4)
NAMES = ["m.keras", "m.weights.h5", "m.HDF5", "m.weights.json", "m.safetensors", "m.npz"]
any_array = arrays.arrays(
    st.sampled_from(NUMBERS), arrays.array_shapes(min_dims=0, min_side=0, max_side=4)
)


def read(name, data):
    return checkpoints.open_weights(MemoryFile(name, bytes(data)), None).tensors


def hdf5(build, **options):
    stream = io.BytesIO()
    with h5py.File(stream, "w", **options) as root:
        build(root)
    return stream.getvalue()


def hdf5_of(path, array):
    return hdf5(lambda root: root.create_dataset(path, data=array))


def zipped(members, compression=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return stream.getvalue()


def npz_of(save=np.savez, **named):
    stream = io.BytesIO()
    save(stream, **named)
    return stream.getvalue()


def safetensors(header, data=bytes(8)):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(start=0, stop=8, shape=(2,), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, stop]}


def test_the_corpus_is_read_as_tensorflow_reads_it(corpus):
    cases = {path.parent: json.loads(path.read_text()) for path in corpus.glob("*/expected.json")}
    files = {folder: case for folder, case in cases.items() if case["kind"] == "keras-file"}
    assert len(files) >= 5
    for folder, case in files.items():
        (path,) = (folder / "model").iterdir()
        assert summary(open_weights(path).tensors) == case["tensors"]


def test_h5py_is_imported_only_when_needed():
    code = f"import sys, {checkpoints.__name__}; sys.exit('h5py' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@given(any_array, st.sampled_from("<>"), st.sampled_from("CF"), st.booleans())
def test_npz_arrays_are_read_in_any_order(array, endian, order, compressed):
    stored = array.astype(array.dtype.newbyteorder(endian), order)
    data = npz_of(np.savez_compressed if compressed else np.savez, **{"größe/w:0": stored})
    tensor = read("m.npz", data)["größe/w:0"]
    assert_holds(tensor, array)
    assert_holds(pickle.loads(pickle.dumps(tensor)), array)


@pytest.mark.parametrize("read_bytes", [8, 60])
def test_long_columns_are_read_piecewise(monkeypatch, read_bytes):
    monkeypatch.setattr(npz, "_READ_BYTES", read_bytes)
    array = np.arange(90, dtype="float32").reshape(6, 5, 3)
    assert_holds(read("m.npz", npz_of(w=np.asfortranarray(array)))["w"], array)


@pytest.mark.parametrize("dtype", ["<U5", ">U5", "S9"])
def test_npz_text_becomes_bytes(dtype):
    texts = np.array([["a", ""], ["模型", "a\0b"]])
    expected = np.char.encode(texts).astype(object)
    stored = (expected if dtype == "S9" else texts).astype(dtype)
    assert_holds(read("m.npz", npz_of(w=stored))["w"], expected)


def test_pickles_are_never_loaded():
    with pytest.raises(UnsupportedError, match=r"'w.npy' in m.npz holds pickled"):
        read("m.npz", npz_of(w=np.array([{}])))


def test_a_large_deflated_member_is_read_at_any_offset(monkeypatch):
    monkeypatch.setattr(zips, "BLOCK_SIZE", 10_000)
    array = np.random.default_rng(0).integers(0, 50, (3000, 10))
    array[1000:2000] = 0
    tensor = read("m.npz", npz_of(np.savez_compressed, w=array))["w"]
    for start, stop in [(2900, 3000), (0, 1), (1400, 2700), (124, 126), (0, 3000)]:
        np.testing.assert_array_equal(tensor.read(start, stop), array[start:stop])


@given(any_array, st.sampled_from("<>"), st.sampled_from([None, "gzip", "lzf"]), st.booleans())
def test_hdf5_datasets_are_read_however_stored(array, endian, compression, modern):
    def build(root):
        filters = {"compression": compression, "shuffle": True, "fletcher32": True}
        filters = filters if compression and array.ndim and array.size else {}
        stored = array.astype(array.dtype.newbyteorder(endian))
        root.create_dataset("层/vars/0", data=stored, **filters)

    data = hdf5(build, **({"libver": "latest", "userblock_size": 512} if modern else {}))
    assert_holds(pickle.loads(pickle.dumps(read("m.h5", data)["层/vars/0"])), array)


@pytest.mark.parametrize("dtype", [h5py.string_dtype(), "S6"])
@pytest.mark.parametrize("texts", [b"one", [[b"", "模型".encode()], [b"a", b"b"]]])
def test_hdf5_strings_become_bytes(dtype, texts):
    tensor = read("m.h5", hdf5_of("words", np.array(texts, dtype)))["words"]
    assert_holds(tensor, np.array(texts, object))


def virtual(root):
    layout = h5py.VirtualLayout((6, 4), "float32")
    layout[:] = h5py.VirtualSource("other.h5", "w", (6, 4))
    root.create_virtual_dataset("w", layout)


def half_written(root):
    root.create_dataset("w", (4,), "float32", chunks=(2,))[:2] = 1


def plugin(root):
    root.create_dataset("w", (4,), "float32", compression=32001, allow_unknown_filter=True)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda root: root.update(w=h5py.SoftLink("/")), "soft or external link"),
        (lambda root: root.update(w=h5py.ExternalLink("other.h5", "/")), "soft or external link"),
        (lambda root: root.update(w=root), "second link"),
        (lambda root: root.create_dataset("w", (4,), "f", external="other.bin"), "another file"),
        (virtual, "another file"),
        (plugin, "other than gzip"),
        (lambda root: root.create_dataset("w", (4,), "f"), "not all there"),
        (half_written, "not there"),
        (lambda root: root.update(w=np.zeros(2, "i4,f4")), "which no tensor has"),
        (lambda root: root.update(w=h5py.Empty("f")), "no shape"),
        (lambda root: root.create_group("w/" * 300), "levels of groups"),
    ],
)
def test_hdf5_that_keras_never_writes_is_refused(tmp_path, monkeypatch, build, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((UnsupportedError, CorruptModelError), match=rf"m\.h5.*{cause}"):
        read("m.h5", hdf5(build))


def test_split_attributes_are_joined():
    def build(root):
        root.attrs.update({f"layer_names{n}": np.array([b"l%d" % n]) for n in range(12)})

    file = checkpoints.open_weights(MemoryFile("m.h5", hdf5(build)), None)
    assert file.attributes == {"": {"layer_names": [f"l{n}" for n in range(12)]}}
    assert (file.config, file.metadata, file.assets) == (None, {}, {})


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (safetensors({"w": entry()}, bytes(7)), "accounts for"),
        (safetensors({"w": entry()}, bytes(9)), "accounts for"),
        (safetensors({"w": entry(), "v": entry()}), "overlap"),
        (safetensors({"w": entry(4, 12)}, bytes(12)), "gap"),
        (safetensors({"w": entry(shape=[3])}), "claims 8 bytes"),
        (safetensors({"w": entry(shape=[-1, -2])}), "claims the shape"),
        (safetensors({"w": entry(dtype="F4")}), "F4"),
        (safetensors({"w": []}), "lacks a type"),
        (safetensors({"\ud800": entry()}), "not valid text"),
        (safetensors(b'{"w": 1, "w": 2}'), "twice"),
        (safetensors(b"[" * 100_000), "JSON"),
        (b"\xff" * 16, "header claims"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_safetensors_header_is_checked(data, cause):
    with pytest.raises((CorruptModelError, UnsupportedError), match=rf"m\.safetensors.*{cause}"):
        read("m.safetensors", data)


@pytest.mark.parametrize("name", NAMES)
def test_what_is_not_the_file_is_named(name):
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
    for data, cause in [(b"", "damaged"), (b"<html>Sign in</html>", "damaged"), (pointer, "LFS")]:
        with pytest.raises(CorruptModelError, match=f"{name}.*{cause}"):
            read(name, data)


SOUND = {
    "m.npz": npz_of(w=KERNEL, v=KERNEL),
    "small.npz": npz_of(np.savez_compressed, w=KERNEL),
    "m.keras": zipped({"model.weights.h5": hdf5_of("w", KERNEL)}),
    "small.keras": zipped({"model.weights.h5": hdf5_of("w", KERNEL)}, zipfile.ZIP_DEFLATED),
}


@pytest.mark.parametrize("name", SOUND)
def test_no_flipped_byte_of_a_zip_changes_what_is_read(name):
    sound = SOUND[name]
    expected = summary(read(name, sound))
    for at in range(len(sound)):
        data = bytearray(sound)
        data[at] ^= 1 << at % 8
        with contextlib.suppress(CorruptModelError, UnsupportedError):
            assert summary(read(name, data)) == expected, at


@pytest.mark.parametrize("name", [*SOUND, "m.h5"])
def test_a_truncated_file_is_refused(name):
    sound = SOUND.get(name) or hdf5_of("w", KERNEL)
    for size in range(1, len(sound), 37):
        with pytest.raises(CorruptModelError, match=name):
            read(name, sound[:size])


def test_a_large_member_is_checked_before_its_first_value(monkeypatch):
    monkeypatch.setattr(zips, "_CHECKED_AT_ONCE", 0)
    tensor = read("m.keras", SOUND["m.keras"].replace(KERNEL[5].tobytes(), bytes(16)))["w"]
    with pytest.raises(CorruptModelError, match=r"model\.weights\.h5.*checksum"):
        tensor.read(0, 1)


def test_a_keras_file_is_known_by_its_content():
    assert_holds(read("old.keras", hdf5_of("w", KERNEL))["w"], KERNEL)
    assert_holds(read("renamed.h5", SOUND["m.keras"])["w"], KERNEL)
    with pytest.raises(NotAModelError, match=r"without model\.weights\.h5"):
        read("m.keras", zipped({"config.json": "{}"}))


def test_a_weight_file_is_read_from_inside_a_zip_file(tmp_path):
    (tmp_path / "all.zip").write_bytes(zipped({"m.npz": SOUND["m.npz"]}))
    inside = Location(tmp_path / "all.zip").unpacked() / "m.npz"
    assert_holds(
        checkpoints.open_weights(StoredFile(inside, inside.stat()), None).tensors["w"], KERNEL
    )


@pytest.mark.parametrize("member", ["../up", "/root", "assets/../../up", "C:\\up"])
def test_members_that_lead_outside_are_refused(member):
    with pytest.raises(CorruptModelError, match="leads outside"):
        read("m.keras", zipped({"model.weights.h5": hdf5_of("w", KERNEL), member: ""}))


def test_a_keras_archive_may_hold_shards():
    members = {f"{n}.h5": hdf5_of(f"vars/{n}", KERNEL + n) for n in range(2)}
    members["model.weights.json"] = "\ufeff" + json.dumps({"weight_map": {"/vars": [*members]}})
    np.testing.assert_array_equal(value(read("m.keras", zipped(members))["vars/1"]), KERNEL + 1)


@pytest.mark.parametrize(
    ("weight_map", "cause"),
    [
        ({"/a": "absent.h5"}, "'absent.h5' is missing"),
        ({"/a": "../one.h5"}, "not a file in its own folder"),
        ({"/a": []}, "not a file in its own folder"),
        ({"/b": "one.h5"}, "lacks '/b'"),
        ({"/a": ["one.h5", "two.h5"]}, "another shard"),
        (None, "no weight_map"),
    ],
)
def test_a_shard_map_is_checked(tmp_path, weight_map, cause):
    for name in ("one.h5", "two.h5"):
        (tmp_path / name).write_bytes(hdf5_of("a/0", KERNEL))
    (tmp_path / "m.weights.json").write_text(json.dumps({"weight_map": weight_map}))
    with pytest.raises(CorruptModelError, match=cause):
        open_weights(tmp_path / "m.weights.json")


@pytest.mark.parametrize(
    ("limit", "name", "data"),
    [
        ("MAX_TENSORS", "m.h5", hdf5_of("w", KERNEL)),
        ("MAX_TENSORS", "m.safetensors", safetensors({"w": entry()})),
        ("MAX_JSON_BYTES", "m.safetensors", safetensors({"w": entry()})),
        ("MAX_NAME_BYTES", "m.h5", hdf5_of("w", KERNEL)),
        ("MAX_RANK", "m.npz", SOUND["m.npz"]),
        ("MAX_ZIP_DIRECTORY_BYTES", "m.npz", SOUND["m.npz"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_limits_are_enforced(monkeypatch, limit, name, data):
    monkeypatch.setattr(limits, limit, 0)
    with pytest.raises(UnsupportedError, match=f"{name}.*limit is 0"):
        read(name, data)


@given(st.lists(st.text("ab\r\x0c\u2028 ")), st.sampled_from(["\n", "\r\n"]))
def test_a_keras_vocabulary_keeps_every_token_without_a_line_feed(learned, line_end):
    tokens, file = ["[UNK]", *learned], io.BytesIO()
    text = io.TextIOWrapper(file, "utf-8", newline=line_end, write_through=True)
    text.write("\n".join(tokens))  # as Keras does
    assert vocabulary_lines(file.getvalue()) == [token.encode() for token in tokens]
