"""The event with which training code says that a checkpoint is there."""

import logging
import uuid
from datetime import UTC, datetime

from savedflow.serializer.storage.location import Location, LocationLike
from savedflow.serializer.storage.secrets import redact

CHECKPOINT_WRITTEN = "savedflow.checkpoint.written"
_TIMEOUT = 5.0

_logger = logging.getLogger("savedflow")


def checkpoint_id(place: Location) -> str:
    return f"savedflow.checkpoint.{place}"


def pipeline_id(name: str) -> str:
    return f"savedflow.pipeline.{name}"


def checkpoint_written(checkpoint: LocationLike, *, pipeline: str | None = None) -> bool:
    """Start the pipelines that watch this checkpoint's location. Gives whether the event was sent.

    A failure is logged and never raised: the pipeline's next run finds the checkpoint. Name the
    ``pipeline`` if it knows the location by another path or URL than the trainer does.
    """
    try:
        place = Location.of(checkpoint)
        resource = pipeline_id(pipeline) if pipeline else checkpoint_id(place)
        _send(resource, place)
    except Exception as error:
        _logger.warning(
            "Prefect's event for %s was not sent. `savedflow watch` needs none, and a pipeline "
            "finds the checkpoint on its next run. %s",
            redact(str(checkpoint)),
            redact(f"{type(error).__name__}: {error}"),
        )
        return False
    return True


def _send(resource: str, place: Location) -> None:
    """One request with an answer. Prefect's own ``emit_event`` could not tell of a failure."""
    from prefect import get_client, settings

    if not settings.get_current_settings().api.url:
        raise ConnectionError("PREFECT_API_URL is not set.")
    event = {
        "id": str(uuid.uuid4()),
        "occurred": datetime.now(UTC).isoformat(),
        "event": CHECKPOINT_WRITTEN,
        "resource": {"prefect.resource.id": resource, "prefect.resource.name": place.name},
        "payload": {"checkpoint": str(place)},
    }
    with (
        settings.temporary_settings({settings.PREFECT_CLIENT_MAX_RETRIES: 0}),
        get_client(httpx_settings={"timeout": _TIMEOUT}, sync_client=True) as client,
    ):
        client.request("POST", "/events", json=[event])
