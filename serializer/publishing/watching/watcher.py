"""The watcher: poll, choose, run the job, record."""

import collections
import contextlib
import logging
import threading
import time
from collections.abc import Callable, Sequence

from savedflow.serializer import errors
from savedflow.serializer.formats.sources import open_source
from savedflow.serializer.publishing.outcomes import RefusedError
from savedflow.serializer.publishing.watching.finding import Checkpoint, Finder
from savedflow.serializer.publishing.watching.jobs import Job
from savedflow.serializer.publishing.watching.journal import Journal
from savedflow.serializer.publishing.watching.options import Watching
from savedflow.serializer.publishing.watching.outcomes import Handled, Outcome, WatchReport
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.storage.location import Location

PATIENCE = 60.0  # seconds for which a file that does not open may be one whose writer has paused
_MOST_LOST = 3
_MOST_REFUSED = 3  # how far "latest" goes back for a good checkpoint
_HELD_AHEAD = 4
_REPORTED = 1000
_PASSING = (errors.TransientStorageError, errors.ConflictError, errors.ServerError)
_SETUP_ERRORS = (
    *(errors.StorageError, errors.ConflictError, errors.DestinationExistsError),
    *(errors.InvalidArgumentError, errors.MissingExtraError, errors.ServerError),
)

_logger = logging.getLogger("savedflow")


class FallingBehindError(errors.SavedflowError):
    """The trainer removes its checkpoints faster than they can be read."""


def check_destination(source: Location, destination: Location) -> None:
    if destination.contains(source):
        raise errors.InvalidArgumentError(
            f"The checkpoints {source} lie in their destination, {destination}. "
            "Choose a destination beside or below them."
        )


def watch(
    source: Location,
    destination: Location,
    job: Job,
    options: Watching,
    *,
    once: bool,
    outside: Sequence[Location | None] = (),
    on_result: Callable[[Handled], object] | None = None,
    stop: threading.Event | None = None,
) -> WatchReport:
    """Run ``job`` on each new checkpoint in ``source``: those there now, or until ``stop`` is set.

    ``destination``, and what else the job uses (``outside``), may lie in ``source``.
    """
    check_destination(source, destination)
    ignored = [place for place in (destination, *outside) if place and place != source]
    stop = stop or threading.Event()
    watcher = _Watcher(source, destination, job, options, ignored, on_result, stop)
    if options.retry:
        watcher.journal.forget_refusals()
    while not once and not stop.is_set():
        try:
            watcher.poll(wait=False)
        except _PASSING as error:
            _logger.warning("%s The watcher goes on.", error)
        stop.wait(options.interval)
    if once:
        while watcher.poll(wait=True):
            pass
    return WatchReport(
        str(source),
        str(destination),
        found=len(watcher.found),
        waiting=tuple(checkpoint.name for checkpoint in watcher.pending),
        **{outcome: tuple(results) for outcome, results in watcher.results.items()},
    )


