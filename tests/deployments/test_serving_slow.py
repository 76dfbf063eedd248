"""Pipelines on a real Prefect server, run by real ``savedflow serve`` and worker processes."""

import itertools
import subprocess
import sys
import uuid
from datetime import UTC, datetime, timedelta
from importlib import resources

import httpx
from prefect import get_client

from savedflow.deployments import checkpoint_written, deployments_of
from support.pages import ROOT
from support.prefect_server import eventually
from support.training import export, served, sources, write_checkpoint
from support.unattended import (
    PATIENCE,
    artifacts,
    ended_runs,
    environment,
    running,
    runs_of,
)

NEVER = 'cron = "0 0 29 2 *"'
FACTORY = "from support.training import Scaler\n\ndef build():\n    return Scaler(7)\n"


def pipeline_file(folder, name, *lines):
    (folder / "model.py").write_text(FACTORY)
    export(folder / "template", 0)
    file = folder / "pipelines.toml"
    file.write_text("\n".join([f"[pipelines.{name}]", 'destination = "base"', *lines]))
    return file


def states(runs):
    return [run["state_name"] for run in runs]


def test_a_schedule_fires_and_publishes_only_what_has_changed(tmp_path, name, prefect_server):
    file = pipeline_file(tmp_path, name, 'factory = "model:build"', 'interval = "15s"')
    with running("savedflow", "serve", file):
        first, second, *_ = ended_runs(prefect_server, name, 2)
    assert states([first, second]) == ["Published", "Unchanged"]
    assert first["auto_scheduled"]
    assert first["name"] == f"run {name}"
    assert first["end_time"] < second["start_time"]
    assert "same as version 1" in second["state"]["message"]
    assert set(artifacts(prefect_server, first)) == {"progress", "report", "versions"}
    assert (served(tmp_path / "base"), len(sources(tmp_path / "base"))) == (7, 1)


def test_downtime_ends_in_one_run(tmp_path, name, prefect_server):
    file = pipeline_file(tmp_path, name, 'model = "template"', NEVER)
    created = deployments_of(file)[0].apply()
    for hours in range(1, 7):
        due = (datetime.now(UTC) - timedelta(hours=hours)).isoformat()
        state = {"type": "SCHEDULED", "state_details": {"scheduled_time": due}}
        prefect_server.post(f"/deployments/{created}/create_flow_run", state=state)
    with running("savedflow", "serve", file):
        ended_runs(prefect_server, name, 1)
    missed = [run for run in runs_of(prefect_server, name) if not run["auto_scheduled"]]
    assert sorted(states(missed)) == ["Published", *["Skipped"] * 5]


def bucket_notification(server, location):
    """Sends the guide's request."""
    guide = (ROOT / "docs/how-to/run-a-pipeline.md").read_text(encoding="utf-8")
    body = guide.partition("--data @- <<EOF\n")[2].partition("\nEOF")[0]
    values = {"$(uuidgen)": uuid.uuid4(), "$(date -u +%FT%TZ)": datetime.now(UTC).isoformat()}
    for variable, value in {**values, "s3://$BUCKET/$KEY": location}.items():
        body = body.replace(variable, str(value))
    headers = {"Content-Type": "application/json"}
    httpx.post(
        f"{server.url}/api/events", content=body, headers=headers, timeout=60
    ).raise_for_status()


def test_an_event_converts_and_a_repeated_event_publishes_once(tmp_path, name, prefect_server):
    file = pipeline_file(tmp_path, name, 'checkpoints = "run"', 'template = "template"', NEVER)
    good, bad = tmp_path / "run/a/ckpt-1.npz", tmp_path / "run/a/ckpt-2.npz"
    write_checkpoint(good, 1)
    with running("savedflow", "serve", file, until="Ready."):
        assert checkpoint_written(tmp_path / "run-other/ckpt-5.npz")  # not this pipeline's
        assert checkpoint_written(good)
        ended_runs(prefect_server, name, 1)
        bucket_notification(prefect_server, good)
        ended_runs(prefect_server, name, 2)
        write_checkpoint(bad, float("nan"))
        assert checkpoint_written("/as/the/trainer/sees/it", pipeline=name)
        ended = ended_runs(prefect_server, name, 3)
    assert states(ended) == ["Published", "Unchanged", "Refused"]
    assert (ended[2]["state_type"], "finite" in ended[2]["state"]["message"]) == ("FAILED", True)
    assert all(a["end_time"] < b["start_time"] for a, b in itertools.pairwise(ended))
    assert sum(not run["auto_scheduled"] for run in runs_of(prefect_server, name)) == 3
    assert (sources(tmp_path / "base"), served(tmp_path / "base")) == (["ckpt-1.npz"], 1)


def test_a_process_worker_runs_the_deployments_of_prefect_yaml(tmp_path, name, prefect_server):
    file = pipeline_file(tmp_path, name, 'checkpoints = "run"', 'template = "template"')
    write_checkpoint(tmp_path / "run/ckpt-4.npz", 4)
    yaml = resources.files("savedflow.deployments") / "prefect.yaml"
    deploy = [
        sys.executable,
        "-m",
        "prefect",
        "--no-prompt",
        "deploy",
        "--prefect-file",
        yaml,
        "--all",
    ]
    chosen = environment(SAVEDFLOW_POOL=name, SAVEDFLOW_FILE=str(file), SAVEDFLOW_PIPELINE=name)
    in_pool = {"work_pools": {"name": {"any_": [name]}}}
    with running("prefect", "worker", "start", "--type", "process", "--pool", name):
        eventually(lambda: prefect_server.post("/work_pools/filter", **in_pool), PATIENCE)
        subprocess.run(deploy, cwd=tmp_path, env=chosen, check=True)
        deployed = {
            d["name"]: d["id"] for d in prefect_server.post("/deployments/filter", **in_pool)
        }
        try:
            assert set(deployed) == {name, "export", "convert", "publish", "watch", "rollback"}
            assert checkpoint_written(tmp_path / "run/ckpt-4.npz")
            parameters = {"source": str(tmp_path / "template"), "base": str(tmp_path / "other")}
            prefect_server.post(
                f"/deployments/{deployed['publish']}/create_flow_run", parameters=parameters
            )
            ended = [ended_runs(prefect_server, own, 1)[0] for own in (name, "publish")]
        finally:
            for created in deployed.values():
                with get_client(sync_client=True) as client:
                    client.delete_deployment(created)
    assert [(run["state_name"], run["work_pool_name"]) for run in ended] == [
        ("Published", name)
    ] * 2
    assert (served(tmp_path / "base"), served(tmp_path / "other")) == (4, 0)
