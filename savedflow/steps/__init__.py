"""The steps that open, trace and load a model: plain functions that are safe to repeat."""
