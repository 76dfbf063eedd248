"""What runs a job's steps: threads here, or Prefect in ``flows``."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar

from savedflow.releases.causes import local_actor
from savedflow.serializer.storage.retries import retry_step
from savedflow.serializer.write import WORKERS, writing
from savedflow.serializer.write.plans import WritePlan
from savedflow.serializer.write.progress import Progress
from savedflow.steps.request import Request

_P = ParamSpec("_P")
_R = TypeVar("_R", bound=Request)
_T = TypeVar("_T")

StepCall: TypeAlias = tuple[Callable[[Any], Any], Any]  # a step and its one argument


class Runner(Protocol):
    def run(self, step: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        """Tries the step again after a storage's passing trouble."""

    def gather(self, calls: Sequence[StepCall], progress: Progress) -> list[Any]:
        """Runs them side by side. After a failure the others stop before it is raised."""

    def write(self, plan: WritePlan) -> list[writing.Receipt]:
        """Fills the plan's staging folder."""
        return self.gather(writing.calls(plan, plan.batches), plan.progress)

    def start(self, job: Callable[["Runner", _R], _T], request: _R) -> _T:
        """Runs a whole job, as a run of its own."""
        return job(self, request)

    def actor(self) -> str:
        """Who a base's history names, unless the request says."""
        return local_actor()

    def log(self, level: int, message: str) -> None:
        """Adds to the run's log, if it has one."""
        return


class Threads(Runner):
    def run(self, step: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return retry_step(functools.partial(step, *args, **kwargs))

    def gather(self, calls: Sequence[StepCall], progress: Progress) -> list[Any]:
        with ThreadPoolExecutor(WORKERS, "savedflow") as pool:
            try:
                futures = [pool.submit(self.run, step, argument) for step, argument in calls]
                for future in wait(futures, return_when=FIRST_EXCEPTION).done:
                    future.result()
            except BaseException:
                progress.stop()
                pool.shutdown(cancel_futures=True)
                raise
        return [future.result() for future in futures]


THREADS = Threads()
run = THREADS.run
