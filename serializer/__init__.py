"""The library: formats, storage, runtime and steps. Never imports Prefect."""
