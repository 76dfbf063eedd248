"""Saving while training goes on."""

import functools
import inspect
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import ParamSpec

from savedflow.jobs.calls import call_of
from savedflow.jobs.runner import Runner
from savedflow.jobs.writing import SaveRequest, capture, store
from savedflow.serializer.write.commits import SaveReport

_P = ParamSpec("_P")

_saver = ThreadPoolExecutor(1, "savedflow-background")  # one, so that saves land in order

# Thread pools stop taking work before `atexit` runs, and a save needs them to its end. This hook
# is the only one that runs earlier than theirs.
threading._register_atexit(_saver.shutdown)  # type: ignore[attr-defined]


def _save_later(runner: Runner, request: SaveRequest) -> Future[SaveReport]:
    """As ``save``, but returns once the values are captured.

    Saves are written in the order of the calls, and the process waits for them at exit. Errors
    come from the future, and are logged too, in case nobody asks it.
    """
    return _saver.submit(store, runner, capture(runner, request), request.destination, request)


def _never_raising(call: Callable[_P, Future[SaveReport]]) -> Callable[_P, Future[SaveReport]]:
    @functools.wraps(call)
    def start(*args: _P.args, **kwargs: _P.kwargs) -> Future[SaveReport]:
        inspect.signature(call).bind(*args, **kwargs)  # a misspelt keyword raises as anywhere
        try:
            future = call(*args, **kwargs)
        except Exception as error:
            future = Future()
            future.set_exception(error)
        future.add_done_callback(_log_failure)
        return future

    return start


def _log_failure(future: Future[SaveReport]) -> None:
    if not future.cancelled() and (error := future.exception()):
        logging.getLogger("savedflow").error("A background save failed: %s", error)


save_async = _never_raising(call_of(SaveRequest, _save_later, "save_async"))
