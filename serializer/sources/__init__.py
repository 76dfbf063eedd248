"""Any stored model or checkpoint as a snapshot. Opening one reads no weights."""

from savedflow.serializer.snapshot import graph_of
from savedflow.serializer.sources.completeness import open_model, require_model, require_saved_model
from savedflow.serializer.sources.locating import open_source, version_folders
from savedflow.serializer.sources.models import stored_manifest

__all__ = [
    "graph_of",
    "open_model",
    "open_source",
    "require_model",
    "require_saved_model",
    "stored_manifest",
    "version_folders",
]
