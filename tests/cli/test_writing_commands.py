import shutil
import socket
import subprocess
import sys

import pytest

import savedflow as sf
from savedflow.protos.saved_model_pb2 import SavedModel
from support import models
from support.command import savedflow
from support.versions import Scorer

FACTORY = """
import numpy as np, savedflow as sf
from sizes import SIZE

def build():
    print("building")
    model = sf.Module()
    model.w = sf.Variable(np.ones(SIZE))
    return model

def broken():
    return {}["epochs"]

def leaving():
    raise SystemExit(0)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "my project").mkdir()
    (folder / "model_code.py").write_text(FACTORY)
    (folder / "sizes.py").write_text("SIZE = 3")
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return folder


@pytest.mark.parametrize("factory", ["model_code:build", "../my project/model_code.py:build"])
def test_export_builds_and_saves(project, factory, prefect_server):
    for name, flags in [("direct", ["--direct"]), ("flow", [])]:
        report = savedflow("export", factory, name, "--layout=savedmodel", "--json", *flags).json
        assert sf.load(report["destination"]).w.shape == (3,)


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        ("model_code.py", "names no function"),
        ("model_code.py:biuld", "It defines: build, broken"),
        ("absent.py:build", "absent.py does not exist"),
        ("absent:build", "no module 'absent'"),
        ("model_code.py:leaving", "with SystemExit: 0. Put what only its script"),
        ("model_code.py:SIZE", "is not a function"),
        ("model_code.py:broken", "model_code.py, line 12, with KeyError: 'epochs'"),
    ],
)
def test_export_explains_a_bad_factory(project, factory, message):
    assert message in savedflow("export", factory, "out", "--direct", status=1).err
    assert not (project / "out").exists()


def test_recursive_goes_on_past_failures_and_resumes(tmp_path):
    for number, name in enumerate(["a/2", "a/10", "b c/deep/model", "broken", "graphless"]):
        models.foreign_model(tmp_path / "in" / name, models.arrays(number))
    models.store_model(tmp_path / "in/archive")
    models.flip(tmp_path / "in/broken/variables/variables.data-00000-of-00001")
    (tmp_path / "in/graphless/saved_model.pb").unlink()
    command = ("convert", tmp_path / "in", tmp_path / "in/out", "--recursive", "--direct")
    first = savedflow(*command, "--json", status=1).json["models"]
    assert [(row["model"], row["result"]) for row in first] == [
        *((name, "converted") for name in ("a/2", "a/10", "archive", "b c/deep/model")),
        *(("broken", "failed"), ("graphless", "failed")),
    ]
    for name in ("broken", "graphless", "a/2"):
        shutil.rmtree(tmp_path / "in" / name)
    models.foreign_model(tmp_path / "in/broken")
    models.foreign_model(tmp_path / "in/a/2", models.arrays(9))
    assert "1 failed, 3 already converted, 1 converted." in savedflow(*command, status=1).out
    assert "1 converted, 4 already converted." in savedflow(*command, "--overwrite").out
    assert models.content(tmp_path / "in/out/a/2") == models.content(tmp_path / "in/a/2")


def process(*arguments):
    command = [sys.executable, "-m", "savedflow", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_failed_flow_prints_one_message(tmp_path, prefect_server):
    done = process("convert", tmp_path / "absent", tmp_path / "out")
    message = f"savedflow: {tmp_path}/absent does not exist. Check the path.\n"
    assert (done.returncode, done.stdout, done.stderr) == (1, "", message)


def test_a_server_that_is_down_is_named(tmp_path, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and refusing connections
        address = f"127.0.0.1:{closed.getsockname()[1]}/api"
        monkeypatch.setenv("PREFECT_API_URL", f"http://me:hunter2@{address}")
        done = process("convert", models.foreign_model(tmp_path / "m"), tmp_path / "out")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert f"http://***@{address}" in done.stderr
    assert "--direct" in done.stderr


def test_storage_options_are_never_echoed(tmp_path):
    failed = savedflow("show", "memory://m", "--storage-options", "key=hunter2", status=1)
    assert ("JSON object" in failed.err, "hunter2" in failed.err) == (True, False)


def test_recursive_resumes_by_what_its_repairs_would_write(tmp_path):
    graph = models.foreign_model(tmp_path / "in/m") / "saved_model.pb"
    message = SavedModel.FromString(graph.read_bytes())
    message.meta_graphs[0].graph_def.node[0].device = "/device:GPU:0"
    graph.write_bytes(message.SerializeToString())
    command = ("convert", tmp_path / "in", tmp_path / "out", "--recursive", "--direct")
    savedflow(*command)
    assert "1 converted." in savedflow(*command, "--clear-devices", "--overwrite").out
    assert "1 already converted." in savedflow(*command, "--clear-devices").out


def test_recursive_tells_what_was_not_checked_and_skips_no_required_answers(tmp_path):
    sf.save(Scorer(1), tmp_path / "in/m")
    (tmp_path / "in/m.answers.npz").touch()
    command = ("convert", tmp_path / "in", tmp_path / "out", "--recursive", "--direct")
    assert "Warning: m: There is m.answers.npz" in savedflow(*command).out
    assert "1 failed." in savedflow(*command, "--answers", "required", status=1).out


def test_an_archive_that_is_named_like_an_onnx_file_is_pointed_out(project):
    named, plain = (savedflow("export", "model_code:build", x, "--direct") for x in ("m.onnx", "m"))
    assert "give --layout onnx" in named.out
    assert "onnx" not in plain.out.replace(str(project), "")
