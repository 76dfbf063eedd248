"""Checkpoints: files that hold weights and no graph. ``readers`` has the table of their kinds."""

from savedflow.serializer.formats.checkpoints.contents import WeightFile, weight_file
from savedflow.serializer.formats.checkpoints.readers import open_weights

__all__ = ["WeightFile", "open_weights", "weight_file"]
