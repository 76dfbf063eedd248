"""Each parser that savedflow has, with sound inputs to start from.

A target may refuse its input with a ``SavedflowError``; anything else is a finding. Where a
checksum would stop nearly every mutation, the target adds a right one, so that the parser is
reached.
"""

import contextlib
import importlib.util
import io
import json
import pathlib
import tarfile
import zipfile
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import h5py
import numpy as np
from google.protobuf.message import DecodeError

from savedflow.protos import manifest_pb2
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import NotFoundError, SavedflowError, StorageError
from savedflow.serializer.formats import checkpoints, coding
from savedflow.serializer.formats.archive import places, reader
from savedflow.serializer.formats.records import logs, manifest, sealing
from savedflow.serializer.formats.savedmodel import bundle
from savedflow.serializer.formats.savedmodel.bundle import objects, table
from savedflow.serializer.formats.tensors.checksums import crc32c
from savedflow.serializer.snapshot import Snapshot, Tensor
from savedflow.serializer.storage.files import File, MemoryFile
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.log import Log

_LARGEST_READ = 1 << 20
_KERNEL = np.arange(6, dtype="float32").reshape(3, 2)
_WORDS = np.array([b"one", b"", b"three"], object)
_STRINGS, _STRINGS_CRC = bundle.encode_objects(DType.string, _WORDS)
_SHARD = _KERNEL.tobytes() + _STRINGS
_INDEX = bundle.encode_index(
    [
        bundle.Entry("a", DType.float32, (3, 2), 0, 0, 24, crc32c(_KERNEL.tobytes())),
        bundle.Entry("b", DType.string, (3,), 0, 24, len(_STRINGS), _STRINGS_CRC),
    ],
    1,
)


class Target(NamedTuple):
    parse: Callable[[bytes], object]
    seeds: list[bytes]

    def run(self, data: bytes) -> None:
        with contextlib.suppress(SavedflowError):
            self.parse(data)


