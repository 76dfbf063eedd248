"""How each NumPy function becomes TensorFlow ops, by family."""
