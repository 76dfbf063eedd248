"""The tasks that publish, promote and roll back. Staging uses those that write any model."""

from typing import Any

from savedflow.releases import retention, withdrawing
from savedflow.releases.publication import finishing, numbering, preparing, rechecking
from savedflow.releases.rollouts import promoting, returning, stages, stepping
from savedflow.tasks.defining import short_name, step_task


def _base(parameters: dict[str, preparing.Publication]) -> str:
    return short_name(parameters["publication"].request.base)


def _asked(parameters: dict[str, Any]) -> str:
    return short_name(parameters["request"].base)


open_candidate = step_task(
    preparing.open_candidate, "open source", lambda p: short_name(p["request"].source)
)
plan_version = step_task(preparing.plan_version, "plan version", _asked)
check_version = step_task(numbering.check_version, "check version", _base)
recheck = step_task(rechecking.recheck, "check version", _base)
promote = step_task(
    numbering.promote, "promote", lambda p: short_name(p["gate_run"].publication.request.base)
)
plan_archive = step_task(finishing.plan_archive, "plan archive", _base)
retire = step_task(finishing.retire, "retire", _base)
plan_rollback = step_task(withdrawing.plan_rollback, "plan rollback", _asked)
withdraw = step_task(
    withdrawing.withdraw, "withdraw", lambda p: f"back to version {p['rollback'].to}"
)
label_version = step_task(promoting.label_version, "move label", _base)
plan_promotion = step_task(promoting.plan_promotion, "plan promotion", _asked)
move_label = step_task(promoting.move_label, "move label", lambda p: p["promotion"])
plan_return = step_task(returning.plan_return, "plan rollback", _asked)
return_label = step_task(returning.return_label, "return label", lambda p: p["plan"])
set_pin = step_task(retention.set_pin, "set pin", _asked)
find_step = step_task(stages.find_step, "find next step", lambda p: p["rollout"])
take_step = step_task(stepping.take_step, "take step", lambda p: p["step"])
