"""Which checkpoints need a job: the listing, less the journal, and how long each has been still."""

import time

from savedflow.releases.watching.finding import Checkpoint, Finder
from savedflow.releases.watching.journal import Journal
from savedflow.releases.watching.outcomes import Handled


class Backlog:
    """
    Attributes:
        found: All that the last listing showed, oldest first.
        pending: Those that are new, or were refused with other answers than they have now.
        unchecked: Those that got their answers after they were published or converted, each with
            what became of it then.
    """

    def __init__(self, finder: Finder, journal: Journal, settle: float, rechecks: bool) -> None:
        self._rechecks = rechecks
        self._finder, self._journal, self._settle = finder, journal, settle
        self.found: list[Checkpoint] = []
        self.pending: dict[Checkpoint, None] = {}
        self.unchecked: dict[Checkpoint, Handled] = {}
        self._first_seen: dict[Checkpoint, float] = {}
        self._doubted: set[Checkpoint] = set()
        self._looked = 0.0
        self._former_names: dict[str, str | None] = {}
        self._former_keys: dict[str | None, list[str]] | None = None  # by name, for one listing

    def look(self) -> list[Checkpoint]:
        """List again, after the journal was refreshed. Gives the pending ones that were deleted."""
        entries = self._journal.entries
        done = [c for c in self.found if c.key in entries and not entries[c.key].refused]
        self._finder.forget({*self.found} - {*done[:-1]})  # the one being served may change, too
        self._looked = time.monotonic()
        self.found = self._finder.find()
        present = {checkpoint.name for checkpoint in self.found}
        deleted = [c for c in self.pending if c.name not in present and c.key not in entries]
        self.pending, self.unchecked, self._former_keys = {}, {}, None
        for checkpoint in self.found:
            self._classify(checkpoint)
        now = time.monotonic()
        self._first_seen = {
            c: self._first_seen.get(c, now) for c in (*self.pending, *self.unchecked)
        }
        self._doubted &= self._first_seen.keys()
        return deleted

    def _classify(self, checkpoint: Checkpoint) -> None:
        entry = self._journal.entries.get(checkpoint.key)
        if entry and checkpoint.answers in ("", entry.answers):
            return
        earlier = entry and self._journal.result(entry)
        if not earlier or (earlier.outcome == "refused" and earlier.version is None):
            self.pending[checkpoint] = None
            return
        made_a_model = earlier.version is not None or earlier.outcome == "converted"
        if self._rechecks and made_a_model and not earlier.is_checked:
            self.unchecked[checkpoint] = earlier
        else:
            self._journal.add(checkpoint, earlier)  # so that no later poll reads it again

    def remove(self, checkpoint: Checkpoint) -> None:
        self.unchecked.pop(checkpoint, None)
        self.pending.pop(checkpoint, None)

    def has_settled(self, checkpoint: Checkpoint) -> bool:
        """Two listings that far apart showed it the same. Dates say nothing: copies keep them."""
        return max(0, self._looked - self._first_seen[checkpoint]) >= self._settle

    def may_be_read(self, checkpoint: Checkpoint) -> bool:
        """A sealed one need not settle: its checksums would show that it is not whole."""
        trusted = checkpoint.sealed and checkpoint not in self._doubted
        return trusted or self.has_settled(checkpoint)

    def doubt(self, checkpoint: Checkpoint) -> None:
        """It is sealed but looks damaged, as it would if a copy had brought the seal first."""
        self._doubted.add(checkpoint)

    def settling_for(self) -> list[float]:
        """For each that may not be read yet, the seconds until a listing can show it settled."""
        unread = (c for c in (*self.pending, *self.unchecked) if not self.may_be_read(c))
        return [max(0, self._first_seen[c] + self._settle - time.monotonic()) for c in unread]

    def age(self, checkpoint: Checkpoint, written: float | None) -> float:
        """Of one of its files, by the storage's clock or, as that may be ahead, by our own."""
        watched = time.monotonic() - self._first_seen[checkpoint]
        return max(watched, time.time() - written) if written else watched

    def is_backdated(self, checkpoint: Checkpoint) -> bool:
        """Whether it has overwritten a checkpoint, yet is dated before that one was handled."""
        if self._former_keys is None:
            self._former_keys = {}
            for key, name in self._former().items():
                self._former_keys.setdefault(name, []).append(key)
        keys = self._former_keys.get(checkpoint.name, ())
        times = (self._journal.entries[key].time for key in keys)
        return any(when is None or (checkpoint.written or 0) <= when for when in times)

    def waits_of_the_deleted(self) -> dict[str, float]:
        keys = {checkpoint.key for checkpoint in self.found}
        return {key: since for key, since in self._journal.waits.items() if key not in keys}

    def forget_the_deleted(self) -> None:
        """The entry of one that was overwritten stays until its successor is accepted."""
        entries, pending = self._journal.entries, {c.name for c in self.pending}
        refused = {c.name for c in self.found if c.key in entries and entries[c.key].refused}
        needless = [
            key
            for key, name in self._former().items()
            if name not in pending and (name not in refused or entries[key].refused)
        ]
        self._journal.forget([*needless, *self.waits_of_the_deleted()])

    def _former(self) -> dict[str, str | None]:
        """By key, the names of the journal's checkpoints that are no longer listed."""
        keys, known = {checkpoint.key for checkpoint in self.found}, self._former_names
        self._former_names = {}
        for key, entry in self._journal.entries.items():
            if key in keys:
                continue
            if key not in known:
                result = self._journal.result(entry)
                known[key] = result.checkpoint if result else None
            self._former_names[key] = known[key]
        return self._former_names