def _read_all(tensors: Mapping[str, Tensor]) -> None:
    for tensor in tensors.values():
        if tensor.nbytes <= _LARGEST_READ:
            tensor.read(0, tensor.rows)
            tensor.read(tensor.rows // 2, tensor.rows)


def _index(data: bytes) -> None:
    _read_all(bundle.read_bundle(MemoryFile("index", data), lambda _: MemoryFile("shard", _SHARD)))


def _onnx(data: bytes) -> None:
    from savedflow.serializer.formats.onnx import layout, models

    graph, tensors = models.read_model(MemoryFile("m", data), lambda _: MemoryFile("w", _SHARD))
    _read_all(tensors)
    (served,) = layout.served_graphs(Snapshot("m", "onnx", tensors, graph, "model.onnx"))
    served.inner_weights("m"), served.custom_ops(), served.computed_types()


def _onnx_seed() -> bytes:
    from onnx import helper, numpy_helper

    outer = numpy_helper.from_array(_KERNEL, "outer")
    outer.ClearField("raw_data")
    outer.data_location = outer.EXTERNAL
    outer.external_data.add(key="location", value="w")
    outer.external_data.add(key="length", value="24")
    kinds = {"packed": (outer.INT4, [1, 2, 3]), "words": (outer.STRING, list(_WORDS))}
    typed = [helper.make_tensor(key, kind, [3], items) for key, (kind, items) in kinds.items()]
    node = helper.make_node(
        "If", ["x"], ["y"], then_branch=helper.make_graph([], "b", [], [], [outer])
    )
    ends = [[helper.make_tensor_value_info(name, outer.FLOAT, ["n", 2])] for name in "xy"]
    weights = [numpy_helper.from_array(_KERNEL, "raw"), outer, *typed]
    graph = helper.make_graph([node], "g", ends[0], ends[1], weights)
    return helper.make_model(graph).SerializeToString()


def _block(data: bytes) -> None:
    """The input is one block of the table, with its compression byte."""
    place = b"\0" + coding.varint(max(0, len(data) - 1))
    directory = b"\0\0" + coding.varint(len(place)) + place + bytes(4) + b"\1\0\0\0\0"
    body = b"".join(block + coding.stored_checksum(block) for block in (data, directory))
    footer = place + coding.varint(len(data) + 4) + coding.varint(len(directory) - 1)
    _index(body + footer.ljust(40, b"\0") + _INDEX[-8:])


def _strings(data: bytes) -> None:
    """Their caller turns a ``ValueError`` into ours."""
    count = data[0] if data else 0
    with contextlib.suppress(ValueError):
        assert len(objects.decode_strings(data[1:], count, big_endian=False)[0]) == count
    with contextlib.suppress(ValueError):
        assert len(objects.decode_variants(data[1:], count)[0]) == count


def _no_sibling(name: str) -> File:
    raise NotFoundError(name)


def _weights(name: str, wrap: Callable[[bytes], bytes] = bytes) -> Callable[[bytes], object]:
    def parse(data: bytes) -> object:
        file = checkpoints.open_weights(MemoryFile(name, wrap(data)), _no_sibling)
        _read_all(file.tensors)
        return file.config, file.metadata, file.attributes, [a.read() for a in file.assets.values()]

    return parse


def _distributed(data: bytes) -> None:
    shard = MemoryFile("shard", _seed("0.distcp"))
    _read_all(checkpoints.open_weights(MemoryFile(".metadata", data), lambda _: shard).tensors)


def _seed(name: str) -> bytes:
    """PyTorch wrote these."""
    return (pathlib.Path(__file__).parent / "seeds" / name).read_bytes()


def _hdf5(**options: Any) -> bytes:
    stream = io.BytesIO()
    with h5py.File(stream, "w", **options) as root:
        root.attrs.update(model_config="{}", layer_names0=np.array([b"vars"]))
        root["vars/0"] = _KERNEL
        root.create_dataset("words", data=_WORDS, dtype=h5py.string_dtype())
        root.create_dataset("packed", data=_KERNEL, chunks=(2, 2), compression="gzip")
    return stream.getvalue()


def _zip(members: Mapping[str, bytes], method: int = zipfile.ZIP_STORED) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return stream.getvalue()


def _npy(array: Any) -> bytes:
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def _safetensors(header: bytes) -> bytes:
    return len(header).to_bytes(8, "little") + header + _KERNEL.tobytes()


def _sealed(kind: Any, parse: Callable[[bytes], object]) -> Callable[[bytes], None]:
    def run(data: bytes) -> None:
        with contextlib.suppress(SavedflowError):
            parse(data)
        with contextlib.suppress(DecodeError):
            parse(sealing.seal(kind.FromString(data), 1))

    return run


def _record(data: bytes) -> object:
    log = Log(Location("memory://fuzz"))
    log.place(1).write(data)
    return logs.read_record(log, 1)


def _attributes(data: bytes) -> None:
    chunks = {places.chunk_path("p0", 0, 1): 32, places.chunk_path("v0", 0, 2): 24}
    files = {path: MemoryFile(path, bytes(size + 4)) for path, size in chunks.items()}
    _read_all(reader.read_group({**files, places.GROUP_PATH: MemoryFile("zarr.json", data)}))


def _container(name: str) -> Callable[[bytes], object]:
    def parse(data: bytes) -> object:
        file = Location(f"memory://fuzz/{name}")
        file.write(data)
        top = file.unpacked()
        try:
            return [(top / path).read() for path in top.walk()]
        except StorageError as error:
            if "TMPDIR" in str(error):  # a member claims more than the disk has free
                raise
            raise AssertionError("damage was blamed on the storage") from error

    return parse


def _tar(mode: Any) -> bytes:
    stream, info = io.BytesIO(), tarfile.TarInfo("assets/größe")
    info.size = len(_SHARD)
    with tarfile.open(fileobj=stream, mode=mode) as tar:
        tar.addfile(info, io.BytesIO(_SHARD))
    return stream.getvalue()[: 5 * tarfile.BLOCKSIZE]


_ARRAYS = [_npy(array) for array in (_KERNEL, _KERNEL.T, np.array(["a", "bc"]))]
_ZIPS = [_zip({"a.npy": _ARRAYS[0], "b/c.npy": _ARRAYS[2]}, method) for method in (0, 8)]
_KERAS = {"model.weights.h5": _hdf5(libver="latest"), "config.json": b"{}", "assets/words": b"a"}
with zipfile.ZipFile(io.BytesIO(_seed("zip.pt"))) as _saved:
    _TORCH = {name: _saved.read(name) for name in _saved.namelist()}
_PICKLE = "archive/data.pkl"
_HEADER = {"w": {"dtype": "F32", "shape": [3, 2], "data_offsets": [0, 24]}, "__metadata__": {}}
_MANIFEST = manifest.Manifest(
    "saved_model.pb",
    (manifest.FileEntry("graph.pb", 1, bytes(16), "saved_model.pb"),),
    {"w": bytes(16)},
    manifest.Lineage("id", "source", 1, "writer"),
)
_PLACES = {
    "small": places.ArrayPlace(DType.float32, (2,), "p0", 0, 0, 8),
    "words": places.ArrayPlace(DType.string, (3,), "p0", 0, 8, 24),
    "large": places.ArrayPlace(DType.float32, (3, 2), "v0", 3),
}

TARGETS = {
    "index": Target(_index, [_INDEX]),
    "index-block": Target(_block, [table._encode_block(table.decode_table(_INDEX, "")) + b"\0"]),
    "strings": Target(_strings, [b"\3" + _STRINGS]),
    "safetensors": Target(_weights("m.safetensors", _safetensors), [json.dumps(_HEADER).encode()]),
    "npz": Target(_weights("m.npz"), _ZIPS),
    "npy": Target(_weights("m.npz", lambda data: _zip({"w.npy": data})), _ARRAYS),
    "keras": Target(_weights("m.keras"), [_zip(_KERAS), _zip(_KERAS, zipfile.ZIP_DEFLATED)]),
    "hdf5": Target(_weights("m.h5"), [_hdf5(), _hdf5(libver="latest")]),
    "torch": Target(_weights("m.pt"), [_seed("zip.pt"), _seed("legacy.pt")]),
    "pickle": Target(
        _weights("m.pt", lambda data: _zip(_TORCH | {_PICKLE: data})), [_TORCH[_PICKLE]]
    ),
    "distributed": Target(_distributed, [_seed("metadata")]),
    "zip": Target(_container("m.zip"), _ZIPS),
    "tar": Target(_container("m.tar"), [_tar("w"), _tar("w:gz")]),
    "manifest": Target(
        _sealed(manifest_pb2.Manifest, lambda data: manifest.read_manifest(MemoryFile("m", data))),
        [manifest.encode_manifest(_MANIFEST)],
    ),
    "record": Target(
        _sealed(manifest_pb2.Record, _record),
        [logs.encode_record(logs.ArchiveRecord(1, "data-" + "0" * 24, bytes(16)))],
    ),
    "attributes": Target(
        _attributes, [json.dumps({"attributes": places.encode_places(_PLACES, None)}).encode()]
    ),
}
if importlib.util.find_spec("onnx"):
    TARGETS["onnx"] = Target(_onnx, [_onnx_seed()])
