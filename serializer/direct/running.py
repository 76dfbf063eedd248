"""Running steps on threads, with the retries that their tasks have."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any, ParamSpec, TypeVar

from savedflow.serializer.steps import WORKERS
from savedflow.serializer.steps.progress import Progress
from savedflow.serializer.storage.retries import retry_step

_P = ParamSpec("_P")
_T = TypeVar("_T")


def run(step: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
    return retry_step(functools.partial(step, *args, **kwargs))


def fan_out(calls: Sequence[tuple[Callable[[Any], Any], Any]], progress: Progress) -> list[Any]:
    """Each step's result for its argument. After a failure the others stop before it is raised."""
    with ThreadPoolExecutor(WORKERS, "savedflow") as pool:
        try:
            futures = [pool.submit(run, step, argument) for step, argument in calls]
            for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                future.result()
        except BaseException:
            progress.stop()
            pool.shutdown(cancel_futures=True)
            raise
    return [future.result() for future in futures]
