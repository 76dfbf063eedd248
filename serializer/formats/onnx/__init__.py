"""The ONNX format. A snapshot's graph is a ``ModelProto`` whose initializers hold no data."""

# This says which extra to install, before any module here fails to import onnx.
from savedflow.serializer.formats.onnx import messages as messages
