"""The flow that publishes or converts new checkpoints."""

import logging
import threading
from collections.abc import Callable, Mapping
from typing import Any

from prefect import get_run_logger
from prefect.context import FlowRunContext

from savedflow.flows.defining import discreet_flow
from savedflow.flows.publishing import publish_model
from savedflow.flows.writing import convert_model
from savedflow.serializer.options import Matching
from savedflow.serializer.publishing.options import Gates, Retention
from savedflow.serializer.publishing.watching import jobs
from savedflow.serializer.publishing.watching.options import Order, Policy, Watching
from savedflow.serializer.publishing.watching.outcomes import Handled, WatchReport
from savedflow.serializer.publishing.watching.watcher import watch
from savedflow.serializer.snapshot import Layout
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions


@discreet_flow("checkpoints")
def watch_checkpoints(
    checkpoints: LocationLike,
    destination: LocationLike,
    *,
    template: LocationLike | None = None,
    once: bool = True,
    policy: Policy = Watching.policy,
    pattern: str | None = None,
    order: Order = Watching.order,
    settle: float = Watching.settle,
    interval: float = Watching.interval,
    answers_timeout: float = Watching.answers_timeout,
    retry: bool = False,
    convert: Layout | None = None,
    keep: int | Retention | None = None,
    gates: Gates | None = None,
    archive: LocationLike | None = None,
    matching: Matching | None = None,
    drop_optimizer: bool = False,
    clear_devices: bool = False,
    custom_objects: Mapping[str, Any] | None = None,
    durable: bool = True,
    dask: str | None = None,
    storage_options: StorageOptions | None = None,
    on_result: Callable[[Handled], object] | None = None,
    stop: threading.Event | None = None,
) -> WatchReport:
    """Publish each new checkpoint or export, in a run of its own.

    With ``convert``, write each under ``destination`` in that layout instead. With ``once=False``,
    poll until ``stop`` is set. A refused checkpoint fails its own run, and is in the report.
    """
    source, target = (Location.of(place, storage_options) for place in (checkpoints, destination))
    model, archived = (Location.of(p, storage_options) if p else None for p in (template, archive))
    options = Watching(
        policy=policy,
        pattern=pattern,
        order=order,
        settle=settle,
        interval=interval,
        answers_timeout=answers_timeout,
        retry=retry,
    )
    job = jobs.job_of(
        convert_model if convert else publish_model,
        target,
        convert,
        {"keep": keep, "gates": gates, "archive": archived},
        template=model,
        matching=matching,
        drop_optimizer=drop_optimizer,
        clear_devices=clear_devices,
        custom_objects=custom_objects,
        durable=durable,
        dask=dask,
        storage_options=storage_options,
    )
    outside = (model, archived)
    logger = get_run_logger() if FlowRunContext.get() else logging.getLogger("savedflow")

    def tell(result: Handled) -> None:
        level = logging.ERROR if result.outcome == "refused" else logging.INFO
        logger.log(level, "%s: %s. %s", result.checkpoint, result.outcome, result.reason)
        for warning in result.warnings:
            logger.warning("%s: %s", result.checkpoint, warning)
        if on_result:
            on_result(result)

    return watch(
        source,
        target,
        job,
        options,
        once=once,
        outside=outside,
        on_result=tell,
        warn=logger.warning,
        stop=stop,
    )
