from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class FileEntry(_message.Message):
    __slots__ = ("name", "stored_as", "size", "hashes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    STORED_AS_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    HASHES_FIELD_NUMBER: _ClassVar[int]
    name: str
    stored_as: str
    size: int
    hashes: bytes
    def __init__(self, name: _Optional[str] = ..., stored_as: _Optional[str] = ..., size: _Optional[int] = ..., hashes: _Optional[bytes] = ...) -> None: ...

class Manifest(_message.Message):
    __slots__ = ("format_version", "layout", "graph_name", "files", "digest", "lineage", "block_size", "tensor_digests")
    class TensorDigestsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    GRAPH_NAME_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    LINEAGE_FIELD_NUMBER: _ClassVar[int]
    BLOCK_SIZE_FIELD_NUMBER: _ClassVar[int]
    TENSOR_DIGESTS_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    layout: str
    graph_name: str
    files: _containers.RepeatedCompositeFieldContainer[FileEntry]
    digest: bytes
    lineage: Lineage
    block_size: int
    tensor_digests: _containers.ScalarMap[str, bytes]
    def __init__(self, format_version: _Optional[int] = ..., layout: _Optional[str] = ..., graph_name: _Optional[str] = ..., files: _Optional[_Iterable[_Union[FileEntry, _Mapping]]] = ..., digest: _Optional[bytes] = ..., lineage: _Optional[_Union[Lineage, _Mapping]] = ..., block_size: _Optional[int] = ..., tensor_digests: _Optional[_Mapping[str, bytes]] = ...) -> None: ...

class Lineage(_message.Message):
    __slots__ = ("source", "created_unix_ms", "writer")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    CREATED_UNIX_MS_FIELD_NUMBER: _ClassVar[int]
    WRITER_FIELD_NUMBER: _ClassVar[int]
    source: str
    created_unix_ms: int
    writer: str
    def __init__(self, source: _Optional[str] = ..., created_unix_ms: _Optional[int] = ..., writer: _Optional[str] = ...) -> None: ...

class Record(_message.Message):
    __slots__ = ("format_version", "id", "archive")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    ARCHIVE_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    id: str
    archive: ArchiveState
    def __init__(self, format_version: _Optional[int] = ..., id: _Optional[str] = ..., archive: _Optional[_Union[ArchiveState, _Mapping]] = ...) -> None: ...

class ArchiveState(_message.Message):
    __slots__ = ("generation", "manifest_hash", "discarded")
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    MANIFEST_HASH_FIELD_NUMBER: _ClassVar[int]
    DISCARDED_FIELD_NUMBER: _ClassVar[int]
    generation: str
    manifest_hash: bytes
    discarded: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, generation: _Optional[str] = ..., manifest_hash: _Optional[bytes] = ..., discarded: _Optional[_Iterable[str]] = ...) -> None: ...
