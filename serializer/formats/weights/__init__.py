"""Files that hold weights and no graph: Keras' formats, safetensors and ``.npz``. Read only."""

from savedflow.serializer.formats.weights.contents import WeightFile
from savedflow.serializer.formats.weights.opening import is_weights_name, open_weights, read_weights

__all__ = ["WeightFile", "is_weights_name", "open_weights", "read_weights"]
