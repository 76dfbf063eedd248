"""Keeping Python's cycle collector out of work that makes many objects and drops few."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collecting_afterwards() -> Iterator[None]:
    """Otherwise each collection walks the growing graph again, for up to a third of the time.

    Memory that is in no cycle is freed as usual. If threads overlap, the first to have paused
    the collector resumes it.
    """
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
