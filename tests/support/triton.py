"""The real tritonserver and tritonclient, from an environment of their own (make test-triton)."""

import contextlib
import functools
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import requests

from support.onnx_models import X
from support.servers import free_port

_START_SECONDS = 120
_DESCRIBE = """
import json, sysconfig
paths = [sysconfig.get_path("platlib"), sysconfig.get_config_var("LIBDIR")]
print(json.dumps([*paths, sysconfig.get_python_version()]))
"""
_PARSE = """
import json, sys
from google.protobuf import json_format, text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig
found = (text_format.Parse(text, ModelConfig()) for text in json.load(sys.stdin))
print(json.dumps([json_format.MessageToDict(m, preserving_proto_field_name=True) for m in found]))
"""


def _python(script, given=None):
    python = Path(os.environ.get("SAVEDFLOW_TEST_TRITON", "absent"), "python")
    if not python.with_name(".installed").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Triton: make test-triton")
    command = [python, "-I", "-c", script]
    done = subprocess.run(command, input=json.dumps(given), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@functools.cache
def _installation():
    return _python(_DESCRIBE)


def parsed(*texts):
    """As tritonclient's own message reads each configuration."""
    return _python(_PARSE, texts)


def _backends(folder):
    packages, *_, version = _installation()
    shipped = Path(packages, "pytriton/tritonserver")
    stub = shipped / "python_backend_stubs" / version / "triton_python_backend_stub"
    if not folder.exists():
        for backend in ("python", "onnxruntime"):
            (folder / backend).mkdir(parents=True)
        for file in [*(shipped / "backends/python").glob("*.*"), stub]:
            shutil.copy(file, folder / "python")
        shutil.copy(Path(__file__).with_name("triton_backend.py"), folder / "onnxruntime/model.py")
    return folder


class Triton:
    def __init__(self, port):
        self.url, self._session = f"http://127.0.0.1:{port}", requests.Session()
        self._session.trust_env = False
        self._session.headers["Connection"] = "close"  # Triton waits for open ones when it stops

    def is_ready(self):
        with contextlib.suppress(requests.ConnectionError):
            return self._session.get(f"{self.url}/v2/health/ready", timeout=60).ok
        return False

    def infer(self, model, x=X, **parameters):
        """The version that answered, and its output. A failed request raises."""
        request = {
            "inputs": [{"name": "x", "datatype": "FP32", "shape": x.shape, "data": x.tolist()}],
            "outputs": [{"name": "y", "parameters": parameters}],
        }
        answer = self._session.post(f"{self.url}/v2/models/{model}/infer", json=request, timeout=60)
        assert answer.ok, answer.text
        (output,) = answer.json()["outputs"]
        return int(answer.json()["model_version"]), np.reshape(output["data"], output["shape"])


@contextlib.contextmanager
def triton(repository, scratch, mode="poll"):
    """It listens on loopback alone, and exits if any model of the repository fails to load."""
    packages, libraries, _ = _installation()
    port, log = free_port(), scratch / "triton.log"
    command = [
        Path(packages, "pytriton/tritonserver/bin/tritonserver"),
        f"--model-repository={repository}",
        f"--backend-directory={_backends(scratch / 'backends')}",
        f"--model-control-mode={mode}",
        *(["--repository-poll-secs=1"] if mode == "poll" else []),
        "--backend-config=python,shm-default-byte-size=1048576",
        "--disable-auto-complete-config",
        "--http-address=127.0.0.1",
        f"--http-port={port}",
        *(f"--allow-{name}=false" for name in ("grpc", "metrics", "sagemaker", "vertex-ai")),
    ]
    environment = {
        "PATH": f"{os.environ['SAVEDFLOW_TEST_TRITON']}:{os.defpath}",  # for its packages
        "LD_LIBRARY_PATH": f"{packages}/nvidia_pytriton.libs:{libraries}",
        "OPENBLAS_NUM_THREADS": "1",
    }
    with log.open("w") as output:
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
    try:
        server, deadline = Triton(port), time.monotonic() + _START_SECONDS
        while not server.is_ready():
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield server
    finally:
        process.send_signal(signal.SIGTERM)  # so that it frees its shared memory
        try:
            process.wait(60)
        finally:
            process.kill()
