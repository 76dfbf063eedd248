"""Records NumPy code as a graph."""
