"""What a watcher has done, as small files at its destination."""

import collections
import contextlib
import json
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass

from savedflow.releases.watching.finding import Checkpoint
from savedflow.releases.watching.outcomes import Handled
from savedflow.serializer.errors import NotFoundError
from savedflow.serializer.snapshot import Layout
from savedflow.serializer.storage.files import hash_bytes
from savedflow.serializer.storage.location import Location

JOURNAL_FOLDER = "_watched"
_ENTRY = re.compile(r"(?P<key>\w+)\.(?:(?P<answers>\w+)\.)?(?P<end>done|refused)\.json")
_WAIT = re.compile(r"waiting-(?P<key>\w+)-(?P<milliseconds>[0-9]+)")
_LAYOUT = "layout-"


@dataclass(frozen=True)
class JournalEntry:
    """That a checkpoint was handled, at ``time``, with that revision of its ``answers``."""

    file: str
    key: str
    answers: str
    refused: bool
    time: float | None


class Journal:
    """The file names say all that an idle poll needs.

    Nothing here guards the versions: if an entry is lost, the base's own log finds its
    checkpoint unchanged.

    Attributes:
        entries: By key, the latest.
        waits: By key, since when a checkpoint has been waiting for its answers.
        layouts: What the checkpoints were last converted to, if that is known.
    """

    def __init__(self, destination: Location, source: Location, pattern: str | None) -> None:
        watched = hash_bytes(ascii((str(source), pattern)).encode())[:8].hex()
        self._folder = destination / JOURNAL_FOLDER / watched
        self._files: dict[str, list[str]] = {}
        self.entries: dict[str, JournalEntry] = {}
        self.waits: dict[str, float] = {}
        self.layouts: set[str] = set()

    def refresh(self) -> None:
        listing = self._folder.list()
        self._files, self.entries, self.waits = collections.defaultdict(list), {}, {}
        self.layouts = {name.removeprefix(_LAYOUT) for name in listing if name.startswith(_LAYOUT)}
        for name, stat in sorted(listing.items(), key=lambda item: item[1].modified or 0):
            if found := _ENTRY.fullmatch(name):
                key, refused = found["key"], found["end"] == "refused"
                self.entries[key] = JournalEntry(
                    name, key, found["answers"] or "", refused, stat.modified
                )
            elif found := _WAIT.fullmatch(name):
                key, since = found["key"], int(found["milliseconds"]) / 1000
                if since <= time.time():  # or it is by a clock that is ahead of ours
                    self.waits[key] = min(since, self.waits.get(key, since))
            else:
                continue
            self._files[key].append(name)

    def result(self, entry: JournalEntry) -> Handled | None:
        """``None`` if a rival has removed it, or it is damaged."""
        with contextlib.suppress(NotFoundError, ValueError, TypeError):
            stored = json.loads((self._folder / entry.file).read())
            return Handled(**{**stored, "warnings": tuple(dict(stored).get("warnings", ()))})
        return None

    def has(self, checkpoint: Checkpoint, *, refused: bool) -> bool:
        """Whether there is such an entry now, perhaps by a rival."""
        return (self._folder / _entry_name(checkpoint, refused)).stat() is not None

    def add(self, checkpoint: Checkpoint, result: Handled) -> None:
        """It takes the place of all else that is noted of the checkpoint."""
        key, refused = checkpoint.key, result.outcome == "refused"
        name = _entry_name(checkpoint, refused)
        (self._folder / name).create(result.to_json().encode())
        self._files[key] = [other for other in self._files[key] if other != name]
        self.forget([key])
        self._files[key] = [name]
        self.entries[key] = JournalEntry(name, key, checkpoint.answers, refused, time.time())

    def begin_wait(self, checkpoint: Checkpoint) -> None:
        now = self.waits[checkpoint.key] = time.time()
        name = f"waiting-{checkpoint.key}-{int(now * 1000)}"
        (self._folder / name).create(b"")
        self._files[checkpoint.key].append(name)

    def set_layout(self, layout: Layout) -> None:
        (self._folder / f"{_LAYOUT}{layout}").create(b"")
        for other in self.layouts - {layout}:
            (self._folder / f"{_LAYOUT}{other}").remove()
        self.layouts = {layout}

    def forget(self, keys: Iterable[str]) -> None:
        for key in list(keys):
            for name in self._files.pop(key, ()):
                (self._folder / name).remove()
            self.entries.pop(key, None)
            self.waits.pop(key, None)


def _entry_name(checkpoint: Checkpoint, refused: bool) -> str:
    parts = (checkpoint.key, checkpoint.answers, "refused" if refused else "done", "json")
    return ".".join(filter(None, parts))
