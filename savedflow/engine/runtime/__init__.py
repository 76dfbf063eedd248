"""Runs TensorFlow graphs on NumPy."""
