"""Starting the runs of deployments as they fall due, a few at a time.

Prefect's own runner imports Prefect anew for each run, and refills a free place only at its next
poll. This one speaks to the server as that does, so the UI's buttons work the same.
"""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import State
from prefect.client.schemas.responses import FlowRunResponse, SetStateStatus
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.logging import get_logger
from prefect.settings import get_current_settings
from prefect.states import AwaitingRetry, Cancelled, Crashed, Pending

from savedflow.deployments.launching import SERVER_FAULT, launch
from savedflow.flows.presenting.announcing import FAILED, announce, ui_address
from savedflow.serializer.storage.secrets import redact

RETRY_SECONDS = (5, 15, 45, 120)
_GRACE = 30.0  # seconds between asking a run to end and killing it
_POLL = 2.0
# Running these twice does no harm. A second rollback, say, would go back a second version.
_REPEATABLE = (
    "savedflow.deployments.running.run_pipeline",
    "savedflow.deployments.rolling.rollout_pipeline",
)

_logger = get_logger("savedflow.serve")


@dataclass
class _Active:
    run: FlowRunResponse
    deployment: RunnerDeployment
    process: BaseProcess | None = None  # none if the server's answer to the claim was lost
    kill_at: float | None = None
    is_cancelled: bool = False

    @property
    def status(self) -> int | None:
        return self.process.exitcode if self.process else SERVER_FAULT

    def stop(self) -> None:
        if self.process and self.kill_at is None:
            self.kill_at = time.monotonic() + _GRACE
            self.process.terminate()
        elif self.process and self.kill_at and time.monotonic() >= self.kill_at:
            self.process.kill()


class Dispatcher:
    """``limit`` is for each flow, so that a rollback never waits behind a burst of publishes."""

    def __init__(
        self, client: SyncPrefectClient, deployments: Mapping[UUID, RunnerDeployment], limit: int
    ) -> None:
        self._client, self._deployments, self._limit = client, deployments, limit
        self._active: dict[UUID, _Active] = {}
        self._retries: dict[UUID, int] = {}  # by run, how many it has had

    def run(self, on_ready: Callable[[], object]) -> None:
        """Until interrupted. Then it stops its runs, and pauses the deployments."""
        runner = get_current_settings().runner
        pause = runner.poll_frequency if "poll_frequency" in runner.model_fields_set else _POLL
        try:
            self.poll()
            on_ready()
            while True:
                if alive := self._alive():
                    wait([process.sentinel for process in alive], pause)
                else:
                    time.sleep(pause)
                with _outlasting_the_server():
                    self.poll()
        finally:
            self._shut_down()

    def poll(self) -> None:
        self._conclude_ended()
        self._stop_cancelled()
        now = datetime.now(UTC)
        due = self._client.get_scheduled_flow_runs_for_deployments(
            [*self._deployments], scheduled_before=now
        )
        for run in sorted(due, key=lambda run: run.next_scheduled_start_time or now):
            deployment = run.deployment_id and self._deployments[run.deployment_id]
            if deployment and run.id not in self._active and self._has_room(deployment):
                self._start(run, deployment)

    def _alive(self) -> list[BaseProcess]:
        return [a.process for a in self._active.values() if a.process and a.status is None]

    def _has_room(self, deployment: RunnerDeployment) -> bool:
        """The server would put off a run over its deployment's own limit by half a minute."""
        busy = [active.deployment for active in self._active.values()]
        if deployment.concurrency_limit == 1 and any(other is deployment for other in busy):
            return False
        return sum(other.entrypoint == deployment.entrypoint for other in busy) < self._limit

    def _start(self, run: FlowRunResponse, deployment: RunnerDeployment) -> None:
        active = self._active[run.id] = _Active(run, deployment)
        with contextlib.suppress(ObjectNotFound):
            if self._client.set_flow_run_state(run.id, Pending()).status == SetStateStatus.ACCEPT:
                active.process = launch(run.id, str(deployment.entrypoint))
                return
        del self._active[run.id]

    def _stop_cancelled(self) -> None:
        if not self._active:
            return
        wanted = {"id": {"any_": [*self._active]}, "state": {"type": {"any_": ["CANCELLING"]}}}
        for run in self._client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate(wanted)
        ):
            self._active[run.id].is_cancelled = True
        for active in self._active.values():
            if active.is_cancelled:
                active.stop()

    def _conclude_ended(self) -> None:
        """A run stays on the list until the server has taken note of how it ended."""
        for active in [active for active in self._active.values() if active.status is not None]:
            with contextlib.suppress(ObjectNotFound):  # it was deleted in the UI
                self._conclude(self._client.read_flow_run(active.run.id).state, active)
            del self._active[active.run.id]

    def _conclude(self, state: State[Any] | None, active: _Active) -> None:
        if state is None or state.is_completed() or state.is_paused() or state.is_scheduled():
            self._retries.pop(active.run.id, None)
        elif active.is_cancelled or state.is_cancelling() or state.is_cancelled():
            self._client.set_flow_run_state(active.run.id, Cancelled(), force=True)
        elif active.status == SERVER_FAULT:
            if active.process or state.is_pending():  # or another `serve` has it
                self._retry(active, has_begun=not state.is_pending())
        elif not state.is_failed():
            self._crash(active, f"Its process ended with status {active.status}.")

    def _retry(self, active: _Active, has_begun: bool) -> None:
        tries, fault = self._retries.get(active.run.id, 0), "The Prefect server failed during it."
        if tries == len(RETRY_SECONDS) or (
            has_begun and active.deployment.entrypoint not in _REPEATABLE
        ):
            self._crash(active, fault)
            return
        when = datetime.now(UTC) + timedelta(seconds=RETRY_SECONDS[tries])
        state: State[Any] = AwaitingRetry(scheduled_time=when, message=fault)
        self._client.set_flow_run_state(active.run.id, state, force=True)
        self._retries[active.run.id] = tries + 1

    def _crash(self, active: _Active, cause: str) -> None:
        message = f"{cause} Check the versions with `savedflow status` before you run it again."
        self._client.set_flow_run_state(active.run.id, Crashed(message=message), force=True)
        pipeline = str(active.run.parameters.get("name", active.deployment.name))
        announce(FAILED, pipeline, message, url=ui_address(f"runs/flow-run/{active.run.id}"))
        self._retries.pop(active.run.id, None)

    def _shut_down(self) -> None:
        while alive := self._alive():
            for active in self._active.values():
                active.stop()
            wait([process.sentinel for process in alive], 1)
        with _outlasting_the_server():
            self._conclude_ended()
            for deployment in self._deployments:
                with contextlib.suppress(ObjectNotFound):
                    self._client.pause_deployment(deployment)


@contextlib.contextmanager
def _outlasting_the_server() -> Iterator[None]:
    try:
        yield
    except httpx.HTTPError as error:
        _logger.warning("The Prefect server did not answer: %s", redact(str(error)))
