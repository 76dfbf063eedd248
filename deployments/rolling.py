"""The flow that takes a pipeline's newest version through its stages, and when it has to run.

Prefect keeps nothing that a roll-out depends on, only the runs that will look at the log again: one
that is scheduled for the end of a wait, or one that is suspended until someone answers its form.
"""

import contextlib
import functools
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal
from uuid import UUID

from prefect import get_client, get_run_logger, suspend_flow_run
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, State
from prefect.exceptions import ObjectNotFound
from prefect.input import RunInput
from prefect.runtime import flow_run
from prefect.states import Cancelled, Completed, Scheduled
from pydantic import Field

from savedflow.deployments.reading import Pipelines
from savedflow.flows.defining import discreet_flow
from savedflow.flows.presenting import approvals
from savedflow.flows.presenting.announcing import APPROVAL_WAITING, RETURNED, announce
from savedflow.flows.presenting.artifacts import Artifacts
from savedflow.flows.runner import Tasks
from savedflow.jobs.runner import run
from savedflow.jobs.stages import roll_out
from savedflow.releases.causes import Cause
from savedflow.releases.events import iso
from savedflow.releases.log import look
from savedflow.releases.rollouts.stages import Rollout, StageStep, find_step
from savedflow.releases.rollouts.stepping import Answer
from savedflow.serializer.errors import InvalidArgumentError, NotFoundError

_STATES = {"done": "RolledOut", "returned": "Returned", "stopped": "Stopped"}


class Approval(RunInput):
    decision: Literal["approve", "reject"] = Field(title="Decision")
    reason: str = Field("", title="Reason", description="Why, for the history.")
    actor: str = Field("", title="Your name", description="Who, for the history.")


@discreet_flow("name")
def rollout_pipeline(file: str, name: str) -> Any:
    """Take the newest version through the pipeline's stages.

    Args:
        file: The pipeline file, which is read afresh by every run.
        name: The pipeline's name in it.
    """
    pipelines, runner = Pipelines(file), Tasks()
    if not (rollout := pipelines.resolve(name).rollout):
        raise InvalidArgumentError(f"The pipeline {name!r} of {pipelines.path} has no `stages`.")
    this, first = _this_run(), run(find_step, rollout)
    if first:
        get_client(sync_client=True).set_flow_run_name(this.id, _run_name(rollout, first))
    if this.empirical_policy.pause_keys and not _has_asked(this, _question(first)):
        get_run_logger().warning("This run's question is settled already, so no answer is used.")
    with contextlib.chdir(pipelines.path.parent):  # for the modules and files of the user's checks
        step = roll_out(runner, rollout, functools.partial(_ask, runner, rollout))
    ending = _ending(rollout, step)
    arrange_next_run(rollout)
    return ending


@contextlib.contextmanager
def continuing(rollout: Rollout | None) -> Iterator[None]:
    """Around whatever may change the base, which it may have done even if it fails."""
    try:
        yield
    finally:
        if rollout:
            arrange_next_run(rollout)


def _ask(runner: Tasks, rollout: Rollout, step: StageStep) -> Answer | None:
    """Suspending ends the process. The resumed run starts anew, and finds its answer here."""
    key, this = _question(step), _this_run()
    view = run(look, rollout.base)
    title, page = approvals.question(rollout, step, view)
    if not _has_asked(this, key):
        if any(_has_asked(other, key) for other in _waiting_runs(_deployment_id(rollout))):
            return None
        artifacts = Artifacts(rollout.base)
        artifacts.report(title, page, "approval")
        artifacts.versions(rollout.base)
        _announce(
            APPROVAL_WAITING,
            rollout,
            step,
            f"Version {step.version} needs an approval to get the label {step.label}.",
        )
    form = suspend_flow_run(Approval.with_initial_data(description=page), key=key)
    assert isinstance(form, Approval)
    actor = f"{form.actor} in {runner.actor()}" if form.actor.strip() else runner.actor()
    return Answer(form.decision == "approve", Cause(actor, form.reason))


def _this_run() -> FlowRun:
    return get_client(sync_client=True).read_flow_run(UUID(flow_run.get_id()))


def _run_name(rollout: Rollout, step: StageStep) -> str:
    return f"roll out {rollout.name} version {step.version}"


def _question(step: StageStep | None) -> str | None:
    """An answer counts only under this key. Prefect takes no capitals or underscores in it."""
    return f"{step.version}-{step.label.encode().hex()}" if step and step.action == "ask" else None


def _has_asked(asking: FlowRun, key: str | None) -> bool:
    return key in (asking.empirical_policy.pause_keys or ())


def _ending(rollout: Rollout, step: StageStep | None) -> State[Any]:
    Artifacts().versions(rollout.base)
    if step is None:
        name, message = "Unchanged", "No version is waiting to be rolled out."
    elif step.ending:
        name, message = _STATES[step.ending], step.reason
    elif step.action == "wait":
        name = "Waiting"
        message = f"Version {step.version} stays at {step.label} until {iso(step.until)}."
    else:
        name = "Waiting"
        message = f"Another run asks whether version {step.version} may have {step.label}."
    message += f" Labels: {run(look, rollout.base).state.describe_labels() or 'none'}."
    if step and step.ending == "returned":
        _announce(RETURNED, rollout, step, message)
    get_run_logger().info("%s", message)
    return Completed(name=name, message=message)


def _announce(event: str, rollout: Rollout, step: StageStep, reason: str) -> None:
    announce(event, rollout.base, reason, version=step.version, label=step.label)


def arrange_next_run(rollout: Rollout) -> None:
    """See that a run will take the next step, and that none asks a question that is settled."""
    client, deployment = get_client(sync_client=True), _deployment_id(rollout)
    waiting = _waiting_runs(deployment)  # first, or a question might be newer than the step
    step = run(find_step, rollout)
    key = _question(step)
    for other in waiting:
        if other.state and other.state.is_paused() and other.state.state_details.pause_key != key:
            message = "This approval is no longer needed."
            client.set_flow_run_state(other.id, Cancelled(name="Outdated", message=message))
    if step is None or any(_has_asked(other, key) for other in waiting):
        return
    due = datetime.fromtimestamp(step.until, UTC) if step.until else datetime.now(UTC)
    starts = (other.next_scheduled_start_time for other in waiting if not other.start_time)
    if not any(start and start <= due for start in starts):
        name = _run_name(rollout, step)
        state: State[Any] = Scheduled(scheduled_time=due)
        client.create_flow_run_from_deployment(deployment, name=name, state=state)


def _deployment_id(rollout: Rollout) -> UUID:
    name = f"{rollout_pipeline.name}/{rollout.name}-rollout"
    try:
        return get_client(sync_client=True).read_deployment_by_name(name).id
    except ObjectNotFound:
        raise NotFoundError(
            f"The pipeline {rollout.name!r} has stages, but Prefect has no deployment {name!r} to "
            "run them. Restart `savedflow serve`, or apply all that `deployments_of` gives."
        ) from None


def _waiting_runs(deployment: UUID) -> list[FlowRun]:
    states = {"type": {"any_": ["SCHEDULED", "PAUSED"]}}
    wanted = {"deployment_id": {"any_": [deployment]}, "state": states}
    client = get_client(sync_client=True)
    return client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(wanted))
