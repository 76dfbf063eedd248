"""A flow that keeps weights and credentials out of Prefect's database."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Flow
from prefect.context import FlowRunContext
from prefect.task_runners import ThreadPoolTaskRunner

from savedflow.flows.presenting.endings import presented, reporting_failure
from savedflow.flows.runner import Tasks
from savedflow.flows.server import prefect_server
from savedflow.jobs.calls import present_as
from savedflow.jobs.runner import Runner
from savedflow.serializer.options import ProgressCallback
from savedflow.serializer.snapshot import Snapshot
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.spelling import shown
from savedflow.serializer.write import WORKERS
from savedflow.steps.request import Request
from savedflow.tasks.defining import short_name

_P = ParamSpec("_P")
_R = TypeVar("_R", bound=Request)
_T = TypeVar("_T")

_DASK = inspect.Parameter(
    "dask", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=str | None
)


class DiscreetFlow(Flow[_P, _T]):
    """Prefect stores and shows parameters in clear, so it is given only what is safe to show."""

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return {name: _shown(name, value) for name, value in parameters.items()}

    def with_options(self, **options: Any) -> "DiscreetFlow[_P, _T]":
        flow = super().with_options(**options)
        flow.__class__ = type(self)  # Prefect builds a plain Flow, whatever it is called on
        return flow  # type: ignore[return-value]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with prefect_server():
            return super().__call__(*args, **kwargs)


def discreet_flow(*subjects: str) -> Callable[[Callable[_P, _T]], Flow[_P, _T]]:
    """Makes a flow whose runs are named after the locations in the parameters ``subjects``."""

    def define(function: Callable[_P, _T]) -> Flow[_P, _T]:
        verb = function.__name__.partition("_")[0]

        def run_name() -> str:
            context = FlowRunContext.get()
            parameters = (context and context.parameters) or {}
            return f"{verb} {' to '.join(short_name(parameters.get(name)) for name in subjects)}"

        return DiscreetFlow(
            _presenting(function),
            description=(function.__doc__ or verb).partition("\n")[0],
            flow_run_name=run_name,
            task_runner=ThreadPoolTaskRunner(max_workers=WORKERS),
            validate_parameters=False,
            persist_result=False,
        )

    return define


def flow_of(
    kind: Callable[..., _R],
    job: Callable[[Runner, _R], _T],
    module: str,
    *subjects: str,
    on_dask: bool = False,
) -> Flow[..., _T]:
    """The job's flow, under the job's name in ``module``. It takes what the request takes."""

    def function(*args: Any, **kwargs: Any) -> _T:
        runner = Tasks(kwargs.pop("dask", None) if on_dask else None)
        return job(runner, kind(*args, **kwargs))

    present_as(function, kind, job, f"{module}.{job.__name__}", *([_DASK] if on_dask else []))
    return discreet_flow(*subjects)(function)


def _presenting(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """In a run of its own it reports to the UI. Called as ``.fn``, it leaves that to its caller."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        context = FlowRunContext.get()
        if not (context and context.flow and context.flow.fn is run):
            return function(*args, **kwargs)
        given = signature.bind(*args, **kwargs).arguments
        base, destination = (
            Location.of(given[name], given.get("storage_options")) if name in given else None
            for name in ("base", "destination")
        )

        def work(progress: ProgressCallback) -> _T:
            if "progress" in signature.parameters:
                kwargs["progress"] = progress
            return function(*args, **kwargs)

        show = functools.partial(presented, work, base, given.get("progress"), destination)
        return reporting_failure(show, base or destination or given.get("name", function.__name__))

    return run


def _shown(name: str, value: object) -> object:
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, str | os.PathLike | Location) and name != "storage_options":
        return shown(str(value))
    return value.origin if isinstance(value, Snapshot) else f"<{type(value).__name__}>"
