"""The flows that publish and roll back."""

from savedflow.flows.defining import flow_of
from savedflow.jobs import publishing
from savedflow.releases.request import PublishRequest

publish_model = flow_of(
    PublishRequest, publishing.publish_model, __name__, "source", "base", on_dask=True
)
rollback_model = flow_of(publishing.RollbackRequest, publishing.rollback_model, __name__, "base")
