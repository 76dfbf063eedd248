"""From one snapshot to another."""
