"""Running tasks side by side."""

from collections.abc import Sequence
from typing import Any

from prefect import Task
from prefect.futures import PrefectFuture, as_completed, wait
from prefect.utilities.annotations import quote

from savedflow.serializer.steps.progress import Progress


def fan_out(calls: Sequence[tuple[Task[Any, Any], Any]], progress: Progress) -> list[Any]:
    """Each task's result for its argument. After a failure the others stop before it is raised."""
    futures: list[PrefectFuture[Any]] = []
    try:
        # Quoting spares Prefect a walk through every tensor in search of futures.
        futures.extend(task.submit(quote(argument)) for task, argument in calls)
        for future in as_completed(futures):
            future.result()
    except BaseException:
        progress.stop()
        wait(futures)
        raise
    return [future.result() for future in futures]
