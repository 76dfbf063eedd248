"""Prefect deployments of the flows."""
