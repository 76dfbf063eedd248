"""Long-running commands, and what the Prefect server has recorded of them."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile

from support.pages import ROOT
from support.prefect_server import eventually

PATIENCE = 300
_ENDED = ("COMPLETED", "FAILED", "CRASHED")


def environment(**more):
    quick = {"PREFECT_RUNNER_POLL_FREQUENCY": "1", "PREFECT_WORKER_QUERY_SECONDS": "1"}
    path = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    return os.environ | quick | {"PYTHONPATH": path, **more}


@contextlib.contextmanager
def running(module, *arguments, until="", **variables):
    """``python -m module``, interrupted at the end. Its output shows if the test fails."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            cwd=folder,
            env=environment(**variables),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            eventually(lambda: until.encode() in os.pread(output.fileno(), 1 << 20, 0), PATIENCE)
            yield process
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(30)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # the group that it leads
            process.wait()
            output.seek(0)
            print(output.read().decode(errors="replace"))


def deployment(server, name):
    wanted = {"deployments": {"name": {"any_": [name]}}}
    return eventually(lambda: server.post("/deployments/filter", **wanted), PATIENCE)[0]


def runs_of(server, name):
    wanted = {"deployments": {"name": {"any_": [name]}}}
    return server.post("/flow_runs/filter", **wanted, sort="START_TIME_ASC")


def ended_runs(server, name, count):
    """The deployment's runs that have started and ended, once there are ``count`` of them."""

    def look():
        ended = [run for run in runs_of(server, name) if run["state_type"] in _ENDED]
        return len(ended) >= count and ended

    return eventually(look, PATIENCE)


def artifacts(server, run):
    """By the first word of their keys."""
    found = server.post("/artifacts/filter", artifacts={"flow_run_id": {"any_": [run["id"]]}})
    return {artifact["key"].partition("-")[0]: artifact for artifact in found if artifact["key"]}


def events(server, prefix, resource, count):
    """Oldest first, once there are ``count`` of them."""
    wanted = {"event": {"prefix": [prefix]}, "resource": {"id_prefix": [resource]}, "order": "ASC"}

    def look():
        found = server.post("/events/filter", filter=wanted)["events"]
        return len(found) >= count and found

    return eventually(look, PATIENCE)
