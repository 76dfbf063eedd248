from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Seal(_message.Message):
    __slots__ = ("format_version", "checksum")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    CHECKSUM_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    checksum: bytes
    def __init__(self, format_version: _Optional[int] = ..., checksum: _Optional[bytes] = ...) -> None: ...

class FileEntry(_message.Message):
    __slots__ = ("path", "size", "hashes", "name", "stamp")
    PATH_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    HASHES_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    STAMP_FIELD_NUMBER: _ClassVar[int]
    path: str
    size: int
    hashes: bytes
    name: str
    stamp: str
    def __init__(self, path: _Optional[str] = ..., size: _Optional[int] = ..., hashes: _Optional[bytes] = ..., name: _Optional[str] = ..., stamp: _Optional[str] = ...) -> None: ...

class Manifest(_message.Message):
    __slots__ = ("format_version", "graph_name", "files", "tensor_digests", "digest", "lineage", "graph_hashes")
    class TensorDigestsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    GRAPH_NAME_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    TENSOR_DIGESTS_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    LINEAGE_FIELD_NUMBER: _ClassVar[int]
    GRAPH_HASHES_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    graph_name: str
    files: _containers.RepeatedCompositeFieldContainer[FileEntry]
    tensor_digests: _containers.ScalarMap[str, bytes]
    digest: bytes
    lineage: Lineage
    graph_hashes: bytes
    def __init__(self, format_version: _Optional[int] = ..., graph_name: _Optional[str] = ..., files: _Optional[_Iterable[_Union[FileEntry, _Mapping]]] = ..., tensor_digests: _Optional[_Mapping[str, bytes]] = ..., digest: _Optional[bytes] = ..., lineage: _Optional[_Union[Lineage, _Mapping]] = ..., graph_hashes: _Optional[bytes] = ...) -> None: ...

class Lineage(_message.Message):
    __slots__ = ("id", "source", "created_unix_ms", "writer")
    ID_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    CREATED_UNIX_MS_FIELD_NUMBER: _ClassVar[int]
    WRITER_FIELD_NUMBER: _ClassVar[int]
    id: str
    source: str
    created_unix_ms: int
    writer: str
    def __init__(self, id: _Optional[str] = ..., source: _Optional[str] = ..., created_unix_ms: _Optional[int] = ..., writer: _Optional[str] = ...) -> None: ...

class Record(_message.Message):
    __slots__ = ("format_version", "number", "archive", "base")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    ARCHIVE_FIELD_NUMBER: _ClassVar[int]
    BASE_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    number: int
    archive: ArchiveState
    base: BaseState
    def __init__(self, format_version: _Optional[int] = ..., number: _Optional[int] = ..., archive: _Optional[_Union[ArchiveState, _Mapping]] = ..., base: _Optional[_Union[BaseState, _Mapping]] = ...) -> None: ...

class ArchiveState(_message.Message):
    __slots__ = ("generation", "manifest_hash", "discarded")
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    MANIFEST_HASH_FIELD_NUMBER: _ClassVar[int]
    DISCARDED_FIELD_NUMBER: _ClassVar[int]
    generation: str
    manifest_hash: bytes
    discarded: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, generation: _Optional[str] = ..., manifest_hash: _Optional[bytes] = ..., discarded: _Optional[_Iterable[str]] = ...) -> None: ...

class BaseState(_message.Message):
    __slots__ = ("id", "action", "unix_ms", "highest", "kept", "withdrawn", "discarded", "abandoned", "provenance", "change", "labels", "holds", "parent", "dropped", "layout", "server")
    class HoldsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    UNIX_MS_FIELD_NUMBER: _ClassVar[int]
    HIGHEST_FIELD_NUMBER: _ClassVar[int]
    KEPT_FIELD_NUMBER: _ClassVar[int]
    WITHDRAWN_FIELD_NUMBER: _ClassVar[int]
    DISCARDED_FIELD_NUMBER: _ClassVar[int]
    ABANDONED_FIELD_NUMBER: _ClassVar[int]
    PROVENANCE_FIELD_NUMBER: _ClassVar[int]
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    HOLDS_FIELD_NUMBER: _ClassVar[int]
    PARENT_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    SERVER_FIELD_NUMBER: _ClassVar[int]
    id: str
    action: str
    unix_ms: int
    highest: int
    kept: _containers.RepeatedCompositeFieldContainer[KeptVersion]
    withdrawn: _containers.RepeatedCompositeFieldContainer[GoneVersion]
    discarded: _containers.RepeatedCompositeFieldContainer[GoneVersion]
    abandoned: _containers.RepeatedScalarFieldContainer[str]
    provenance: Provenance
    change: Change
    labels: _containers.RepeatedCompositeFieldContainer[Label]
    holds: _containers.ScalarMap[str, int]
    parent: int
    dropped: _containers.RepeatedScalarFieldContainer[int]
    layout: str
    server: str
    def __init__(self, id: _Optional[str] = ..., action: _Optional[str] = ..., unix_ms: _Optional[int] = ..., highest: _Optional[int] = ..., kept: _Optional[_Iterable[_Union[KeptVersion, _Mapping]]] = ..., withdrawn: _Optional[_Iterable[_Union[GoneVersion, _Mapping]]] = ..., discarded: _Optional[_Iterable[_Union[GoneVersion, _Mapping]]] = ..., abandoned: _Optional[_Iterable[str]] = ..., provenance: _Optional[_Union[Provenance, _Mapping]] = ..., change: _Optional[_Union[Change, _Mapping]] = ..., labels: _Optional[_Iterable[_Union[Label, _Mapping]]] = ..., holds: _Optional[_Mapping[str, int]] = ..., parent: _Optional[int] = ..., dropped: _Optional[_Iterable[int]] = ..., layout: _Optional[str] = ..., server: _Optional[str] = ...) -> None: ...

