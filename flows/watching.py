"""The flow that publishes or converts new checkpoints."""

from savedflow.flows.defining import flow_of
from savedflow.jobs import watching

watch_checkpoints = flow_of(
    watching.WatchRequest, watching.watch_checkpoints, __name__, "checkpoints", on_dask=True
)
