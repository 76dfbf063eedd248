"""The tasks that write a model."""

from savedflow.releases.converting import open_checked
from savedflow.releases.publication.preparing import StagingTarget
from savedflow.releases.translating import translate_model
from savedflow.serializer.write import commits, plans, writing
from savedflow.steps import converting, factories, tracing
from savedflow.tasks.defining import short_name, step_task


def _destination(parameters: dict[str, plans.WritePlan]) -> str:
    """A version is only staged by these tasks, and nobody should take it for a served one."""
    target = parameters["plan"].target
    return ("staging for " if isinstance(target, StagingTarget) else "") + short_name(
        target.destination
    )


build_model = step_task(
    factories.build_model, "build model", lambda p: getattr(p["factory"], "__name__", p["factory"])
)
trace_functions = step_task(
    tracing.trace_functions, "trace functions", lambda p: type(p["model"]).__name__
)
open_snapshot = step_task(open_checked, "open source", lambda p: short_name(p["source"]))
translate = step_task(translate_model, "translate", lambda p: short_name(p["snapshot"]))
plan = step_task(plans.plan, "plan", lambda p: short_name(p["destination"]))
write_variables = step_task(writing.write_variables, "write variables", lambda p: p["batch"])
copy_assets = step_task(writing.copy_assets, "copy assets", _destination)
write_metadata = step_task(writing.write_metadata, "write metadata", _destination)
commit = step_task(commits.commit, "commit", _destination)
write_keras_file = step_task(
    converting.write_keras_file, "write keras file", lambda p: short_name(p["destination"])
)
