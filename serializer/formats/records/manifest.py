"""The manifest: the size and hashes of every file of a model, its digest and its lineage."""

import math
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass

from savedflow.protos import manifest_pb2
from savedflow.serializer import limits
from savedflow.serializer.formats import names
from savedflow.serializer.formats.model_formats import format_of
from savedflow.serializer.formats.records.sealing import seal, unseal
from savedflow.serializer.storage.backend import is_safe_path
from savedflow.serializer.storage.files import BLOCK_SIZE, HASH_SIZE, File, hash_bytes

MANIFEST_VERSION = 2
MAX_MANIFEST_BYTES = 128 * 2**20  # hashes for about 7 TB


@dataclass(frozen=True, slots=True)
class FileEntry:
    """The fields are described in ``manifest.proto``."""

    path: str
    size: int
    hashes: bytes
    name: str = ""
    revision: str = ""


@dataclass(frozen=True)
class Lineage:
    """``id`` is that of the save, and ``source`` has no credentials."""

    id: str
    source: str
    created_unix_ms: int
    writer: str


@dataclass(frozen=True, repr=False)
class Manifest:
    graph_name: str
    files: tuple[FileEntry, ...]
    tensor_digests: Mapping[str, bytes]
    lineage: Lineage
    graph_hashes: bytes = b""

    def file_hashes(self) -> dict[str, bytes]:
        """By the name in the model, and the same in every layout."""
        graph = {self.graph_name: self.graph_hashes} if self.graph_hashes else {}
        return {entry.name: entry.hashes for entry in self.files if entry.name} | graph

    def digest(self, without: Collection[str] = ()) -> str:
        """Covers the graph, the assets, and the tensors other than ``without``."""
        items = [
            (b"file", name.encode(), hashes)
            for name, hashes in self.file_hashes().items()
            if name == self.graph_name or name.startswith(names.ASSETS)
        ]
        items += [
            (b"tensor", key.encode(), digest)
            for key, digest in self.tensor_digests.items()
            if key not in without
        ]
        fields = (len(part).to_bytes(8, "little") + part for item in sorted(items) for part in item)
        return hash_bytes(b"".join(fields)).hex()


def encode_manifest(manifest: Manifest) -> bytes:
    message = manifest_pb2.Manifest(
        graph_name=manifest.graph_name,
        tensor_digests=manifest.tensor_digests,
        digest=bytes.fromhex(manifest.digest()),
        lineage=asdict(manifest.lineage),
        graph_hashes=manifest.graph_hashes,
    )
    for e in manifest.files:
        message.files.add(path=e.path, size=e.size, hashes=e.hashes, name=e.name, stamp=e.revision)
    data = seal(message, format_of(manifest.graph_name).stored_version)
    limits.check_limit(len(data), MAX_MANIFEST_BYTES, "The model", "manifest bytes")
    return data


def read_manifest(file: File) -> Manifest:
    limits.check_limit(file.size, MAX_MANIFEST_BYTES, file.name, "bytes")
    message = unseal(file, manifest_pb2.Manifest, MANIFEST_VERSION)
    files = tuple(FileEntry(e.path, e.size, e.hashes, e.name, e.stamp) for e in message.files)
    for entry in files:
        for path in (entry.path, entry.name or entry.path):
            if not is_safe_path(path):
                raise file.damaged(f"the file name {path!r} leads out of the model")
        if len(entry.hashes) != math.ceil(entry.size / BLOCK_SIZE) * HASH_SIZE:
            raise file.damaged(f"its hashes do not cover {entry.path!r}")
    if message.graph_name not in {entry.name for entry in files} & {*names.GRAPH_NAMES}:
        raise file.damaged("it lists no graph")
    made = message.lineage
    lineage = Lineage(made.id, made.source, made.created_unix_ms, made.writer)
    digests = dict(message.tensor_digests)
    return Manifest(message.graph_name, files, digests, lineage, message.graph_hashes)
