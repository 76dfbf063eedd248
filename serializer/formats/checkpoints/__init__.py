"""Checkpoints: files that hold weights and no graph. ``readers`` has the table of their kinds."""
