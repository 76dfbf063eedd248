"""The events that notifications wait for."""

import functools
import os
from uuid import UUID

from prefect import get_client
from prefect.context import FlowRunContext
from prefect.events import emit_event
from prefect.settings import get_current_settings

from savedflow.serializer.storage.location import Location

PUBLISHED = "savedflow.version.published"
PROMOTED = "savedflow.version.promoted"
ROLLED_BACK = "savedflow.version.rolled-back"
CONVERTED = "savedflow.model.converted"
REFUSED = "savedflow.version.refused"
RETURNED = "savedflow.version.returned"
APPROVAL_WAITING = "savedflow.approval.waiting"
FAILED = "savedflow.run.failed"


def resource_id(subject: Location | str) -> str:
    """Of a base, or of the pipeline with that name."""
    return f"savedflow.{'pipeline' if isinstance(subject, str) else 'base'}.{subject}"


def ui_address(path: str) -> str:
    return f"{(get_current_settings().ui_url or '').rstrip('/')}/{path}"


def announce(event: str, subject: Location | str, reason: str, **facts: object) -> None:
    """``reason`` says what happened, and is the text of a notification.

    The event names the current run and its deployment, also from inside a subflow.
    """
    context = FlowRunContext.get()
    run = context and context.flow_run
    deployed = os.environ.get("PREFECT__FLOW_RUN_ID") or (run and run.deployment_id and run.id)
    related = _deployment_of(str(deployed)) if deployed else None
    name, base = (subject, None) if isinstance(subject, str) else (subject.name, str(subject))
    emit_event(
        event,
        {"prefect.resource.id": resource_id(subject), "prefect.resource.name": name},
        related=[related] if related else None,
        payload={
            "base": base,
            "reason": reason[:10_000],
            "deployment": related and related["prefect.resource.name"],
            "url": run and ui_address(f"runs/flow-run/{run.id}"),
            **facts,
        },
    )


@functools.lru_cache(maxsize=1)
def _deployment_of(run: str) -> dict[str, str] | None:
    wanted = {"flow_runs": {"id": {"any_": [str(UUID(run))]}}}
    found = get_client(sync_client=True).request("POST", "/deployments/filter", json=wanted).json()
    if not found:
        return None
    return {
        "prefect.resource.id": f"prefect.deployment.{found[0]['id']}",
        "prefect.resource.role": "deployment",
        "prefect.resource.name": found[0]["name"],
    }
