"""Local files that stay readable when their owner deletes them, as trainers do to checkpoints."""

import contextlib
import os
import weakref
from typing import Any

from savedflow.serializer.storage import system
from savedflow.serializer.storage.backend import Stat
from savedflow.serializer.storage.files import StoredFile
from savedflow.serializer.storage.location import Location


class HeldFile(StoredFile):
    """An open file. Rewriting it still fails the run, and a pickled copy holds nothing."""

    def __init__(self, location: Location, stat: Stat) -> None:
        super().__init__(location, stat)
        self._descriptor = os.open(location.url, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self._opened = self._state()

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredFile, (self.location, self.stat)

    def _state(self) -> tuple[int, int]:
        found = os.fstat(self._descriptor)
        return found.st_size, found.st_mtime_ns

    def check_unchanged(self, now: Stat | None) -> None:
        if now is not None or self._state() != self._opened:
            super().check_unchanged(now)

    def _fetch(self, offset: int, buffer: memoryview) -> None:
        try:
            count = system.read_at(self._descriptor, offset, buffer)
        except OSError:
            count = 0
        if count < len(buffer):  # reading by name retries, or names the cause
            super()._fetch(offset + count, buffer[count:])


def hold(location: Location, stat: Stat) -> StoredFile:
    """The file, held open if it is local and can be; otherwise reading it gives the reason."""
    if location.is_local and system.can_hold_files():
        with contextlib.suppress(OSError):
            return HeldFile(location, stat)
    return StoredFile(location, stat)
