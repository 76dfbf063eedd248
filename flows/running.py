"""Running tasks side by side."""

from collections.abc import Sequence
from typing import Any

from prefect import Task
from prefect.futures import PrefectFuture, as_completed, wait
from prefect.logging import get_run_logger
from prefect.utilities.annotations import quote

from savedflow.serializer.extras import require
from savedflow.serializer.steps.planning import Plan
from savedflow.serializer.steps.portability import is_portable
from savedflow.serializer.steps.progress import Progress
from savedflow.serializer.steps.writing import Receipt
from savedflow.tasks import saving


def write_batches(plan: Plan, dask: str | None = None) -> list[Receipt]:
    """Write the model's files and variables; with ``dask``, the variables on that cluster."""
    files = [(saving.copy_assets, plan), (saving.write_metadata, plan)]
    if dask:
        require("prefect_dask", "dask", "Running on a Dask cluster")
    sent = {batch.number: batch for batch in plan.batches if dask and is_portable(batch)}
    kept = [(saving.write_variables, batch) for batch in plan.batches if batch.number not in sent]
    if dask and kept:
        get_run_logger().warning(
            f"{len(kept)} of {len(plan.batches)} batches are written here and not on Dask, since "
            "their values or their storage exist only in this process."
        )
    receipts = fan_out([*files, *kept], plan.progress)
    if dask and sent:
        from savedflow.flows.cluster import write_on_cluster

        receipts += write_on_cluster(dask, plan, list(sent.values()), receipts)
    return receipts


def fan_out(calls: Sequence[tuple[Task[Any, Any], Any]], progress: Progress) -> list[Any]:
    """Each task's result for its argument. After a failure the others stop before it is raised."""
    futures: list[PrefectFuture[Any]] = []
    try:
        # Quoting spares Prefect a walk through every tensor in search of futures.
        futures.extend(task.submit(quote(argument)) for task, argument in calls)
        for future in as_completed(futures):
            future.result()
    except BaseException:
        progress.stop()
        wait(futures)
        raise
    return [future.result() for future in futures]
