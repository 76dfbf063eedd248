"""Adapters for TensorFlow, Keras, PyTorch and onnxruntime, each imported only when needed."""
