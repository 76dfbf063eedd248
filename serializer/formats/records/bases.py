"""The records in a serving base's log. Each holds the whole state, so one read is enough."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Literal, TypeAlias, cast

from savedflow.protos import manifest_pb2
from savedflow.serializer.formats import names
from savedflow.serializer.formats.records.logs import BASE_RECORD_VERSION, read_message
from savedflow.serializer.formats.records.sealing import seal
from savedflow.serializer.storage.files import damaged
from savedflow.serializer.storage.log import Log

GateStatus: TypeAlias = Literal["passed", "warned", "failed", "waived"]


@dataclass(frozen=True)
class GateResult:
    name: str
    status: GateStatus
    detail: str = ""


@dataclass(frozen=True)
class Provenance:
    source: str
    template: str
    size: int
    gates: tuple[GateResult, ...]
    step: int | None
    files: tuple[bytes, ...]
    answers: str = ""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class RemovedVersion:
    number: int
    id: str
    digest: str
    record: int
    traced_digest: str = ""


@dataclass(frozen=True)
class StoredVersion:
    number: int
    id: str
    digest: str
    record: int
    pinned: bool = False
    step: int | None = None
    written: float | None = None
    metrics: Mapping[str, float] = field(default_factory=dict)
    traced_digest: str = ""
    unix_ms: int = 0
    late_answers: str = ""

    @property
    def gone(self) -> RemovedVersion:
        return RemovedVersion(self.number, self.id, self.digest, self.record, self.traced_digest)


@dataclass(frozen=True)
class State:
    """``number`` is the record's, and 0 for an empty log. ``manifest.proto`` describes the rest."""

    number: int = 0
    id: str = ""
    action: str = ""
    unix_ms: int = 0
    highest: int = 0
    kept: tuple[StoredVersion, ...] = ()
    withdrawn: tuple[RemovedVersion, ...] = ()
    discarded: tuple[RemovedVersion, ...] = ()
    abandoned: tuple[str, ...] = ()
    provenance: Provenance | None = None

    @property
    def published(self) -> StoredVersion | None:
        """The version that this very record adds."""
        return self.kept[-1] if self.provenance else None

    def find(self, number: int | None) -> StoredVersion | None:
        return next((kept for kept in reversed(self.kept) if kept.number == number), None)


def encode_state(state: State) -> bytes:
    fields = asdict(state)
    return seal(manifest_pb2.Record(number=fields.pop("number"), base=fields), BASE_RECORD_VERSION)


def read_base_record(log: Log, number: int) -> State | None:
    """``None`` in the log of an archive."""
    if not number:
        return State()
    message = read_message(log, number)
    if not message.HasField("base"):
        return None
    stored = message.base
    ids = [*stored.abandoned, *(version.id for version in stored.kept)]
    ids += [version.id for version in stored.discarded]
    if not all(names.VERSION_STAGING.fullmatch(names.version_staging(run)) for run in ids):
        raise damaged(log.place(number), "it names a folder that is no staging folder")
    if stored.HasField("provenance") and not stored.kept:
        raise damaged(log.place(number), "it publishes no version")
    return State(
        number,
        stored.id,
        stored.action,
        stored.unix_ms,
        stored.highest,
        tuple(map(_kept, stored.kept)),
        tuple(map(_gone, stored.withdrawn)),
        tuple(map(_gone, stored.discarded)),
        tuple(stored.abandoned),
        _provenance(stored.provenance) if stored.HasField("provenance") else None,
    )


def _kept(stored: manifest_pb2.KeptVersion) -> StoredVersion:
    return StoredVersion(
        stored.number,
        stored.id,
        stored.digest,
        stored.record,
        stored.pinned,
        stored.step if stored.HasField("step") else None,
        stored.written if stored.HasField("written") else None,
        dict(sorted(stored.metrics.items())),
        stored.traced_digest,
        stored.unix_ms,
        stored.late_answers,
    )


def _gone(stored: manifest_pb2.GoneVersion) -> RemovedVersion:
    return RemovedVersion(
        stored.number, stored.id, stored.digest, stored.record, stored.traced_digest
    )


def _provenance(stored: manifest_pb2.Provenance) -> Provenance:
    gates = (GateResult(g.name, cast(GateStatus, g.status), g.detail) for g in stored.gates)
    step = stored.step if stored.HasField("step") else None
    checked = tuple(gates), step, tuple(stored.files), stored.answers, tuple(stored.warnings)
    return Provenance(stored.source, stored.template, stored.size, *checked)
