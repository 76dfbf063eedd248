"""The automations that tell a pipeline's notification blocks what has gone wrong."""

import json
from collections.abc import Iterator
from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.events.schemas.automations import AutomationCore

from savedflow.deployments.reading import Pipelines
from savedflow.flows.presenting import announcing
from savedflow.flows.presenting.artifacts import artifact_key
from savedflow.releases.durations import in_words
from savedflow.serializer.arguments import did_you_mean
from savedflow.serializer.storage.location import Location

_TAG = "savedflow"
# By what has happened: the events that say so, and what to do.
_ALERTS = {
    "a version was refused": (
        [announcing.REFUSED],
        "Fix the cause above. The next checkpoint is tried by itself. To try this one again after "
        "changing a setting, run the pipeline with `retry`.",
    ),
    "a run failed": (
        [announcing.FAILED],
        "Fix the cause above, then run the pipeline or wait for its next run.",
    ),
}
_STAGE_ALERTS = {
    "a version was returned": (
        [announcing.RETURNED],
        "Its labels are back where they were, and the next version is tried by itself. To use this "
        "one all the same, promote it.",
    ),
    "an approval is waiting": (
        [announcing.APPROVAL_WAITING],
        "Open the run, compare the metrics, and answer with Resume.",
    ),
}


def apply_alerts(client: SyncPrefectClient, pipelines: Pipelines) -> None:
    """Make, update and remove the file's automations. If a block is not there, none changes.

    One that is as wanted is left alone, and one that was switched off in the UI stays off.
    """
    notifying = [name for name, settings in pipelines.settings.items() if settings.notify]
    blocks = _notification_blocks(client) if notifying else {}
    wanted = [alert for name in notifying for alert in _alerts(pipelines, name, blocks)]
    missing, own = {alert.name: alert for alert in wanted}, _file_tag(pipelines)
    for found in _read_all(client, "/automations/filter"):
        if _TAG not in found.get("tags", ()):
            continue
        if alert := missing.pop(found["name"], None):
            alert = alert.model_copy(update={"enabled": found["enabled"]})
            if _essence(alert) != _essence(AutomationCore.model_validate(found)):
                client.update_automation(found["id"], alert)
        elif own in found["tags"]:
            client.delete_automation(found["id"])
    for alert in missing.values():
        client.create_automation(alert)


def _essence(alert: AutomationCore) -> dict[str, Any]:
    return alert.model_dump(exclude={"trigger": {"id"}})


def _file_tag(pipelines: Pipelines) -> str:
    return artifact_key("file", Location(pipelines.path))


def _alerts(pipelines: Pipelines, name: str, blocks: dict[str, UUID]) -> Iterator[AutomationCore]:
    pipeline = pipelines.resolve(name)
    settings, base = pipeline.settings, pipeline.destination
    told = dict.fromkeys(_block(pipelines, name, given, blocks) for given in settings.notify)
    about = {"prefect.resource.id": [announcing.resource_id(base), announcing.resource_id(name)]}

    def alert(what: str, body: str, **trigger: Any) -> AutomationCore:
        title = f"{name}: {what}"
        message = {"type": "send-notification", "subject": title, "body": f"{title}.\n\n{body}"}
        return AutomationCore.model_validate(
            {
                "name": title,
                "description": f"`savedflow serve` makes this from {pipelines.path}.",
                "tags": [_TAG, _file_tag(pipelines)],
                "trigger": {"type": "event", "match": about, "threshold": 1, **trigger},
                "actions": [message | {"block_document_id": block} for block in told],
            }
        )

    for what, (events, advice) in (_ALERTS | (_STAGE_ALERTS if settings.stages else {})).items():
        body = f"{{{{ event.payload.reason }}}}\n\n{advice}\n{{{{ event.payload.url or '' }}}}"
        yield alert(what, body, expect=events, posture="Reactive")
    if settings.stale_after:
        body = (
            f"{base} has had nothing new for {in_words(settings.stale_after)}.\n\nCheck that "
            "training still writes checkpoints, and that `savedflow serve` is running. `savedflow "
            f"status` on {pipelines.path} shows what is waiting or was refused."
        )
        yield alert(
            "nothing new was published",
            f"{{{{ {json.dumps(body, ensure_ascii=False)} }}}}",  # so that a path is no template
            expect=[announcing.PUBLISHED, announcing.CONVERTED],
            posture="Proactive",
            within=settings.stale_after,
        )


def _notification_blocks(client: SyncPrefectClient) -> dict[str, UUID]:
    """By ``type/name``."""
    able = {"block_capabilities": {"all_": ["notify"]}}
    found = _read_all(client, "/block_documents/filter", block_schemas=able)
    return {f"{b['block_type']['slug']}/{b['name']}": UUID(b["id"]) for b in found}


def _block(pipelines: Pipelines, name: str, given: str, blocks: dict[str, UUID]) -> UUID:
    found = [full for full in blocks if given in (full, full.partition("/")[2])]
    if len(found) == 1:
        return blocks[found[0]]
    names = [full if "/" in given else full.partition("/")[2] for full in blocks]
    problem = (
        f"The Prefect server has no notification block {given!r}.{did_you_mean(given, names)} "
        f"Create it under Blocks. It has: {', '.join(blocks) or 'none'}."
    )
    if found:
        problem = f"Several blocks are named {given!r}. Give one of: {', '.join(found)}."
    raise pipelines.refusal([(("pipelines", name, "notify"), problem)])


def _read_all(client: SyncPrefectClient, route: Any, **wanted: object) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    while page := client.request("POST", route, json={**wanted, "offset": len(found)}).json():
        found += page
    return found
