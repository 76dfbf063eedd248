"""A process for each run, forked from one that has imported Prefect, which takes seconds."""

import multiprocessing
import os
import sys
from multiprocessing.process import BaseProcess
from typing import Any
from uuid import UUID

from prefect.engine import handle_engine_signals
from prefect.events.worker import EventsWorker
from prefect.flow_engine import load_flow_run, run_flow
from prefect.flows import load_flow_from_entrypoint
from prefect.logging.handlers import APILogWorker

from savedflow.flows.server import is_servers_fault

SERVER_FAULT = 75  # an exit status: EX_TEMPFAIL

if sys.platform == "win32":
    _processes = multiprocessing.get_context("spawn")
else:
    _processes = multiprocessing.get_context("forkserver")
    _processes.set_forkserver_preload(["savedflow.deployments.preloading"])


def warm_up() -> BaseProcess:
    """A process that does nothing. Once it has started, so can any other, at once."""
    process = _processes.Process()
    process.start()
    return process


def launch(run_id: UUID, entrypoint: str) -> BaseProcess:
    process = _processes.Process(target=_execute, args=(run_id, entrypoint))
    process.start()
    return process


def _execute(run_id: UUID, entrypoint: str) -> None:
    os.environ["PREFECT__FLOW_RUN_ID"] = str(run_id)
    try:
        with handle_engine_signals(run_id):  # ends quietly if the run is suspended
            try:
                flow: Any = load_flow_from_entrypoint(entrypoint, use_placeholder_flow=False)
                state: Any = run_flow(flow, flow_run=load_flow_run(run_id), return_type="state")
                ending = state.result(raise_on_failure=False) if state.is_failed() else None
            except Exception as error:
                if not is_servers_fault(error):
                    raise
                ending = error
        sys.exit(SERVER_FAULT if is_servers_fault(ending) else 0)
    except KeyboardInterrupt:
        sys.exit(130)
    finally:  # a forked process skips the exit handlers that would send these
        EventsWorker.drain_all()
        APILogWorker.drain_all()
