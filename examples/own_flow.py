"""A flow of your own, made of savedflow's tasks: copy one model to several places at once.

Usage: python examples/own_flow.py SOURCE DESTINATION...
"""

import os
import sys

os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")

from prefect import flow
from prefect.task_runners import ThreadPoolTaskRunner

from savedflow import tasks


# Prefect shows a plain flow's parameters in clear, so keep passwords out of these URLs.
@flow(task_runner=ThreadPoolTaskRunner(max_workers=4))
def replicate(source: str, destinations: list[str]) -> list[str]:
    snapshot = tasks.open_snapshot(source)  # for a live model: tasks.trace_functions(model)
    commits = []
    for destination in destinations:
        plan = tasks.plan(snapshot, destination, overwrite=True)
        receipts = [tasks.write_variables.submit(batch) for batch in plan.batches]
        receipts += [tasks.copy_assets.submit(plan), tasks.write_metadata.submit(plan)]
        commits.append(tasks.commit.submit(plan, receipts))
    # Asking for each result is what makes a failed task fail the flow.
    return [commit.result().digest for commit in commits]


if __name__ == "__main__":
    print(*replicate(sys.argv[1], sys.argv[2:]), sep="\n")
