"""TensorFlow and Keras adapters. Each is imported only when a model needs it."""
