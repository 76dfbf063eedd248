"""Typed answers about stored models: what one is, whether it is whole, and how two differ."""
