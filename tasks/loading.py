"""The tasks that load a model. They share memory, so they run on threads of one process."""

from savedflow.steps import loading
from savedflow.tasks.defining import short_name, step_task


def _source(parameters: dict[str, loading.Reading]) -> str:
    return short_name(parameters["reading"].snapshot.origin)


read_metadata = step_task(loading.read_metadata, "read metadata", lambda p: short_name(p["source"]))
read_variables = step_task(loading.read_variables, "read variables", lambda p: p["batch"])
fetch_assets = step_task(loading.fetch_assets, "fetch assets", _source)
restore_objects = step_task(loading.restore_objects, "restore objects", _source)
