"""The flows that save, export and convert."""

from savedflow.flows.defining import flow_of
from savedflow.jobs import writing

save_model = flow_of(writing.SaveRequest, writing.save_model, __name__, "destination")
export_model = flow_of(writing.ExportRequest, writing.export_model, __name__, "destination")
convert_model = flow_of(
    writing.ConvertRequest, writing.convert_model, __name__, "source", on_dask=True
)