class Change(_message.Message):
    __slots__ = ("actor", "reason", "version", "label", "previous", "removed")
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    actor: str
    reason: str
    version: int
    label: str
    previous: int
    removed: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, actor: _Optional[str] = ..., reason: _Optional[str] = ..., version: _Optional[int] = ..., label: _Optional[str] = ..., previous: _Optional[int] = ..., removed: _Optional[_Iterable[int]] = ...) -> None: ...

class Label(_message.Message):
    __slots__ = ("name", "trail", "highest")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TRAIL_FIELD_NUMBER: _ClassVar[int]
    HIGHEST_FIELD_NUMBER: _ClassVar[int]
    name: str
    trail: _containers.RepeatedScalarFieldContainer[int]
    highest: int
    def __init__(self, name: _Optional[str] = ..., trail: _Optional[_Iterable[int]] = ..., highest: _Optional[int] = ...) -> None: ...

class KeptVersion(_message.Message):
    __slots__ = ("number", "id", "digest", "record", "pinned", "step", "written", "metrics", "traced_digest", "unix_ms", "late_answers")
    class MetricsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    PINNED_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    WRITTEN_FIELD_NUMBER: _ClassVar[int]
    METRICS_FIELD_NUMBER: _ClassVar[int]
    TRACED_DIGEST_FIELD_NUMBER: _ClassVar[int]
    UNIX_MS_FIELD_NUMBER: _ClassVar[int]
    LATE_ANSWERS_FIELD_NUMBER: _ClassVar[int]
    number: int
    id: str
    digest: str
    record: int
    pinned: bool
    step: int
    written: float
    metrics: _containers.ScalarMap[str, float]
    traced_digest: str
    unix_ms: int
    late_answers: str
    def __init__(self, number: _Optional[int] = ..., id: _Optional[str] = ..., digest: _Optional[str] = ..., record: _Optional[int] = ..., pinned: bool = ..., step: _Optional[int] = ..., written: _Optional[float] = ..., metrics: _Optional[_Mapping[str, float]] = ..., traced_digest: _Optional[str] = ..., unix_ms: _Optional[int] = ..., late_answers: _Optional[str] = ...) -> None: ...

class GoneVersion(_message.Message):
    __slots__ = ("number", "id", "digest", "traced_digest", "record")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    TRACED_DIGEST_FIELD_NUMBER: _ClassVar[int]
    RECORD_FIELD_NUMBER: _ClassVar[int]
    number: int
    id: str
    digest: str
    traced_digest: str
    record: int
    def __init__(self, number: _Optional[int] = ..., id: _Optional[str] = ..., digest: _Optional[str] = ..., traced_digest: _Optional[str] = ..., record: _Optional[int] = ...) -> None: ...

class Provenance(_message.Message):
    __slots__ = ("source", "template", "size", "gates", "step", "files", "answers", "warnings", "origin")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    TEMPLATE_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    GATES_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    source: str
    template: str
    size: int
    gates: _containers.RepeatedCompositeFieldContainer[GateOutcome]
    step: int
    files: _containers.RepeatedScalarFieldContainer[bytes]
    answers: str
    warnings: _containers.RepeatedScalarFieldContainer[str]
    origin: str
    def __init__(self, source: _Optional[str] = ..., template: _Optional[str] = ..., size: _Optional[int] = ..., gates: _Optional[_Iterable[_Union[GateOutcome, _Mapping]]] = ..., step: _Optional[int] = ..., files: _Optional[_Iterable[bytes]] = ..., answers: _Optional[str] = ..., warnings: _Optional[_Iterable[str]] = ..., origin: _Optional[str] = ...) -> None: ...

class GateOutcome(_message.Message):
    __slots__ = ("name", "status", "detail")
    NAME_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    name: str
    status: str
    detail: str
    def __init__(self, name: _Optional[str] = ..., status: _Optional[str] = ..., detail: _Optional[str] = ...) -> None: ...
