"""A flow that keeps weights and credentials out of Prefect's database."""

import os
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Flow
from prefect.context import FlowRunContext
from prefect.task_runners import ThreadPoolTaskRunner

from savedflow.flows.server import prefect_server
from savedflow.serializer.steps import WORKERS
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.secrets import redact
from savedflow.tasks.defining import short_name

_P = ParamSpec("_P")
_T = TypeVar("_T")


class DiscreetFlow(Flow[_P, _T]):
    """Prefect stores and shows parameters in clear, so it is given only what is safe to show."""

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return {name: _shown(value) for name, value in parameters.items()}

    def with_options(self, **options: Any) -> "DiscreetFlow[_P, _T]":
        flow = super().with_options(**options)
        flow.__class__ = type(self)  # Prefect builds a plain Flow, whatever it is called on
        return flow  # type: ignore[return-value]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with prefect_server():
            return super().__call__(*args, **kwargs)


def discreet_flow(subject: str) -> Callable[[Callable[_P, _T]], Flow[_P, _T]]:
    """Makes a flow whose runs are named after the location in the parameter ``subject``."""

    def define(function: Callable[_P, _T]) -> Flow[_P, _T]:
        verb = function.__name__.partition("_")[0]

        def run_name() -> str:
            context = FlowRunContext.get()
            parameters = (context and context.parameters) or {}
            return f"{verb} {short_name(parameters.get(subject))}"

        return DiscreetFlow(
            function,
            description=(function.__doc__ or verb).partition("\n")[0],
            flow_run_name=run_name,
            task_runner=ThreadPoolTaskRunner(max_workers=WORKERS),
            validate_parameters=False,
            persist_result=False,
        )

    return define


def _shown(value: object) -> object:
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, str | os.PathLike | Location):
        return redact(str(value))
    return f"<{type(value).__name__}>"
