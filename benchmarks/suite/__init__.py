"""The jobs that ``benchmarks/run.py`` measures. ``docs/performance.md`` has the method."""
