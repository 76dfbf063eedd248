"""Any stored model or checkpoint as a snapshot. Opening one reads no weights."""

from savedflow.serializer.formats.sources.completeness import open_model, require_model
from savedflow.serializer.formats.sources.locating import open_source, version_folders
from savedflow.serializer.formats.sources.models import stored_manifest
from savedflow.serializer.snapshot import graph_of

__all__ = [
    "graph_of",
    "open_model",
    "open_source",
    "require_model",
    "stored_manifest",
    "version_folders",
]
