"""The deployments beside a pipeline's own: its roll-out, and those for someone on call."""

from typing import Any

from prefect import Flow
from prefect.deployments.runner import RunnerDeployment
from prefect.types.entrypoint import EntrypointType

from savedflow.deployments.operating import pin_version, promote_version, rollback_version
from savedflow.deployments.reading import Pipelines
from savedflow.deployments.rolling import rollout_pipeline


def rollout_deployments(pipelines: Pipelines, work_pool: str | None) -> list[RunnerDeployment]:
    return [
        _companion(rollout_pipeline, pipelines, name, {}, work_pool_name=work_pool)
        for name, settings in pipelines.settings.items()
        if settings.stages
    ]


def on_call_deployments(pipelines: Pipelines) -> list[RunnerDeployment]:
    """The label that servers follow is filled in, so that a hasty rollback deletes nothing."""
    found = []
    for name, settings in pipelines.settings.items():
        if not settings.convert:
            label = {"label": settings.last_label} if settings.last_label else {}
            found += [
                _companion(promote_version, pipelines, name, label),
                _companion(rollback_version, pipelines, name, label),
                _companion(pin_version, pipelines, name, {}),
            ]
    return found


def _companion(
    flow: Flow[..., Any], pipelines: Pipelines, name: str, given: dict[str, str], **options: Any
) -> RunnerDeployment:
    return RunnerDeployment.from_flow(
        flow,
        f"{name}-{flow.name.partition('-')[0]}",
        tags=pipelines.settings[name].tags,
        parameters={"file": str(pipelines.path), "name": name, **given},
        concurrency_limit=1 if flow is rollout_pipeline else None,
        entrypoint_type=EntrypointType.MODULE_PATH,
        **options,
    )
