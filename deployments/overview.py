"""The status of a file's pipelines, for the command and as a table in the UI."""

import functools
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx
from prefect.deployments.runner import RunnerDeployment
from prefect.states import Completed
from prefect.types.entrypoint import EntrypointType

from savedflow.deployments.reading import Pipelines
from savedflow.flows.defining import discreet_flow
from savedflow.flows.presenting import markdown
from savedflow.flows.presenting.artifacts import Artifacts, artifact_key, link_to_latest
from savedflow.flows.presenting.pages import short_time
from savedflow.releases import status
from savedflow.releases.durations import counted
from savedflow.releases.watching.lag import Watched
from savedflow.releases.watching.options import Watching
from savedflow.releases.watching.selection import Selection
from savedflow.serializer.errors import SavedflowError
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.secrets import redact

_REFRESH = timedelta(minutes=5)


def looks_of(file: str, max_age: float | None) -> list[status.Look]:
    """Without ``max_age``, each pipeline has its own ``stale_after``."""
    pipelines = Pipelines(file)
    return [functools.partial(_look, pipelines, name, max_age) for name in pipelines.settings]


def _look(pipelines: Pipelines, name: str, max_age: float | None) -> list[status.ModelStatus]:
    try:
        pipeline = pipelines.resolve(name)
    except SavedflowError as error:
        return [status.ModelStatus(name, "", error=str(error))]
    except httpx.HTTPError as error:
        problem = redact(f"Its Secret blocks need the Prefect server, which failed: {error}")
        return [status.ModelStatus(name, "", error=problem)]
    settings, watched = pipeline.settings, None
    if settings.checkpoints and isinstance(source := pipeline.watched, Location):
        outside = [p for p in (pipeline.template, pipeline.archive) if p and p != source]
        watched = Watched(
            source,
            Watching(pattern=settings.pattern, order=settings.order),
            outside,
            Selection(pipeline.template, adapters=bool(pipeline.adapter)),
        )
    if max_age is None and settings.stale_after:
        max_age = settings.stale_after.total_seconds()
    subject = status.Subject(name, pipeline.destination, max_age, watched, not settings.convert)
    return status.look_at_pipeline(subject)


@discreet_flow("file")
def show_status(file: str) -> Any:
    """Show how every model of a pipeline file stands.

    Args:
        file: The pipeline file.
    """
    found = status.survey(looks_of(file, None))
    troubled = sum(bool(model.stale or model.error) for model in found.models)
    title = (
        f"{counted(len(found.models), 'model')} on {short_time(datetime.now(UTC).isoformat())} "
        f"UTC, {troubled or 'none'} stale or unreadable"
    )
    rows = [*map(status.row_of, found.models)]
    sections = {
        "": markdown.table(status.HEADING, rows, most=len(rows)),
        "Problems": markdown.bullets(status.notes_of(found)),
    }
    Artifacts(Location(file)).report(title, markdown.page(title, sections), kind="status")
    return Completed(name="Checked" if found.ok else "Unhealthy", message=f"{title}.", data=found)


def status_deployment(pipelines: Pipelines) -> RunnerDeployment:
    """Its name tells apart the files of one server, which are often all called the same."""
    file = Location(pipelines.path)
    return RunnerDeployment.from_flow(
        show_status,
        artifact_key("status", file),
        description=f"{link_to_latest('Current status', 'status', file)} of {markdown.text(file)}.",
        parameters={"file": str(pipelines.path)},
        interval=_REFRESH,
        concurrency_limit=1,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
