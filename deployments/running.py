"""The flow that runs one pipeline of a file."""

import contextlib
from datetime import UTC, datetime
from typing import Any

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.context import FlowRunContext
from prefect.states import Cancelled
from prefect.utilities.annotations import quote

from savedflow.deployments.reading import Pipelines, Resolved
from savedflow.flows.defining import discreet_flow
from savedflow.flows.presenting.endings import presented, swept
from savedflow.flows.publishing import publish_model
from savedflow.flows.watching import watch_checkpoints
from savedflow.serializer.publishing.outcomes import PublishReport
from savedflow.serializer.steps.progress import ProgressCallback
from savedflow.tasks import saving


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
    settings = pipeline.settings
    with contextlib.chdir(pipelines.path.parent):  # for the modules and files of the user's code
        if not settings.checkpoints:
            return presented(lambda progress: _publish(pipeline, progress), pipeline.destination)
        report = watch_checkpoints.fn(
            pipeline.source,
            pipeline.destination,
            policy=settings.policy,
            pattern=settings.pattern,
            order=settings.order,
            settle=settings.settle,
            answers_timeout=settings.answers_timeout,
            retry=retry,
            convert=settings.convert,
            drop_optimizer=settings.drop_optimizer,
            **_shared_options(pipeline),
        )
    return swept(report, refusals_fail=True)


def _publish(pipeline: Resolved, progress: ProgressCallback) -> PublishReport:
    source: Any = pipeline.source
    drop_optimizer = pipeline.settings.drop_optimizer
    if pipeline.settings.factory:
        model, signatures = saving.build_model(source)
        source = saving.trace_functions(
            quote(model), signatures=quote(signatures), include_optimizer=not drop_optimizer
        )
    return publish_model.fn(
        source,
        pipeline.destination,
        drop_optimizer=drop_optimizer and not pipeline.settings.factory,
        progress=progress,
        **_shared_options(pipeline),
    )


def _shared_options(pipeline: Resolved) -> dict[str, Any]:
    settings = pipeline.settings
    return {
        "template": pipeline.template,
        "matching": settings.matching and settings.matching.matching(),
        "clear_devices": settings.clear_devices,
        "keep": settings.keep and settings.keep.retention(),
        "gates": pipeline.gates,
        "archive": pipeline.archive,
        "durable": settings.durable,
        "dask": settings.dask,
    }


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
            if run.parameters == this.parameters:
                client.set_flow_run_state(run.id, Cancelled(name="Skipped", message=message))
