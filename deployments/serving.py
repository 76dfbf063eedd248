"""Each pipeline of a file as a Prefect deployment."""

import os
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import cast
from uuid import UUID

import httpx
from prefect import get_client
from prefect.deployments.runner import RunnerDeployment
from prefect.events import DeploymentEventTrigger
from prefect.schedules import Schedule
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType

from savedflow.deployments.alerts import apply_alerts
from savedflow.deployments.checking import check_references
from savedflow.deployments.companions import on_call_deployments, rollout_deployments
from savedflow.deployments.config import Pipeline
from savedflow.deployments.dispatching import Dispatcher
from savedflow.deployments.events import CHECKPOINT_WRITTEN, checkpoint_id, pipeline_id
from savedflow.deployments.launching import warm_up
from savedflow.deployments.overview import status_deployment
from savedflow.deployments.reading import Pipelines
from savedflow.deployments.rolling import rollout_pipeline
from savedflow.deployments.running import run_pipeline
from savedflow.flows.presenting.artifacts import link_to_latest
from savedflow.flows.presenting.markdown import text
from savedflow.flows.server import prefect_server
from savedflow.releases.durations import in_words
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.report import Report
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.secrets import redact

_FIRST_SWEEP = datetime(2024, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class PipelineSummary:
    name: str
    source: str
    destination: str
    runs: str


@dataclass(frozen=True)
class FileSummary(Report):
    file: str
    pipelines: tuple[PipelineSummary, ...]
    warnings: tuple[str, ...]


def deployments_of(
    file: str | os.PathLike[str], *, work_pool: str | None = None
) -> list[RunnerDeployment]:
    """One deployment for each pipeline, and another if it has stages, for ``prefect.serve``.

    With a ``work_pool``, call ``apply()`` on each instead. Its workers need the file at this path.
    """
    pipelines = Pipelines(file)
    own = [_deployment(pipelines, name, work_pool) for name in pipelines.settings]
    return own + rollout_deployments(pipelines, work_pool)


def serve(file: str | os.PathLike[str], limit: int, on_ready: Callable[[], object]) -> None:
    """Run the file's deployments until interrupted. No event is missed after ``on_ready``."""
    require_server()
    pipelines = Pipelines(file)
    with prefect_server(), get_client(sync_client=True) as client:
        apply_alerts(client, pipelines)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with prefect_server(), get_client(sync_client=True) as client, ThreadPoolExecutor(1) as thread:
        warming = thread.submit(warm_up)
        wanted = deployments_of(file) + on_call_deployments(pipelines)
        served = {_apply(d): d for d in wanted}
        for key, deployment in served.items():
            if deployment.flow_name == rollout_pipeline.name:  # a stop may have cut one short
                client.create_flow_run_from_deployment(key)
        warming.result().join()
        overview = status_deployment(pipelines)
        served[key := _apply(overview)] = overview
        client.create_flow_run_from_deployment(key)
        Dispatcher(client, served, limit).run(on_ready)


def _apply(deployment: RunnerDeployment) -> UUID:
    """The last `serve` has paused it."""
    return cast(UUID, deployment.model_copy(update={"paused": False}).apply())


def summarize(file: str | os.PathLike[str], *, check: bool) -> FileSummary:
    """Needs no server. Without ``check`` a template may be absent, as training may yet write it."""
    pipelines, found = Pipelines(file), []
    for name, settings in pipelines.settings.items():
        pipeline = pipelines.resolve(name, blocks=False)
        places = str(pipeline.source), str(pipeline.destination)
        found.append(PipelineSummary(name, *places, _when(settings)))
    warnings = check_references(pipelines) if check else ()
    return FileSummary(str(pipelines.path), tuple(found), warnings)


def require_server() -> None:
    url = get_current_settings().api.url
    remedy = "Start one with `prefect server start`, and set PREFECT_API_URL to its API's address."
    if not url:
        raise InvalidArgumentError(f"Schedules and events need a Prefect server. {remedy}")
    try:
        with get_client(sync_client=True) as client:
            client.hello()
    except httpx.HTTPError as error:
        raise InvalidArgumentError(
            redact(f"No Prefect server answers at {url} ({error}). {remedy}")
        ) from None


def _deployment(pipelines: Pipelines, name: str, work_pool: str | None) -> RunnerDeployment:
    pipeline = pipelines.resolve(name)
    settings, schedule, triggers = pipeline.settings, None, []
    if settings.cron:
        schedule = Schedule(cron=settings.cron, timezone=settings.timezone)
    elif every := settings.every:  # those with the same interval take turns, evenly spaced
        peers = [peer for peer, other in pipelines.settings.items() if other.every == every]
        first = _FIRST_SWEEP + every * peers.index(name) / len(peers)
        schedule = Schedule(interval=every, anchor_date=first, timezone=settings.timezone)
    if settings.takes_events and isinstance(pipeline.watched, Location):
        # The event only starts a sweep, so it can neither repeat nor misdirect a publication.
        watched = checkpoint_id(pipeline.watched)
        ids = [watched, f"{watched}/*", pipeline_id(name)]
        triggers.append(
            DeploymentEventTrigger(
                name=f"{name}: a checkpoint was written",
                expect={CHECKPOINT_WRITTEN},
                match={"prefect.resource.id": ids},
            )
        )
    verb = "Converts" if settings.convert else "Publishes"
    about = f"{verb} {pipeline.source} to {pipeline.destination}, {_when(settings)}."
    page = ("Latest report", "report") if settings.convert else ("Current versions", "versions")
    link = link_to_latest(*page, pipeline.destination)
    return RunnerDeployment.from_flow(
        run_pipeline,
        name,
        description=f"{link}. {text(settings.description or about)}",
        tags=settings.tags,
        parameters={"file": str(pipelines.path), "name": name},
        schedule=schedule,
        triggers=[*triggers],
        concurrency_limit=1,
        work_pool_name=work_pool,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )


def _when(settings: Pipeline) -> str:
    times = {
        "on events": settings.takes_events,
        f"at {settings.cron} ({settings.timezone})": settings.cron,
        f"every {settings.every and in_words(settings.every)}": settings.every,
    }
    return (
        " and ".join(when for when, applies in times.items() if applies) or "when started by hand"
    )
