"""A real Prefect server on loopback, started once for each test process."""

import base64
import functools
import os
import sys
import tempfile
import time
import uuid
from pathlib import Path

import httpx
import pytest

from support import servers

_RECORDER = "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER"


class PrefectServer:
    def __init__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="savedflow-test-prefect-")
        self.home, port = Path(self._folder.name), servers.free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.environment = {"PREFECT_HOME": str(self.home), "PREFECT_API_URL": f"{self.url}/api"}
        own = {
            "PREFECT_SERVER_UI_API_URL": f"{self.url}/api",
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(self.home / "ui"),
            f"{_RECORDER}_BATCH_SIZE": "100",
            f"{_RECORDER}_READ_BATCH_SIZE": "100",
            f"{_RECORDER}_FLUSH_INTERVAL": "1",
        }
        command = [sys.executable, "-m", "prefect", "server", "start", "--port", str(port)]
        servers.serve(
            [*command, "--host", "127.0.0.1"], port, self.environment | own, "/api/health"
        )

    def post(self, path, **body):
        def attempt():
            answer = httpx.post(f"{self.url}/api{path}", json=body, timeout=60)
            return answer.status_code != 503 and answer  # its database is busy

        return eventually(attempt).raise_for_status().json()

    def flow_runs(self, tag):
        return self.post("/flow_runs/filter", flow_runs={"tags": {"all_": [tag]}})

    def task_runs(self, tag):
        """Those that this process ran under ``prefect.tags(tag)``, once all are recorded."""
        from savedflow.tasks.history import wait_until_recorded

        wait_until_recorded()
        return self.post("/task_runs/filter", flow_runs={"tags": {"all_": [tag]}})

    def stored_results(self):
        """The pickle in each file of result storage. Prefect stores a failed flow's error there."""
        return {f.name: base64.b64decode(f.read_bytes()) for f in self.home.glob("storage/*")}

    def stored_bytes(self):
        """The database with its journal, and result storage."""
        database = [file.read_bytes() for file in self.home.glob("prefect.db*")]
        return b"".join([*database, *self.stored_results().values()])


def eventually(look, seconds=120):
    """What ``look`` returns, once that is true."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, f"still {found!r} after {seconds} s"
        time.sleep(0.25)
    return found


@functools.cache
def running_server():
    return PrefectServer()


@pytest.fixture
def prefect_server(monkeypatch):
    """Flows in this process and in its children report to the server during the test."""
    # It resets logging. While a test redirects stderr, absl would then close pytest's.
    import prefect.main  # noqa: F401
    from prefect import settings

    server = running_server()
    for name, value in server.environment.items():
        monkeypatch.setitem(os.environ, name, value)
    chosen = {
        settings.PREFECT_API_URL: server.environment["PREFECT_API_URL"],
        settings.PREFECT_LOCAL_STORAGE_PATH: server.home / "storage",
    }
    with settings.temporary_settings(chosen):
        yield server


@pytest.fixture
def tag(prefect_server):
    """A fresh tag that marks the test's own runs."""
    import prefect

    name = uuid.uuid4().hex
    with prefect.tags(name):
        yield name
