"""The watcher: poll, choose, run the job, record."""

import collections
import contextlib
import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

from savedflow.releases.outcomes import RefusedError
from savedflow.releases.watching.awaiting import AnswersWait
from savedflow.releases.watching.backlog import Backlog
from savedflow.releases.watching.finding import Checkpoint, Finder
from savedflow.releases.watching.jobs import Job
from savedflow.releases.watching.journal import Journal
from savedflow.releases.watching.options import Watching
from savedflow.releases.watching.outcomes import Handled, Outcome, WatchReport
from savedflow.releases.watching.selection import Selection
from savedflow.serializer import errors
from savedflow.serializer.formats import names
from savedflow.serializer.formats.answers import answers_place
from savedflow.serializer.garbage import collect_if_worthwhile
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.sources import open_source
from savedflow.serializer.sources.answers import with_answers
from savedflow.serializer.storage.location import Location

PATIENCE = 60.0  # seconds for which a file that does not open may be one whose writer has paused
_MOST_LOST = 3
_HELD_AHEAD = 4
_RELISTINGS = 16  # for a folder in which every checkpoint fails, however many they are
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
    selection: Selection | None = None,
    on_result: Callable[[Handled], object] | None = None,
    warn: Callable[[str], object] = _logger.warning,
    stop: threading.Event | None = None,
) -> WatchReport:
    """Run ``job`` on each new checkpoint in ``source``: those there now, or until ``stop`` is set.

    ``destination``, and what else the job uses (``outside``), may lie in ``source``. ``warn`` is
    told what holds the watch up.
    """
    ignored = [place for place in (destination, *outside) if place and place != source]
    stop = stop or threading.Event()
    watcher = _Watcher(
        source, destination, job, options, ignored, selection or Selection(), on_result, warn, stop
    )
    if options.retry:
        watcher.forget_refusals()
    while not once and not stop.is_set():
        pause = options.interval
        try:
            watcher.poll(wait=False)
            pause = min([pause, *watcher.backlog.settling_for()])
        except _PASSING as error:
            warn(f"{error} The watcher goes on.")
        stop.wait(pause)
    if once:
        while watcher.poll(wait=True):
            pass
    return WatchReport(
        str(source),
        str(destination),
        found=len(watcher.backlog.found),
        waiting=tuple(c.name for c in (*watcher.backlog.unchecked, *watcher.backlog.pending)),
        warnings=tuple(watcher.warnings.values()),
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
        selection: Selection,
        on_result: Callable[[Handled], object] | None,
        warn: Callable[[str], object],
        stop: threading.Event,
    ) -> None:
        self._source, self._job, self._options = source, job, options
        self._on_result, self._on_warning, self._stop = on_result, warn, stop
        self._finder, self._selection = Finder(source, options, outside, selection), selection
        self._journal = Journal(destination, source, options.pattern)
        self.backlog = Backlog(self._finder, self._journal, options.settle, job.checks_answers)
        self._wait = AnswersWait(self._journal, self.backlog, options.answers_timeout)
        self.results: dict[Outcome, collections.deque[Handled]] = collections.defaultdict(
            lambda: collections.deque(maxlen=_REPORTED)
        )
        self.warnings: dict[Checkpoint | None, str] = {}  # by what they are about, while they hold
        self._lost_in_a_row = self._unlisted = 0
        self._last_whole: float | None = None
        self._has_recorded = self._look_again = False

    def forget_refusals(self) -> None:
        self._journal.refresh()
        self._journal.forget(key for key, entry in self._journal.entries.items() if entry.refused)

    def poll(self, *, wait: bool) -> bool:
        """Whether another poll should follow at once, as for the successor of one that was lost."""
        self._has_recorded = self._look_again = False
        self._look()
        if wait and (left := self.backlog.settling_for()):
            self._stop.wait(max(left))
            self._look()
        for checkpoint in list(self.backlog.unchecked):
            if self.backlog.may_be_read(checkpoint) and not self._stop.is_set():
                self._take(checkpoint, _open(checkpoint))
        lost = self._take_all() if self._options.policy == "all" else self._take_latest()
        if self._has_recorded:  # only then: an empty listing may be a mount that is away
            self.backlog.forget_the_deleted()
        return (lost or self._look_again) and not self._stop.is_set()

    def _look(self) -> None:
        self._journal.refresh()  # first, so that it holds nothing newer than the listing
        self._job.prepare(self._journal)
        deleted, self._last_whole = self.backlog.look(), None
        idle = "" if self.backlog.found else self._why_nothing_is_found()
        holding = {*self.backlog.pending, *([None] if idle else [])}
        self.warnings = {about: text for about, text in self.warnings.items() if about in holding}
        if idle and self.warnings.get(None) != idle:
            self._warn(None, idle)
        for checkpoint in deleted:
            self._lose(checkpoint, "deleted")
            self._look_again = True

    def _why_nothing_is_found(self) -> str:
        if self._finder.is_missing():
            return f"{self._source} does not exist yet. If it should, check the path."
        return self._selection.left_out

    def _take_all(self) -> bool:
        queue, lost = list(self.backlog.pending), False
        opened: dict[Checkpoint, Snapshot | None] = {}
        for place, checkpoint in enumerate(queue):
            if not self.backlog.may_be_read(checkpoint) or self._stop.is_set():
                break
            for ahead in queue[place : place + _HELD_AHEAD]:
                if ahead not in opened and self.backlog.may_be_read(ahead):
                    opened[ahead] = _open(ahead)
            outcome = self._take(checkpoint, opened.pop(checkpoint))
            lost = outcome == "skipped"
            if outcome is None and (checkpoint.answers or checkpoint.key in self._journal.waits):
                # Those behind it keep their order, but their time runs too.
                for behind in filter(self.backlog.may_be_read, queue[place + 1 :]):
                    if behind.key not in self._journal.waits and self._lacks_answers(behind):
                        self._wait.begin(behind)
                break
        return lost

    def _take_latest(self) -> bool:
        queue = [c for c in self.backlog.pending if self.backlog.may_be_read(c)]
        taken = None
        while queue and not taken:
            checkpoint = queue.pop()
            outcome = self._take(checkpoint, _open(checkpoint))
            if outcome == "skipped" or self._stop.is_set():
                return outcome == "skipped"
            taken = None if outcome in (None, "refused") else checkpoint
        if not (taken and queue):
            return False
        # A lower step that was written later means a restart. The job is the one to say so.
        last = max(queue, key=lambda c: c.written or 0)
        if (last.written or 0) > (taken.written or 0):
            queue.remove(last)
            self._take(last, _open(last))
        for checkpoint in queue:
            self._pass_over(checkpoint, "skipped", f"{taken.name} is later.")
        return False

    def _take(self, checkpoint: Checkpoint, opened: Snapshot | None) -> Outcome | None:
        """``None`` if the checkpoint is left for later."""
        for refused in (False, True):
            if self._journal.has(checkpoint, refused=refused):  # another watcher was quicker
                self.backlog.remove(checkpoint)
                return "refused" if refused else "unchanged"
        if self._options.order == "step" and checkpoint.step is None:
            reason = f"{checkpoint.location} has no step in its name. Give a pattern with {{step}}."
            return self._pass_over(checkpoint, "refused", reason)
        if not _is_as_listed(checkpoint, opened):
            if change := self._change(checkpoint, suspected=opened is not None):
                return self._lose(checkpoint, change)
            if not opened and (self._may_be_unfinished(checkpoint) or self._doubt(checkpoint)):
                return None
        if self._job.checks_answers and self._wait.is_half_written(checkpoint, PATIENCE):
            return None
        unanswered = self._lacks_answers(checkpoint) and _finds_no_answers(opened)
        if unanswered:
            self._wait.begin(checkpoint)
            if not self._wait.is_over(checkpoint):
                if checkpoint not in self.warnings:
                    self._warn(checkpoint, self._wait.notice(checkpoint))
                return None
        return self._run(checkpoint, opened, unanswered)

    def _run(
        self, checkpoint: Checkpoint, opened: Snapshot | None, unanswered: bool
    ) -> Outcome | None:
        source, earlier = opened or checkpoint.location, self.backlog.unchecked.get(checkpoint)
        try:
            if opened and checkpoint.answers_file != answers_place(checkpoint.location):
                source = with_answers(opened, checkpoint.location.parent)
            if earlier:
                result = self._job.recheck(checkpoint, source, earlier)
            else:
                placed = replace(checkpoint, backdated=self.backlog.is_backdated(checkpoint))
                # They may have gone since the listing, or it may not have opened until now.
                listed = self._job.checks_answers and bool(checkpoint.answers)
                expected = listed or self._lacks_answers(checkpoint)
                result = self._job.run(placed, source, expected=expected)
        except errors.SavedflowError as error:
            if not isinstance(error, RefusedError) and (change := self._change(checkpoint)):
                return self._lose(checkpoint, change)
            if not _is_its_fault(error, checkpoint, opened):
                raise
            if isinstance(error, errors.CorruptModelError) and self._doubt(checkpoint):
                return None
            reason = f"{error}\n{self._wait.refusal(checkpoint)}" if unanswered else str(error)
            warnings = error.report.warnings if isinstance(error, RefusedError) else ()
            version = earlier.version if earlier else None
            result = Handled(
                checkpoint.name, "refused", checkpoint.step, version, reason, None, tuple(warnings)
            )
        finally:
            collect_if_worthwhile()  # the models that the gates loaded
        self._lost_in_a_row = 0
        return self._record(checkpoint, result)

    def _lacks_answers(self, checkpoint: Checkpoint) -> bool:
        if checkpoint.answers or not self._job.checks_answers:
            return False
        return self._finder.saw_answers or self._job.expects_answers()

    def _doubt(self, checkpoint: Checkpoint) -> bool:
        """Nothing is called damaged before it has settled."""
        if is_early := not self.backlog.has_settled(checkpoint):
            self.backlog.doubt(checkpoint)
            self._look_again = True
        return is_early

    def _may_be_unfinished(self, checkpoint: Checkpoint) -> bool:
        """A trainer that has gone on to another checkpoint has finished with this one."""
        if self.backlog.age(checkpoint, checkpoint.written) >= PATIENCE:
            return False
        if self._last_whole is None:
            newest = sorted(self.backlog.found, key=lambda c: c.written or 0, reverse=True)
            self._last_whole = next((c.written or 0 for c in newest if _open(c)), 0)
        return self._last_whole <= (checkpoint.written or 0)

    def _change(self, checkpoint: Checkpoint, *, suspected: bool = False) -> str | None:
        """Only a listing shows a file that it has gained, but a long one is not made every time.

        One that is refused for the lack of such a file is new to the next poll.
        """
        self._unlisted += 1
        is_due = self._unlisted * _RELISTINGS >= len(self.backlog.found)
        if not (suspected or is_due) and self._finder.has_its_files(checkpoint):
            return None
        self._unlisted = 0
        self._finder.forget([checkpoint])
        now = next((c for c in self._finder.find() if c.name == checkpoint.name), None)
        return "deleted" if now is None else "rewritten" if now.key != checkpoint.key else None

    def _lose(self, checkpoint: Checkpoint, change: str) -> Outcome:
        waited = checkpoint.key in self._journal.waits and not checkpoint.answers
        reason = f"It was {change} before {'its answers came' if waited else 'it could be read'}."
        self._report(checkpoint, Handled(checkpoint.name, "skipped", checkpoint.step, None, reason))
        self._lost_in_a_row += not waited
        if self._lost_in_a_row >= _MOST_LOST:
            raise FallingBehindError(
                f"{_MOST_LOST} checkpoints in a row were deleted or rewritten in {self._source} "
                f"before they could be read; the last was {checkpoint.name}. Have the trainer "
                "keep more of them (max_to_keep), or save less often."
            )
        return "skipped"

    def _pass_over(self, checkpoint: Checkpoint, outcome: Outcome, reason: str) -> Outcome:
        result = Handled(checkpoint.name, outcome, checkpoint.step, reason=reason)
        return self._record(checkpoint, result)

    def _record(self, checkpoint: Checkpoint, result: Handled) -> Outcome:
        self._journal.add(checkpoint, result)
        self._has_recorded = True
        self._report(checkpoint, result)
        return result.outcome

    def _warn(self, about: Checkpoint | None, warning: str) -> None:
        self.warnings[about] = warning
        self._on_warning(warning)

    def _report(self, checkpoint: Checkpoint, result: Handled) -> None:
        self.backlog.remove(checkpoint)
        self.warnings.pop(checkpoint, None)
        self.results[result.outcome].append(result)
        if self._on_result:
            self._on_result(result)


