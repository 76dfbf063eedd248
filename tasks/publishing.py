"""The tasks that publish and roll back. Staging uses those that write any model."""

from savedflow.releases import finishing, numbering, preparing, rechecking, withdrawing
from savedflow.tasks.defining import short_name, step_task


def _base(parameters: dict[str, preparing.Publication]) -> str:
    return short_name(parameters["publication"].request.base)


open_candidate = step_task(
    preparing.open_candidate, "open source", lambda p: short_name(p["request"].source)
)
plan_version = step_task(
    preparing.plan_version, "plan version", lambda p: short_name(p["request"].base)
)
check_version = step_task(numbering.check_version, "check version", _base)
recheck = step_task(rechecking.recheck, "check version", _base)
promote = step_task(
    numbering.promote, "promote", lambda p: short_name(p["gate_run"].publication.request.base)
)
plan_archive = step_task(finishing.plan_archive, "plan archive", _base)
retire = step_task(finishing.retire, "retire", _base)
plan_rollback = step_task(
    withdrawing.plan_rollback, "plan rollback", lambda p: short_name(p["base"])
)
withdraw = step_task(
    withdrawing.withdraw, "withdraw", lambda p: f"back to version {p['rollback'].to}"
)
