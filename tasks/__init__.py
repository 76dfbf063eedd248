"""One Prefect task for each step, for people who compose their own flows."""

from savedflow.tasks import publishing as publishing  # for the runner; its tasks are private
from savedflow.tasks.loading import fetch_assets, read_metadata, read_variables, restore_objects
from savedflow.tasks.saving import (
    commit,
    copy_assets,
    open_snapshot,
    plan,
    trace_functions,
    write_metadata,
    write_variables,
)

__all__ = [
    "commit",
    "copy_assets",
    "fetch_assets",
    "open_snapshot",
    "plan",
    "read_metadata",
    "read_variables",
    "restore_objects",
    "trace_functions",
    "write_metadata",
    "write_variables",
]
