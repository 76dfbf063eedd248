"""What is on disk, and how it becomes a snapshot or a typed graph."""
