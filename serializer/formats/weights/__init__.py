"""Checkpoints: files that hold weights and no graph. ``readers`` has the table of their kinds."""

from savedflow.serializer.formats.weights.contents import WeightFile, weight_file
from savedflow.serializer.formats.weights.readers import open_weights

__all__ = ["WeightFile", "open_weights", "weight_file"]
