import os
import shutil
import subprocess
import sys

import savedflow as sf
from support import models
from support.pages import ROOT


def demo(folder, **environment):
    shutil.copytree(ROOT / "examples", folder / "examples")
    command = [sys.executable, "examples/demo.py"]
    environment = os.environ | {"MODEL": ""} | environment
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_demo_tells_the_whole_story_with_nothing_else_running(tmp_path):
    out = demo(tmp_path)
    assert "step-30.npz: refused" in out
    assert "[3.0, -2.0] is in cloud 1" in out
    assert out.rstrip().endswith("prefect server start")
    versions = sf.history(tmp_path / "demo-output/models/serving").versions
    assert [version.step for version in versions] == [40, 20, 10]


def test_the_demo_takes_your_own_model(tmp_path, prefect_server):
    own = models.foreign_model(tmp_path / "my model")
    demo(tmp_path, MODEL="my model")
    assert models.content(tmp_path / "demo-output/models/back") == models.content(own)
