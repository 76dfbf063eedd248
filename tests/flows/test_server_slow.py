import os
import sqlite3
import subprocess
import sys
from contextlib import closing

from support import models


def test_a_temporary_server_keeps_every_task_run(tmp_path):
    models.store_model(tmp_path / "m")
    script = "from savedflow import flows; flows.convert_model('m', 'copy')"
    environment = os.environ | {"PREFECT_HOME": str(tmp_path / "home")}
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    with closing(sqlite3.connect(tmp_path / "home/prefect.db")) as database:
        assert (
            database.execute("select state_type from task_run").fetchall() == [("COMPLETED",)] * 6
        )
