"""Running the variable tasks on a Dask cluster. Only names, row ranges and receipts travel."""

import contextlib
import dataclasses
import functools
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from typing import Any

import distributed
import httpx
from distributed.comm import CommClosedError
from prefect import flow, get_client, settings
from prefect.context import FlowRunContext, SettingsContext, serialize_context
from prefect_dask.client import PrefectDaskClient

from savedflow.serializer.errors import ServerError
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.secrets import redact
from savedflow.serializer.version import VERSION
from savedflow.serializer.write.plans import Batch, WritePlan
from savedflow.serializer.write.portability import check_machine
from savedflow.serializer.write.progress import Progress
from savedflow.serializer.write.writing import Receipt
from savedflow.tasks import saving
from savedflow.tasks.history import remember

_SECONDS_FOR_A_WORKER = 300  # long enough for a cluster that starts machines on demand
_SECONDS_TO_STOP = 120  # for tasks that are writing, which stop at their next block
# Every task carries the settings of Prefect, and a worker is only a client.
_NO_SERVER_SECRETS: dict[Any, str] = {
    settings.PREFECT_SERVER_DATABASE_CONNECTION_URL: "sqlite+aiosqlite://",
    settings.PREFECT_SERVER_DATABASE_PASSWORD: "",
    settings.PREFECT_SERVER_API_AUTH_STRING: "",
}


class _Signalled(Progress):
    """On a worker, stops its step once the flow has set the cluster's event of this name."""

    def __init__(self, event: str) -> None:
        super().__init__()
        self._event = event

    def __reduce__(self) -> tuple[Any, ...]:
        return _Signalled, (self._event,)

    def update(self, batch: int, done: int) -> None:
        if distributed.Event(self._event).is_set():
            self.stop()
        super().update(batch, done)


def write_on_cluster(
    address: str,
    plan: WritePlan,
    batches: Sequence[Batch],
    written: Sequence[Receipt],
    warn: Callable[[str], None],
) -> list[Receipt]:
    """``written`` is what this process has staged, by which workers show that they share it."""
    staged = next(file for receipt in written for file in receipt.files)
    sizes = {plan.target.staging.root / staged.path: staged.size}
    sizes |= {file.location: file.size for file in plan.snapshot.sources[-1:]}
    with _connected(address) as client, _bare_context() as api:
        chosen = serialize_context()["settings_context"]
        check = functools.partial(client.run, _check_worker, VERSION, sizes, api, chosen)
        check()
        wait = functools.partial(_await_workers, client, address, check, warn)
        return _run(client, batches, plan.progress, wait)


def _await_workers(
    client: Any,
    address: str,
    check: Callable[[], object],
    warn: Callable[[str], None],
) -> None:
    if client.nthreads():
        return
    cluster, seconds = f"The Dask cluster at {redact(address)}", _SECONDS_FOR_A_WORKER
    warn(f"{cluster} has no workers. Waiting up to {seconds} seconds for one.")
    end = time.monotonic() + seconds
    while not client.nthreads():
        if time.monotonic() >= end:
            raise ServerError(
                f"{cluster} has had no workers for {seconds} seconds. Start some with "
                "`dask worker` and that address, or run without Dask."
            )
        time.sleep(0.2)
    check()


def _run(
    client: Any, batches: Sequence[Batch], progress: Progress, await_workers: Callable[[], None]
) -> list[Receipt]:
    """Tasks are sent even with no workers, since they are what makes an adaptive cluster grow."""
    stop = distributed.Event(f"savedflow-{secrets.token_hex(12)}", client)
    futures: dict[Any, Batch] = {}
    receipts = {}
    try:
        for batch in batches:
            sent = dataclasses.replace(batch, progress=_Signalled(stop.name))
            future = client.submit(
                saving.write_variables, parameters={"batch": sent}, return_type="state", pure=False
            )
            futures[future] = batch
        while futures:
            await_workers()
            with contextlib.suppress(TimeoutError), client.as_current():
                distributed.wait(list(futures), 1, "FIRST_COMPLETED")
            for future in [future for future in futures if future.done()]:
                state, batch = future.result(), futures.pop(future)
                remember(future.task_run_id)
                receipts[batch.number] = state.result()
                progress.update(batch.number, batch.nbytes)
    except BaseException:
        with contextlib.suppress(Exception):  # the first failure is the one to report
            if client.status == "running":
                _stop(client, list(futures), stop)
        raise
    return [receipts[batch.number] for batch in batches]


def _stop(client: Any, futures: Sequence[Any], stop: Any) -> None:
    """Waits only for tasks that have begun: no worker may ever come for the others."""
    stop.set()
    begun = {key for stacks in client.call_stack(futures).values() for key in stacks}
    waiting = [future for future in futures if future.key not in begun and not future.done()]
    client.cancel(waiting)
    with client.as_current():
        distributed.wait([future for future in futures if future.key in begun], _SECONDS_TO_STOP)
    if not waiting:  # one of them may have begun since
        stop.clear()


@contextlib.contextmanager
def _connected(address: str) -> Iterator[Any]:
    cluster = f"The Dask cluster at {redact(address)}"
    try:
        client = PrefectDaskClient(address, set_as_default=False)
    except (OSError, ValueError):
        raise ServerError(
            f"{cluster} cannot be reached. Give its scheduler's address, such as "
            "tcp://scheduler:8786, or run without Dask."
        ) from None
    try:
        with client:
            yield client
    except ModuleNotFoundError as error:
        raise ServerError(
            f"{cluster} has a worker without {error.name}. Install savedflow on every worker, "
            "with the 'dask' extra and the extra for the storage."
        ) from None
    except (distributed.KilledWorker, CancelledError, CommClosedError) as error:
        raise ServerError(
            f"{cluster} has lost its scheduler, or too many workers ({type(error).__name__}). "
            "See its logs, and run this again."
        ) from None


@flow(name="savedflow-on-dask", persist_result=False)
def _stand_in() -> None:
    """Never runs."""


@contextlib.contextmanager
def _bare_context() -> Iterator[str]:
    """Every task carries its flow and that flow's parameters, which may hold a live model.

    Gives the server's URL, which workers get too, so that none starts a temporary server.
    """
    with get_client(sync_client=True) as client:
        api = str(client.api_url).rstrip("/")
    context = FlowRunContext.get()
    bare = context and context.model_copy(update={"flow": _stand_in, "parameters": {}})
    with (
        settings.temporary_settings({settings.PREFECT_API_URL: api, **_NO_SERVER_SECRETS}),
        bare or contextlib.nullcontext(),
    ):
        yield api


def _check_worker(version: str, sizes: Mapping[Location, int], api: str, chosen: Any) -> None:
    check_machine(version, sizes)
    try:
        with SettingsContext(**chosen), get_client(sync_client=True) as client:
            client.request("GET", "/health")
    except (RuntimeError, httpx.TransportError):
        raise ServerError(
            f"A Dask worker cannot reach the Prefect server at {redact(api)}. Set PREFECT_API_URL "
            "to a server that every worker can reach."
        ) from None
