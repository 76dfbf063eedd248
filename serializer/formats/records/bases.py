"""The records in a serving base's log.

In format 1 each holds the whole state. In format 2, a long list of versions is stored as what has
changed since an earlier record. A version is then repeated in a bounded number of records, and the
state is in at most five of them, plus one for every 1,024 in the log.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Literal, TypeAlias, TypeVar, cast

from savedflow.protos import manifest_pb2
from savedflow.serializer.formats import names
from savedflow.serializer.formats.model_formats import SAVED_MODEL
from savedflow.serializer.formats.records.logs import BASE_RECORD_VERSION, read_message
from savedflow.serializer.formats.records.sealing import seal
from savedflow.serializer.storage.files import damaged
from savedflow.serializer.storage.log import Log

GateStatus: TypeAlias = Literal["passed", "warned", "failed", "waived"]

_LISTED_WHOLE = 16  # versions, so that the state of a base with retention is in one record
_SPANS = (4, 16, 64, 256, 1024)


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
    origin: str = ""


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


_V = TypeVar("_V", StoredVersion, RemovedVersion)


@dataclass(frozen=True)
class Label:
    name: str
    trail: tuple[int, ...] = ()
    highest: int = 0

    @property
    def version(self) -> int | None:
        return self.trail[-1] if self.trail else None


@dataclass(frozen=True)
class LoggedChange:
    version: int | None = None
    label: str = ""
    previous: int | None = None
    removed: tuple[int, ...] = ()
    actor: str = ""
    reason: str = ""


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
    change: LoggedChange | None = None
    labels: tuple[Label, ...] = ()
    holds: Mapping[str, int] = field(default_factory=dict)
    format: int = 1
    layout: str = ""
    server: str = ""

    @property
    def labelled(self) -> dict[str, int]:
        """By name, the version of each label that is on one."""
        return {label.name: label.trail[-1] for label in self.labels if label.trail}

    def describe_labels(self) -> str:
        return ", ".join(f"{name} (version {number})" for name, number in self.labelled.items())

    def label(self, name: str) -> Label:
        return next((label for label in self.labels if label.name == name), Label(name))

    @property
    def published(self) -> StoredVersion | None:
        """The version that this very record adds."""
        return self.kept[-1] if self.provenance else None

    def find(self, number: int | None) -> StoredVersion | None:
        return next((kept for kept in reversed(self.kept) if kept.number == number), None)


def encode_state(state: State, log: Log) -> bytes:
    """The record that follows those in ``log``, in the lowest format that holds it."""
    state = replace(state, layout="") if state.layout == SAVED_MODEL.layout else state
    version = BASE_RECORD_VERSION if state.labels or state.holds or state.layout else state.format
    parent = _parent_of(state.number)
    is_long = len(state.kept) + len(state.withdrawn) > _LISTED_WHOLE
    dropped: list[int] = []
    if version > 1 and is_long and parent and (earlier := read_base_record(log, parent)):
        dropped = sorted({k.number for k in earlier.kept} - {k.number for k in state.kept})
        kept, withdrawn = _news(state.kept, earlier.kept), _news(state.withdrawn, earlier.withdrawn)
        state = replace(state, kept=kept, withdrawn=withdrawn)
    else:
        parent = 0
    fields = dict(asdict(state), parent=parent, dropped=dropped)
    del fields["number"], fields["format"]
    return seal(manifest_pb2.Record(number=state.number, base=fields), version)


def _parent_of(number: int) -> int:
    """The last multiple of 4, or for one of those the last multiple of 16, and so on."""
    return number - next((number % span for span in _SPANS if number % span), _SPANS[-1])


def _news(versions: tuple[_V, ...], earlier: tuple[_V, ...]) -> tuple[_V, ...]:
    known = {version.number: version for version in earlier}
    highest = max((version.number for version in versions), default=0)
    return tuple(v for v in versions if v.number == highest or known.get(v.number) != v)


def read_base_record(log: Log, number: int) -> State | None:
    """The whole state after that record. ``None`` in the log of an archive."""
    if not number:
        return State()
    chain = [read_message(log, number)]
    if not chain[0].HasField("base"):
        return None
    while parent := chain[-1].base.parent:
        if parent >= chain[-1].number:
            raise damaged(log.place(chain[-1].number), "it builds on a later record")
        chain.append(read_message(log, parent))
    kept: dict[int, StoredVersion] = {}
    withdrawn: dict[int, RemovedVersion] = {}
    for message in reversed(chain):
        state = _state(log, message)
        for gone in message.base.dropped:
            kept.pop(gone, None)
        kept.update((version.number, version) for version in state.kept)
        withdrawn.update((version.number, version) for version in state.withdrawn)
    return replace(state, kept=tuple(kept.values()), withdrawn=tuple(withdrawn.values()))


def read_base_entry(log: Log, number: int, size: int | None = None) -> State | None:
    """That record alone. Of ``kept`` and ``withdrawn``, only the highest is sure to be there."""
    if not number:
        return State()
    message = read_message(log, number, size)
    return _state(log, message) if message.HasField("base") else None


def _state(log: Log, message: manifest_pb2.Record) -> State:
    stored, place = message.base, log.place(message.number)
    ids = [*stored.abandoned, *(version.id for version in stored.kept)]
    ids += [version.id for version in stored.discarded]
    if not all(names.VERSION_STAGING.fullmatch(names.version_staging(run)) for run in ids):
        raise damaged(place, "it names a folder that is no staging folder")
    if stored.HasField("provenance") and not stored.kept:
        raise damaged(place, "it publishes no version")
    return State(
        message.number,
        stored.id,
        stored.action,
        stored.unix_ms,
        stored.highest,
        tuple(map(_kept, stored.kept)),
        tuple(map(_gone, stored.withdrawn)),
        tuple(map(_gone, stored.discarded)),
        tuple(stored.abandoned),
        _provenance(stored.provenance) if stored.HasField("provenance") else None,
        _change(stored.change) if stored.HasField("change") else None,
        tuple(Label(label.name, tuple(label.trail), label.highest) for label in stored.labels),
        dict(stored.holds),
        message.format_version,
        stored.layout,
        stored.server,
    )


def _change(stored: manifest_pb2.Change) -> LoggedChange:
    return LoggedChange(
        stored.version if stored.HasField("version") else None,
        stored.label,
        stored.previous if stored.HasField("previous") else None,
        tuple(stored.removed),
        stored.actor,
        stored.reason,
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
    return Provenance(stored.source, stored.template, stored.size, *checked, stored.origin)
