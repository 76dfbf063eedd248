"""Errors that point at the user's line."""

import inspect
import linecache
import traceback

from savedflow.serializer.errors import TracingError

_LIBRARIES = ("savedflow", "numpy", "scipy", "contextlib")


def refusal(message: str, kind: type[TracingError] = TracingError) -> TracingError:
    """An error that quotes the innermost line on the stack that is the user's own."""
    for frame, line in traceback.walk_stack(inspect.currentframe()):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES:
            file = frame.f_code.co_filename
            source = linecache.getline(file, line).strip()
            return kind(f"{message}\n  at {file}:{line}: {source}")
    return kind(message)
