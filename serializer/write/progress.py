"""Bytes done so far, and the signal that tells running steps to stop."""

import threading
from typing import Any

from savedflow.serializer.errors import ConflictError
from savedflow.serializer.options import ProgressCallback


class Progress:
    """Calls ``callback(done, total)``. A copy on another machine reports to nobody."""

    def __init__(self, callback: ProgressCallback | None = None) -> None:
        self._callback = callback
        self._done: dict[int, int] = {}
        self._lock = threading.Lock()
        self._stopped = False
        self._sum = self.total = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Progress, ()

    def update(self, batch: int, done: int) -> None:
        """A batch that is tried again counts its bytes once."""
        if self._stopped:
            raise StoppedError(
                "This step was stopped, because the run has failed or was cancelled."
            )
        with self._lock:
            more = max(0, done - self._done.get(batch, 0))
            self._done[batch] = self._done.get(batch, 0) + more
            self._sum += more
            if self._callback:
                self._callback(self._sum, self.total)

    def stop(self) -> None:
        self._stopped = True


class StoppedError(ConflictError):
    """Raised in the steps that were still running, and never the cause of a failure."""
