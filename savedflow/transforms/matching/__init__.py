"""A checkpoint's values put into a template, and repairs of stored models."""
