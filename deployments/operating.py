"""What someone on call does to a pipeline's versions from the UI.

These flows read the destination and its credentials from the file, so no parameter is a secret.
"""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from prefect import get_run_logger

from savedflow.deployments.reading import Pipelines, Resolved
from savedflow.deployments.rolling import arrange_next_run
from savedflow.flows.defining import discreet_flow
from savedflow.flows.presenting.endings import presented
from savedflow.flows.runner import Tasks
from savedflow.jobs.publishing import pin_model, promote_model, rollback_model
from savedflow.releases.options import Gates
from savedflow.releases.request import PinRequest, PromoteRequest, RollbackRequest


@discreet_flow("name", "label")
def promote_version(
    file: str,
    name: str,
    version: int | str,
    label: str,
    reason: str = "",
    actor: str = "",
    waive: list[str] | None = None,
) -> Any:
    """Move a label to a version, if that passes the pipeline's gates.

    Args:
        file: The pipeline file.
        name: The pipeline's name in it.
        version: A version's number, or a label that is on it.
        label: The label to move there.
        reason: Why, for the history.
        actor: Who, for the history. By default this run.
        waive: Gates whose failure should refuse nothing this time.
    """

    def promote(pipeline: Resolved, **common: Any) -> Any:
        gates = pipeline.gates or Gates()
        gates = replace(gates, waive=[*gates.waive, *(waive or ())])
        request = PromoteRequest(pipeline.destination, version, label, gates=gates, **common)
        return promote_model(Tasks(), request)

    return _operate(file, name, reason, actor, promote)


@discreet_flow("name")
def rollback_version(
    file: str, name: str, label: str = "", to: int | None = None, reason: str = "", actor: str = ""
) -> Any:
    """Move a label back or, without a label, delete the versions after an earlier one.

    Args:
        file: The pipeline file.
        name: The pipeline's name in it.
        label: The label to move back. Without one, the later versions are deleted.
        to: The version to go back to. By default, the one before.
        reason: Why, for the history.
        actor: Who, for the history. By default this run.
    """

    def rollback(pipeline: Resolved, **common: Any) -> Any:
        request = RollbackRequest(pipeline.destination, to=to, label=label or None, **common)
        return rollback_model(Tasks(), request)

    return _operate(file, name, reason, actor, rollback)


@discreet_flow("name")
def pin_version(
    file: str, name: str, version: int, pinned: bool = True, reason: str = "", actor: str = ""
) -> Any:
    """Exempt a version from retention, or end that.

    Args:
        file: The pipeline file.
        name: The pipeline's name in it.
        version: The version's number.
        pinned: Turn it off to let retention remove the version again.
        reason: Why, for the history.
        actor: Who, for the history. By default this run.
    """

    def pin(pipeline: Resolved, **common: Any) -> Any:
        request = PinRequest(pipeline.destination, version, pinned=pinned, **common)
        return pin_model(Tasks(), request)

    return _operate(file, name, reason, actor, pin)


def _operate(file: str, name: str, reason: str, actor: str, job: Callable[..., Any]) -> Any:
    pipelines = Pipelines(file)
    pipeline = pipelines.resolve(name)
    common = {"reason": reason, "actor": actor, "durable": pipeline.settings.durable}
    with contextlib.chdir(pipelines.path.parent):
        ending = presented(lambda _: job(pipeline, **common), pipeline.destination)
    try:
        if pipeline.rollout:
            arrange_next_run(pipeline.rollout)
    except Exception as error:  # a rollback that seemed to fail would be run a second time
        get_run_logger().warning("The roll-out goes on with the pipeline's next run. %s", error)
    return ending
