"""Taking the newest version through a pipeline's stages."""

import logging
from collections.abc import Callable

from savedflow.jobs.runner import Runner
from savedflow.releases.rollouts.stages import Rollout, StageStep, find_step
from savedflow.releases.rollouts.stepping import Answer, take_step


def roll_out(
    runner: Runner, rollout: Rollout, ask: Callable[[StageStep], Answer | None]
) -> StageStep | None:
    """Go on until one candidate's roll-out ends or has to wait, and give that step.

    ``ask`` gives the answer to an approval, if there is one yet.
    """
    while step := runner.run(find_step, rollout):
        answer = ask(step) if step.action == "ask" else None
        if step.action in ("ask", "wait") and not answer:
            break
        if not runner.run(take_step, rollout, step, runner.actor(), answer):
            runner.log(logging.WARNING, f"Not done, as the base has changed meanwhile: {step}.")
        elif step.ending:
            break
    return step
