"""The flow that runs one pipeline of a file."""

import contextlib
import functools
from datetime import UTC, datetime
from typing import Any

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.context import FlowRunContext
from prefect.states import Cancelled

from savedflow.deployments.reading import Pipelines, Resolved
from savedflow.deployments.rolling import continuing
from savedflow.flows.defining import discreet_flow
from savedflow.flows.presenting.artifacts import Artifacts
from savedflow.flows.presenting.endings import presented, swept
from savedflow.flows.presenting.tracebacks import is_expected
from savedflow.flows.runner import Tasks
from savedflow.jobs.publishing import publish_model
from savedflow.jobs.watching import WatchRequest, watch_checkpoints
from savedflow.jobs.writing import build
from savedflow.releases.outcomes import PublishReport
from savedflow.releases.request import PublishRequest
from savedflow.serializer.errors import SavedflowError
from savedflow.serializer.options import ProgressCallback


@discreet_flow("name")
def run_pipeline(file: str, name: str, retry: bool = False) -> Any:
    """Run a pipeline once.

    Args:
        file: The pipeline file, which is read afresh by every run.
        name: The pipeline's name in it.
        retry: Try again the checkpoints that were refused earlier.
    """
    _skip_overdue_runs()
    pipelines = Pipelines(file)
    pipeline = pipelines.resolve(name)
    try:
        # The folder is for the user's modules and files.
        with contextlib.chdir(pipelines.path.parent), continuing(pipeline.rollout):
            return _run(pipeline, retry)
    except SavedflowError as error:
        if not pipeline.settings.convert:
            Artifacts().versions(pipeline.destination)
        if is_expected(error) and (
            setting := pipelines.setting_named_in(str(error), name, pipeline)
        ):
            raise type(error)(f"{error}\n{setting}") from error
        raise


def _run(pipeline: Resolved, retry: bool) -> Any:
    runner, settings, base = Tasks(pipeline.settings.dask), pipeline.settings, pipeline.destination
    if not settings.checkpoints:
        return presented(functools.partial(_publish, runner, pipeline), base)
    request = WatchRequest(pipeline.source, base, retry=retry, **pipeline.options(WatchRequest))
    report = watch_checkpoints(runner, request)
    return swept(report, base, has_versions=not settings.convert, refusals_fail=True)


def _publish(runner: Tasks, pipeline: Resolved, progress: ProgressCallback) -> PublishReport:
    source: Any = pipeline.source
    options = pipeline.options(PublishRequest)
    if pipeline.settings.factory:
        source = build(runner, source, include_optimizer=not options.pop("drop_optimizer", False))
    request = PublishRequest(source, pipeline.destination, progress=progress, **options)
    return publish_model(runner, request)


def _skip_overdue_runs() -> None:
    """This run is about to see all that they would, so downtime ends in one run and not a pile.

    Runs that become due from now on wait their turn: cancelling those would lose an event.
    """
    context = FlowRunContext.get()
    this = context and context.flow_run
    if not this or not this.deployment_id:
        return
    overdue = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [this.deployment_id]},
            "state": {"type": {"any_": ["SCHEDULED"]}},
            "expected_start_time": {"before_": datetime.now(UTC)},
        }
    )
    message = f"It was overdue, and the run {this.name!r} ({this.id}) did its work."
    client, seen = get_client(sync_client=True), set()
    while runs := [r for r in client.read_flow_runs(flow_run_filter=overdue) if r.id not in seen]:
        for run in runs:
            seen.add(run.id)
            if run.parameters == this.parameters and not run.start_time:  # or it is resuming
                client.set_flow_run_state(run.id, Cancelled(name="Skipped", message=message))
