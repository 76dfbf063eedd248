"""The public calls that load or write: the flows' steps in the flows' order, without Prefect."""
