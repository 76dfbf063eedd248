"""Translation of a SavedModel's signature to ONNX. Its modules need the onnx extra."""
