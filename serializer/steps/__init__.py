"""Every step of a save, a load and a conversion: plain functions that are safe to repeat."""

WORKERS = 4  # steps that run at once in one process; each holds about two chunks
