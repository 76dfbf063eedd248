"""The ONNX format. A snapshot's graph is a ``ModelProto`` whose initializers hold no data."""

from savedflow.serializer.extras import require

require("onnx", "onnx", "An ONNX model")
