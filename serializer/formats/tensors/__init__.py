"""Reading stored tensors by ranges, whatever the format."""
