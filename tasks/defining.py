"""What makes a step a task: its names, its retries, and that nothing of it is stored."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import State, Task
from prefect.cache_policies import NO_CACHE
from prefect.context import TaskRunContext

from savedflow.serializer.errors import TransientStorageError
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.storage import retries
from savedflow.serializer.storage.location import Location
from savedflow.tasks.history import remember

_P = ParamSpec("_P")
_T = TypeVar("_T")

TASKS: dict[Callable[..., Any], Task[..., Any]] = {}  # by step


def step_task(
    step: Callable[_P, _T], name: str, subject: Callable[[dict[str, Any]], object]
) -> Task[_P, _T]:
    """``subject`` says, from the step's arguments, what one run works on."""

    @functools.wraps(step)
    def attempt(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        context = TaskRunContext.get()
        if context:
            remember(context.task_run.id)
        with retries.operation_retries(context is None or context.task_run.run_count > 1):
            return step(*args, **kwargs)

    def run_name(parameters: dict[str, Any]) -> str:
        return f"{name}: {subject(parameters)}"

    TASKS[step] = task = Task(
        attempt,
        name=name,
        description=(step.__doc__ or name).partition("\n")[0],
        task_run_name=run_name,  # type: ignore[arg-type]
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(retries.STEP_DELAYS),
        retry_delay_seconds=list(retries.STEP_DELAYS),
        retry_jitter_factor=retries.JITTER,
        retry_condition_fn=_is_transient,
    )
    return task


def short_name(location: Any) -> str:
    """The end of a location, without credentials. Anything else is named by its type."""
    if isinstance(location, str) and "/" not in location:
        return location
    if isinstance(location, Snapshot):
        return "/".join(location.origin.split("/")[-2:])
    try:
        return "/".join(str(Location.of(location)).split("/")[-2:])
    except ValueError:
        return type(location).__name__


def _is_transient(task: Any, task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, TransientStorageError)
