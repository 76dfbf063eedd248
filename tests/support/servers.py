"""Object stores for tests, each a process on loopback that lasts as long as the test session."""

import atexit
import base64
import contextlib
import functools
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request

import pytest

KEY, SECRET = "test-access-key", "test-secret-value"
_START_SECONDS = 400


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def require_program(name):
    if not shutil.which(name):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name} on PATH")


def serve(command, port, environment=None, ready="/"):
    """Run ``command`` in an empty folder until this process ends; gives its URL once it answers."""
    folder = tempfile.mkdtemp(prefix="savedflow-test-server-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    process = subprocess.Popen(
        command,
        cwd=folder,
        env={**os.environ, **(environment or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    atexit.register(process.wait)
    atexit.register(process.kill)
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            try:
                urllib.request.urlopen(url + ready, timeout=5).close()
                return url
            except urllib.error.HTTPError as answer:
                if answer.code < 500:
                    return url
        time.sleep(0.1)
    pytest.fail(f"{' '.join(command)} did not start")


def uses_minio():
    return bool(os.environ.get("CI") or shutil.which("minio"))


@functools.cache
def s3_options():
    return start_s3(KEY, SECRET)


def start_s3(key, secret):
    """MinIO if it is on PATH, which CI requires, and otherwise moto."""
    port = free_port()
    if uses_minio():
        require_program("minio")
        command = ["minio", "server", "data", "--quiet", "--certs-dir", "certs"]
        environment = {
            "MINIO_ROOT_USER": key,
            "MINIO_ROOT_PASSWORD": secret,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command += ["--address", f"127.0.0.1:{port}"]
        url = serve(command, port, environment, ready="/minio/health/cluster")
    else:
        url = serve([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)], port)
    region = {"region_name": "us-east-1"}
    return {"key": key, "secret": secret, "endpoint_url": url, "client_kwargs": region}


@functools.cache
def azure_options():
    require_program("azurite-blob")
    port, key = free_port(), base64.b64encode(SECRET.encode()).decode()
    command = ["azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", str(port), "--silent"]
    command += ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck"]
    url = serve(command, port, {"AZURITE_ACCOUNTS": f"tester:{key}"})
    account = f"AccountName=tester;AccountKey={key};BlobEndpoint={url}/tester"
    return {"connection_string": f"DefaultEndpointsProtocol=http;{account};"}


@functools.cache
def gcs_options():
    require_program("gcp-storage-emulator")
    port = free_port()
    command = ["gcp-storage-emulator", "start", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--in-memory", "--quiet"]
    return {"token": "anon", "project": "test", "endpoint_url": serve(command, port)}
