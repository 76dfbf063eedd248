"""What ``benchmarks/run.py`` measures. ``docs/internals/benchmarks.md`` has the method."""
