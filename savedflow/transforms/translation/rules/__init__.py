"""One rule for each TensorFlow op, by family."""
