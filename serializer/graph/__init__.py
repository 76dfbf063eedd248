"""The typed graph, tensor specs and nested structures. Knows nothing of protobuf."""
