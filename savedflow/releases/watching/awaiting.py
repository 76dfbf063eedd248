"""Whether a checkpoint must wait for its answers, and for how long."""

import contextlib
import time

from savedflow.releases.watching.backlog import Backlog
from savedflow.releases.watching.finding import Checkpoint
from savedflow.releases.watching.journal import Journal
from savedflow.serializer.errors import NotFoundError
from savedflow.serializer.sources.answers import misnamed

_ZIP_START, _ZIP_END, _ZIP_END_BYTES = b"PK\3\4", b"PK\5\6", 22


class AnswersWait:
    """The journal has the start of each wait, so that one can span sweeps and restarts."""

    def __init__(self, journal: Journal, backlog: Backlog, timeout: float) -> None:
        self._journal, self._backlog, self._timeout = journal, backlog, timeout

    def begin(self, checkpoint: Checkpoint) -> None:
        if checkpoint.key not in self._journal.waits:
            self._journal.begin_wait(checkpoint)

    def is_over(self, checkpoint: Checkpoint) -> bool:
        """One that is deleted or overwritten as it waits passes its time on to those that remain.

        Otherwise a trainer that saves often, and has stopped recording, would never be reported.
        """
        starts = [
            self._journal.waits[checkpoint.key],
            *self._backlog.waits_of_the_deleted().values(),
        ]
        return time.time() - min(starts) >= self._timeout

    def notice(self, checkpoint: Checkpoint) -> str:
        return (
            f"{checkpoint.name} waits for {checkpoint.answers_file}. It is refused if "
            f"that has not come within {self._timeout:g} seconds. {misnamed(checkpoint.location)}"
        ).rstrip()

    def refusal(self, checkpoint: Checkpoint) -> str:
        return (
            f"{checkpoint.answers_file} did not come within {self._timeout:g} seconds. "
            "The checkpoint is tried again when it does. If the trainer needs longer, raise "
            f"`answers_timeout` (--answers-timeout). {misnamed(checkpoint.location)}"
        ).rstrip()

    def is_half_written(self, checkpoint: Checkpoint, patience: float) -> bool:
        """Whether its answers are a recent zip file without an end, as ``np.savez`` has begun."""
        place = checkpoint.answers_file
        stat = place.stat() if checkpoint.answers else None
        if not stat or self._backlog.age(checkpoint, stat.modified) >= min(patience, self._timeout):
            return False
        if stat.size < _ZIP_END_BYTES:
            return True
        start, end = bytearray(len(_ZIP_START)), bytearray(len(_ZIP_END))
        with contextlib.suppress(NotFoundError):
            place.read_into(0, memoryview(start))
            place.read_into(stat.size - _ZIP_END_BYTES, memoryview(end))
        return start == _ZIP_START and end != _ZIP_END
