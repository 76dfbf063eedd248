"""NumPy models: the runtime that runs graphs, the tracer that makes them, and their objects."""