def _open(checkpoint: Checkpoint) -> Snapshot | None:
    """Opening holds local files, and shows that they are all there at their full length."""
    with contextlib.suppress(errors.SavedflowError):  # if the cause lasts, the job reports it
        return open_source(checkpoint.location)
    return None


def _finds_no_answers(opened: Snapshot | None) -> bool:
    """The job also finds those that a listing does not show: inside a model, or through a link."""
    return opened is not None and names.ANSWERS not in with_answers(opened).files


def _is_as_listed(checkpoint: Checkpoint, opened: Snapshot | None) -> bool:
    """A file that differs from its listing has not been seen to settle."""
    listed = {(stat.size, stat.revision) for stat in checkpoint.files.values()}
    return opened is not None and all(
        (f.stat.size, f.stat.revision) in listed for f in opened.sources
    )


def _is_its_fault(error: Exception, checkpoint: Checkpoint, opened: Snapshot | None) -> bool:
    """A damaged template or a full disk must not be recorded against a good checkpoint."""
    if isinstance(error, RefusedError | errors.MismatchError):
        return True
    if isinstance(error, _SETUP_ERRORS):
        return False
    if opened is None:
        return True
    lacks_template = isinstance(error, errors.NotAModelError)
    named = [opened.origin, str(checkpoint.answers_file), *(file.name for file in opened.sources)]
    return any(name in str(error) for name in named) and not lacks_template
