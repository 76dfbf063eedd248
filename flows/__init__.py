"""savedflow's jobs as Prefect flows. Each takes what the matching call takes."""

from savedflow.flows.publishing import pin_model, promote_model, publish_model, rollback_model
from savedflow.flows.reading import load_model
from savedflow.flows.watching import watch_checkpoints
from savedflow.flows.writing import convert_model, export_model, save_model

__all__ = [
    "convert_model",
    "export_model",
    "load_model",
    "pin_model",
    "promote_model",
    "publish_model",
    "rollback_model",
    "save_model",
    "watch_checkpoints",
]
