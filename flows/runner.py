"""The runner that makes each step of a job a Prefect task, and each job a flow run."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, ParamSpec, TypeVar, cast

from prefect.context import FlowRunContext
from prefect.futures import PrefectFuture, as_completed, wait
from prefect.logging import get_run_logger
from prefect.utilities.annotations import quote

from savedflow.jobs.runner import Runner, StepCall
from savedflow.serializer.arguments import check_fields
from savedflow.serializer.extras import require
from savedflow.serializer.write import writing
from savedflow.serializer.write.plans import WritePlan
from savedflow.serializer.write.portability import is_portable
from savedflow.serializer.write.progress import Progress
from savedflow.steps.request import Request
from savedflow.tasks.defining import TASKS

_P = ParamSpec("_P")
_R = TypeVar("_R", bound=Request)
_T = TypeVar("_T")


@dataclass(frozen=True)
class Tasks(Runner):
    """``dask`` is the address of a Dask scheduler, whose workers then copy the variables.

    Arguments are quoted, which spares Prefect a walk through every tensor in search of futures.
    """

    dask: str | None = None

    def __post_init__(self) -> None:
        check_fields(self)

    def run(self, step: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        named = {name: quote(value) for name, value in kwargs.items()}
        return cast(_T, TASKS[step](*map(quote, args), **named))

    def gather(self, calls: Sequence[StepCall], progress: Progress) -> list[Any]:
        futures: list[PrefectFuture[Any]] = []
        try:
            futures.extend(TASKS[step].submit(quote(argument)) for step, argument in calls)
            for future in as_completed(futures):
                future.result()
        except BaseException:
            progress.stop()
            wait(futures)
            raise
        return [future.result() for future in futures]

    def write(self, plan: WritePlan) -> list[writing.Receipt]:
        if not self.dask:
            return super().write(plan)
        require("prefect_dask", "dask", "Running on a Dask cluster")
        from savedflow.flows.cluster import write_on_cluster

        sent = {batch.number: batch for batch in plan.batches if is_portable(batch)}
        if kept := [batch for batch in plan.batches if batch.number not in sent]:
            self.log(
                logging.WARNING,
                f"{len(kept)} of {len(plan.batches)} batches are written here and not on Dask, "
                "since their values or their storage exist only in this process.",
            )
        receipts = self.gather(writing.calls(plan, kept), plan.progress)
        if sent:
            receipts += write_on_cluster(self.dask, plan, list(sent.values()), receipts, self._warn)
        return receipts

    def _warn(self, message: str) -> None:
        """In the run's log, and on the terminal of a command, which does not show that log."""
        self.log(logging.WARNING, message)
        logging.getLogger("savedflow").warning("%s", message)

    def actor(self) -> str:
        """Behind a run that no deployment made, there is also whoever called the flow."""
        context = FlowRunContext.get()
        if not (context and (run := context.flow_run)):
            return super().actor()
        name = f"flow run {run.name} ({run.id})"
        is_called = not (run.deployment_id or run.parent_task_run_id)
        return f"{super().actor()} in {name}" if is_called else name

    def log(self, level: int, message: str) -> None:
        if FlowRunContext.get():
            get_run_logger().log(level, "%s", message)

    def start(self, job: Callable[[Runner, _R], _T], request: _R) -> _T:
        flow = resolve_name(f"{__package__}:{job.__name__}")
        return cast(_T, flow(**vars(request), **({"dask": self.dask} if self.dask else {})))
