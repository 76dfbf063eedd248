"""Finding finished checkpoints, and running a job once on each."""
