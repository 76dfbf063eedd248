"""The flow that loads."""

from savedflow.flows.defining import flow_of
from savedflow.jobs import reading

load_model = flow_of(reading.LoadRequest, reading.load_model, __name__, "source")
