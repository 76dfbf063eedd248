"""Committing to an archive: one new record in its log names the new generation."""

import contextlib
import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar

from savedflow.serializer.errors import ConflictError, CorruptModelError, StorageError
from savedflow.serializer.formats import names
from savedflow.serializer.formats.records.logs import ArchiveRecord, encode_record, read_record
from savedflow.serializer.snapshot import Layout
from savedflow.serializer.storage.files import hash_bytes
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.log import Log
from savedflow.serializer.write.staging import Staging
from savedflow.serializer.write.targets import remains, removal
from savedflow.serializer.write.targets.survey import UNCOMMITTED, Survey, survey

_MOST_NEIGHBOURS = 4  # an unfinished one costs a look for each file


@dataclass(frozen=True)
class ArchiveTarget:
    """``start`` is the destination as the run found it."""

    layout: ClassVar[Layout] = "zarr"
    start: Survey
    staging: Staging
    overwrite: bool

    @classmethod
    def claim(
        cls, start: Survey, overwrite: bool, durable: bool, reuse: Sequence[Location] = ()
    ) -> "ArchiveTarget":
        """``reuse`` holds generations of other archives on the same storage."""
        own = sorted(start.generations, key=lambda name: name != start.record.generation)
        neighbours = (*(start.root / name for name in own[:_MOST_NEIGHBOURS]), *reuse)
        folder = start.root / f"data-{secrets.token_hex(12)}"
        return cls(start, Staging(folder, durable, neighbours), overwrite)

    @property
    def destination(self) -> Location:
        return self.start.root

    @property
    def id(self) -> str:
        return self.staging.root.name

    def committed(self) -> bool:
        """Raises if a rival has discarded this run's generation."""
        for record in self._records_since_start():
            if record.generation == self.id:
                return True
            if self.id in record.discarded:
                raise ConflictError(
                    f"Another save to {self.destination}, or `clean`, has discarded this one. "
                    "Run it again if this model should be the one that stays."
                )
        return False

    def mark_uncommitted(self) -> None:
        """Call it before the manifest makes the generation look like a model."""
        if not self.start.holds_model:
            (self.staging.root / UNCOMMITTED).write(b"", durable=self.staging.durable)

    def commit(self, manifest: bytes) -> None:
        def decide(now: Survey) -> ArchiveRecord | None:
            if self.committed():
                return None
            now.check_writable(self.overwrite)
            discarded = {*self.start.generations, now.record.generation} - {"", self.id}
            return ArchiveRecord(
                now.record.number + 1, self.id, hash_bytes(manifest), tuple(sorted(discarded))
            )

        _add_record(self.destination, decide, self.staging.durable)

    def tidy(self) -> None:
        start = self.start
        if not start.holds_model:
            with contextlib.suppress(StorageError):  # the model is whole with the mark too
                (self.staging.root / UNCOMMITTED).remove()
                if self.staging.durable:
                    self.staging.root.sync()
        half_replaced = start.stagings and not start.holds_model
        if start.has_graph or half_replaced or remains.has_remains(start):
            removal.remove_saved_model(self.destination)
        if start.record.generation and not start.record.manifest_hash:
            # The damaged record has no say any more, but would fail every later `verify`.
            blank = encode_record(ArchiveRecord(start.record.number))
            Log(start.root).place(start.record.number).write(blank, durable=self.staging.durable)
        for record in self._records_since_start():
            for generation in record.discarded:
                removal.remove_leftover(self.destination / generation)
        for staging in start.stagings:
            removal.remove_staging(staging)

    def abandon(self, *, resumable: bool) -> None:
        if resumable:
            return
        if (self.staging.root / names.ARCHIVE_MANIFEST).stat():
            # A request to commit it may still be on its way, so only a record makes this safe.
            discard(self.destination, [self.id], self.staging.durable)
        elif all(record.generation != self.id for record in self._records_since_start()):
            self.staging.root.remove_tree()
            if not self.start.listing:
                removal.remove_if_empty(self.destination)

    def _records_since_start(self) -> list[ArchiveRecord]:
        log = Log(self.destination)
        numbers = range(self.start.record.number + 1, log.newest() + 1)
        return [record for number in numbers if (record := read_record(log, number))]


def discard(root: Location, generations: Collection[str], durable: bool = True) -> list[str]:
    """Remove those of ``generations`` that are not current, and return their names."""
    gone: list[str] = []

    def decide(now: Survey) -> ArchiveRecord | None:
        last = now.record
        if last.generation and not last.manifest_hash:
            raise CorruptModelError(
                f"{Log(root).place(last.number)} is damaged, so it is unknown which folder holds "
                "the model. Restore it from a copy, or save the model again."
            )
        gone[:] = sorted(set(generations) - {last.generation})
        if set(gone) <= set(last.discarded):
            return None
        return ArchiveRecord(last.number + 1, last.generation, last.manifest_hash, tuple(gone))

    _add_record(root, decide, durable)
    for generation in gone:
        removal.remove_leftover(root / generation)
    return gone


def _add_record(
    root: Location, decide: Callable[[Survey], ArchiveRecord | None], durable: bool
) -> None:
    while record := decide(survey(root)):
        if Log(root).append(record.number, encode_record(record), durable=durable):
            return
