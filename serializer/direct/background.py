"""Saving while training goes on."""

import logging
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from savedflow.serializer.direct.running import run
from savedflow.serializer.direct.writing import write
from savedflow.serializer.options import Compression
from savedflow.serializer.snapshot import Layout
from savedflow.serializer.steps import planning, sources
from savedflow.serializer.steps.committing import SaveReport
from savedflow.serializer.steps.progress import ProgressCallback
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions

_saver = ThreadPoolExecutor(1, "savedflow-background")  # one, so that saves land in order

# Thread pools stop taking work before `atexit` runs, and a save needs them to its end. This hook
# is the only one that runs earlier than theirs.
threading._register_atexit(_saver.shutdown)  # type: ignore[attr-defined]


def save_async(
    model: Any,
    destination: LocationLike,
    *,
    signatures: Any = None,
    layout: Layout = "zarr",
    overwrite: bool = False,
    include_optimizer: bool = True,
    save_traces: bool = True,
    durable: bool = True,
    compression: Compression = None,
    options: Any = None,
    storage_options: StorageOptions | None = None,
    progress: ProgressCallback | None = None,
) -> Future[SaveReport]:
    """As ``save``, but returns once the values are captured.

    Saves are written in the order of the calls, and the process waits for them at exit. Errors
    come from the future, and are logged too, in case nobody asks it.
    """
    future: Future[SaveReport]
    try:
        place = Location.of(destination, storage_options)
        snapshot = run(
            sources.trace_functions,
            model,
            signatures=signatures,
            include_optimizer=include_optimizer,
            save_traces=save_traces,
            options=options,
        )
    except Exception as error:
        future = Future()
        future.set_exception(error)
    else:
        future = _saver.submit(
            lambda: write(
                run(
                    planning.plan,
                    snapshot,
                    place,
                    layout=layout,
                    overwrite=overwrite,
                    durable=durable,
                    compression=compression,
                    progress=progress,
                )
            )
        )
    future.add_done_callback(_log_failure)
    return future


def _log_failure(future: Future[SaveReport]) -> None:
    if not future.cancelled() and (error := future.exception()):
        logging.getLogger("savedflow").error("A background save failed: %s", error)
