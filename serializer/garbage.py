"""When Python's cycle collector runs. Memory that is in no cycle is freed as usual."""

import contextlib
import gc
import threading
from collections.abc import Iterator

_lock = threading.RLock()  # a finalizer or a signal's handler may come here again
_pauses = 0
_was_enabled = False
_WORTH_COLLECTING = 4 << 20
_in_cycles = 0


def note_cycles(nbytes: int) -> None:
    """The collector counts objects, so it cannot know that a few of them hold this much."""
    global _in_cycles
    _in_cycles += nbytes


def collect_if_worthwhile() -> None:
    """For a loop to call between jobs."""
    global _in_cycles
    if _in_cycles >= _WORTH_COLLECTING:
        _in_cycles = 0
        gc.collect()


@contextlib.contextmanager
def collecting_afterwards() -> Iterator[None]:
    """The collector stays off until the last of any overlapping pauses ends.

    Work that makes many objects and drops few would otherwise spend up to a third of its time
    on walking them again and again.
    """
    global _pauses, _was_enabled
    with _lock:
        _pauses += 1
        if _pauses == 1:
            _was_enabled = gc.isenabled()
        gc.disable()
    try:
        yield
    finally:
        with _lock:
            _pauses -= 1
            if not _pauses and _was_enabled:
                gc.enable()
