"""Writing a snapshot: the plan, its batches, the commit, and the targets that it commits to."""

WORKERS = 4  # steps that run at once in one process; each holds about two chunks
