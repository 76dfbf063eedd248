"""Waiting until a server has recorded task runs, which reach it in the background."""

import collections
import time
from uuid import UUID

from prefect import get_client

_PATIENCE = 30.0
_ENDED = ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]

_started: collections.deque[UUID] = collections.deque(maxlen=1000)


def remember(task_run: UUID) -> None:
    _started.append(task_run)


def wait_until_recorded() -> None:
    """A temporary server loses whatever it has not stored when the process ends."""
    ids = list({str(_started.popleft()) for _ in range(len(_started))})
    wanted = {"task_runs": {"id": {"any_": ids}, "state": {"type": {"any_": _ENDED}}}}
    deadline = time.monotonic() + _PATIENCE
    with get_client(sync_client=True) as client:
        while ids and time.monotonic() < deadline:
            if client.request("POST", "/task_runs/count", json=wanted).json() == len(ids):
                return
            time.sleep(0.1)
