"""What a run shows in Prefect: its state, progress, report and events."""
