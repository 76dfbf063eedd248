"""A checkpoint's values in an ONNX template."""