class _Watcher:
    def __init__(
        self,
        source: Location,
        destination: Location,
        job: Job,
        options: Watching,
        outside: Sequence[Location],
        on_result: Callable[[Handled], object] | None,
        stop: threading.Event,
    ) -> None:
        self._source, self._job, self._options = source, job, options
        self._on_result, self._stop = on_result, stop
        self._finder = Finder(source, options, outside)
        self.journal = Journal(destination, source, options.pattern)
        self.found: list[Checkpoint] = []
        self.pending: dict[
            Checkpoint, float
        ] = {}  # new ones in order, and when each was first seen
        self.results: dict[Outcome, collections.deque[Handled]] = collections.defaultdict(
            lambda: collections.deque(maxlen=_REPORTED)
        )
        self._lost_in_a_row = 0

    def poll(self, *, wait: bool) -> bool:
        """Whether a checkpoint was lost, so that its successor is worth looking for at once."""
        gone = self._look()
        if wait and (left := max(map(self._unsettled_for, self.pending), default=0)):
            self._stop.wait(left)
            gone = self._look()
        before = len(self.pending)
        lost = self._take_all() if self._options.policy == "all" else self._take_latest()
        if len(self.pending) < before:
            self.journal.forget(gone)  # only now: an empty listing may be a mount that is away
        return lost and not self._stop.is_set()

    def _look(self) -> set[str]:
        """Update ``found`` and ``pending``. Gives the journal's keys that name nothing any more."""
        done = self.journal.read()  # first, so that it holds nothing newer than the listing
        self._finder.forget(c for c in self.found if done.get(c.key, True))  # new or refused
        self.found = self._finder.find()
        now, earlier = time.monotonic(), self.pending
        seen = {checkpoint.key: when for checkpoint, when in earlier.items()}
        self.pending = {c: seen.get(c.key, now) for c in self.found if c.key not in done}
        present = {checkpoint.name for checkpoint in self.found}
        for checkpoint in earlier:
            if checkpoint.name not in present and checkpoint.key not in done:
                self._lose(checkpoint, "deleted")
        return done.keys() - {checkpoint.key for checkpoint in self.found}

    def _age(self, checkpoint: Checkpoint) -> float:
        """By the storage's clock or, as that may be ahead or absent, by our own."""
        watched = time.monotonic() - self.pending[checkpoint]
        return max(watched, time.time() - checkpoint.written) if checkpoint.written else watched

    def _unsettled_for(self, checkpoint: Checkpoint) -> float:
        return 0 if checkpoint.sealed else max(0, self._options.settle - self._age(checkpoint))

    def _take_all(self) -> bool:
        queue, lost = list(self.pending), False
        opened: dict[Checkpoint, Snapshot | None] = {}
        for place, checkpoint in enumerate(queue):
            if self._unsettled_for(checkpoint) or self._stop.is_set():
                break
            for ahead in queue[place : place + _HELD_AHEAD]:
                if ahead not in opened and not self._unsettled_for(ahead):
                    opened[ahead] = _open(ahead)
            lost = self._take(checkpoint, opened.pop(checkpoint)) == "skipped"
        return lost

    def _take_latest(self) -> bool:
        queue = [c for c in self.pending if not self._unsettled_for(c)]
        taken, refused = None, 0
        while queue and not taken and refused < _MOST_REFUSED:
            checkpoint = queue.pop()
            outcome = self._take(checkpoint, _open(checkpoint))
            if outcome == "skipped" or self._stop.is_set():
                return outcome == "skipped"
            refused += outcome == "refused"
            taken = None if outcome in (None, "refused") else checkpoint
        if taken and queue:
            # A lower step that was written later means a restart. The job is the one to say so.
            last = max(queue, key=lambda c: c.written or 0)
            if (last.written or 0) > (taken.written or 0):
                queue.remove(last)
                self._take(last, _open(last))
        for checkpoint in queue:
            reason = f"{taken.name} is later." if taken else "Later ones were tried instead."
            self._record(checkpoint, "skipped", reason)
        return False

    def _take(self, checkpoint: Checkpoint, opened: Snapshot | None) -> Outcome | None:
        """``None`` if the checkpoint is left for later."""
        if self.journal.has(checkpoint):  # another watcher was quicker
            del self.pending[checkpoint]
            return "unchanged"
        if self._options.order == "step" and checkpoint.step is None:
            reason = f"{checkpoint.location} has no step in its name. Give a pattern with {{step}}."
            return self._record(checkpoint, "refused", reason)
        if not _is_as_listed(checkpoint, opened):
            if change := self._change(checkpoint):
                return self._lose(checkpoint, change)
            if not opened and self._may_be_unfinished(checkpoint):
                return None
        try:
            result = self._job(checkpoint, opened or checkpoint.location)
        except errors.SavedflowError as error:
            if not isinstance(error, RefusedError) and (change := self._change(checkpoint)):
                return self._lose(checkpoint, change)
            if not _is_its_fault(error, opened):
                raise
            return self._record(checkpoint, "refused", str(error))
        self._lost_in_a_row = 0
        return self._record(checkpoint, result.outcome, result.reason, result.version)

    def _may_be_unfinished(self, checkpoint: Checkpoint) -> bool:
        """A trainer that has gone on to another checkpoint has finished with this one."""
        later = (c for c in self.found if (c.written or 0) > (checkpoint.written or 0))
        return self._age(checkpoint) < PATIENCE and not any(map(_open, later))

    def _change(self, checkpoint: Checkpoint) -> str | None:
        self._finder.forget([checkpoint])
        now = next((c for c in self._finder.find() if c.name == checkpoint.name), None)
        return "deleted" if now is None else "rewritten" if now.key != checkpoint.key else None

    def _lose(self, checkpoint: Checkpoint, change: str) -> Outcome:
        reason = f"It was {change} before it could be read."
        self._report(checkpoint, Handled(checkpoint.name, "skipped", checkpoint.step, None, reason))
        self._lost_in_a_row += 1
        if self._lost_in_a_row >= _MOST_LOST:
            raise FallingBehindError(
                f"{_MOST_LOST} checkpoints in a row were deleted or rewritten in {self._source} "
                f"before they could be read; the last was {checkpoint.name}. Have the trainer "
                "keep more of them (max_to_keep), or save less often."
            )
        return "skipped"

    def _record(
        self, checkpoint: Checkpoint, outcome: Outcome, reason: str, version: int | None = None
    ) -> Outcome:
        result = Handled(checkpoint.name, outcome, checkpoint.step, version, reason)
        self.journal.add(checkpoint, result)
        if outcome == "refused":
            self._lost_in_a_row = 0
        self._report(checkpoint, result)
        return outcome

    def _report(self, checkpoint: Checkpoint, result: Handled) -> None:
        self.pending.pop(checkpoint, None)
        self.results[result.outcome].append(result)
        if self._on_result:
            self._on_result(result)


def _open(checkpoint: Checkpoint) -> Snapshot | None:
    """Opening holds local files, and shows that they are all there at their full length."""
    with contextlib.suppress(errors.SavedflowError):  # if the cause lasts, the job reports it
        return open_source(checkpoint.location)
    return None


def _is_as_listed(checkpoint: Checkpoint, opened: Snapshot | None) -> bool:
    """A file that is newer than its listing has not been seen to settle."""
    if not opened:
        return False
    ours = (file.stat.modified or 0 for file in opened.sources)
    return max(ours, default=0) <= (checkpoint.written or 0)


def _is_its_fault(error: Exception, opened: Snapshot | None) -> bool:
    """A damaged template or a full disk must not be recorded against a good checkpoint."""
    if isinstance(error, RefusedError | errors.MismatchError):
        return True
    if isinstance(error, _SETUP_ERRORS):
        return False
    if opened is None:
        return True
    lacks_template = isinstance(error, errors.NotAModelError)
    named = [opened.origin, *(file.name for file in opened.sources)]
    return any(name in str(error) for name in named) and not lacks_template
