"""The flows that publish, promote, roll back and pin."""

from savedflow.flows.defining import flow_of
from savedflow.jobs import publishing
from savedflow.releases.request import PinRequest, PromoteRequest, PublishRequest, RollbackRequest

publish_model = flow_of(
    PublishRequest, publishing.publish_model, __name__, "source", "base", on_dask=True
)
promote_model = flow_of(PromoteRequest, publishing.promote_model, __name__, "base", "label")
pin_model = flow_of(PinRequest, publishing.pin_model, __name__, "base")
rollback_model = flow_of(RollbackRequest, publishing.rollback_model, __name__, "base")
