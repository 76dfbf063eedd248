"""The records in an archive's log."""

import contextlib
import time
from dataclasses import dataclass

from savedflow.protos import manifest_pb2
from savedflow.serializer import limits
from savedflow.serializer.errors import CorruptModelError, NotFoundError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.records.sealing import require_known, seal, unseal
from savedflow.serializer.storage.files import MemoryFile, missing
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.log import Log

ARCHIVE_RECORD_VERSION = 1
BASE_RECORD_VERSION = 2
MAX_RECORD_BYTES = 64 * 2**20
_RIVAL_SECONDS = 1.0


@dataclass(frozen=True)
class ArchiveRecord:
    """``generation`` is the current model's folder, and empty while there is none."""

    number: int = 0
    generation: str = ""
    manifest_hash: bytes = b""
    discarded: tuple[str, ...] = ()


def encode_record(record: ArchiveRecord) -> bytes:
    state = manifest_pb2.ArchiveState(
        generation=record.generation,
        manifest_hash=record.manifest_hash,
        discarded=record.discarded,
    )
    return seal(manifest_pb2.Record(number=record.number, archive=state), ARCHIVE_RECORD_VERSION)


def read_message(log: Log, number: int, size: int | None = None) -> manifest_pb2.Record:
    """A record of either kind of log, known to be whole and in its place.

    Its ``size``, if a listing has shown it, saves a request.
    """
    place = log.place(number)
    try:
        file = MemoryFile(str(place), _read(place, size))
    except NotFoundError as error:
        raise missing(place, "later records follow it") from error
    try:
        message = _unsealed(file)
    except CorruptModelError:
        message = _unsealed(MemoryFile(file.name, _completed(log, number)))
    if message.number != number:
        raise file.damaged(f"it holds record {message.number}")
    folders = filter(None, [message.archive.generation, *message.archive.discarded])
    if not all(map(names.GENERATION.fullmatch, folders)):
        raise file.damaged("it names a folder that is no generation")
    return message


def _unsealed(file: MemoryFile) -> manifest_pb2.Record:
    """Only its content says which kind of log a record is of, and so which versions are known."""
    message = unseal(file, manifest_pb2.Record, max(ARCHIVE_RECORD_VERSION, BASE_RECORD_VERSION))
    newest = BASE_RECORD_VERSION if message.HasField("base") else ARCHIVE_RECORD_VERSION
    require_known(file, message.format_version, newest)
    return message


def _completed(log: Log, number: int) -> bytes:
    """A mounted bucket writes a record in place, so a stop can tear it. Its draft then counts."""
    drafts = _whole_drafts(log, number)
    if len(drafts) > 1:  # a rival that has lost the number is about to remove its own
        time.sleep(_RIVAL_SECONDS)
        drafts = _whole_drafts(log, number)
    data = log.place(number).read()  # last, since a writer that finishes removes its draft
    return next((draft for draft in drafts if draft.startswith(data)), data)


def _whole_drafts(log: Log, number: int) -> dict[bytes, manifest_pb2.Record]:
    found = {}
    for place in log.drafts(number):
        with contextlib.suppress(NotFoundError, CorruptModelError):
            data = _read(place)
            found[data] = _unsealed(MemoryFile(str(place), data))
    return found


def _read(place: Location, size: int | None = None) -> bytes:
    if size is None:
        size = stat.size if (stat := place.stat()) else 0
    elif size <= MAX_RECORD_BYTES:  # s3fs asks for the size again, unless it is given a range
        buffer = bytearray(size + 1)
        if place.read_into(0, memoryview(buffer)) == size:
            return bytes(buffer[:size])
    limits.check_limit(size, MAX_RECORD_BYTES, place, "bytes")
    return place.read()


def read_record(log: Log, number: int) -> ArchiveRecord | None:
    """``None`` in the log of a serving base. Record 0 is the state of an empty log."""
    if not number:
        return ArchiveRecord()
    message = read_message(log, number)
    if not message.HasField("archive"):
        return None
    state = message.archive
    return ArchiveRecord(number, state.generation, state.manifest_hash, tuple(state.discarded))
