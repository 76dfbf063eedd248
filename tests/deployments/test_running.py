import shutil

import numpy as np
import pytest

from savedflow.deployments import run_pipeline
from support.prefect_server import eventually
from support.training import export, write_checkpoint
from support.unattended import artifacts, events
from support.watching import write_answers


@pytest.fixture
def sweep(tmp_path, tag, prefect_server):
    """Runs a pipeline, and gives its state, its report's page and a test of its log."""
    export(tmp_path / "template", 0)

    def sweep(*lines):
        start = ['checkpoints = "runs"', 'destination = "base"', 'template = "template"']
        file = tmp_path / "pipelines.toml"
        file.write_text("\n".join(["[pipelines.scorer]", *start, "settle = 0", *lines]))
        state = run_pipeline(str(file), "scorer", return_state=True)
        run = {"id": str(state.state_details.flow_run_id)}

        def has_logged(words):
            logs = prefect_server.post("/logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}})
            return any(words in log["message"] and log["level"] >= 30 for log in logs)

        page = artifacts(prefect_server, run).get("report", {}).get("data")
        return state, page, lambda words: eventually(lambda: has_logged(words))

    return sweep


def test_a_pipeline_publishes_for_triton(sweep, tmp_path):
    pytest.importorskip("onnx")
    write_checkpoint(tmp_path / "runs/ckpt-1.npz", 1)
    assert sweep('server = "triton"', 'signature = "serving_default"')[0].name == "Published"
    assert (tmp_path / "base/1/model.onnx").exists()
    assert "onnxruntime" in (tmp_path / "base/config.pbtxt").read_text()


def test_a_missing_folder_is_a_warning(sweep):
    state, page, logged = sweep()
    assert state.name == "FolderMissing"
    assert "does not exist" in state.message
    assert "does not exist" in page
    assert logged("does not exist")


def test_required_answers_are_missed_with_an_event_and_then_checked(
    sweep, tmp_path, prefect_server
):
    required = ('gates.answers = "required"', "answers_timeout = 0")
    write_checkpoint(tmp_path / "runs/ckpt-1.npz", 0)
    assert sweep(required[0])[0].name == "Waiting"
    state, _, _ = sweep(*required)
    assert (state.name, "did not come" in state.message) == ("Refused", True)
    (event,) = events(prefect_server, "savedflow.version.refused", f"savedflow.base.{tmp_path}", 1)
    assert event["payload"]["gates"] == ["answers"]
    write_answers(tmp_path / "runs/ckpt-1.npz", 0)  # as the template's weights would give
    state, page, logged = sweep(*required)
    assert "| ckpt-1.npz | published | 1 | inconclusive |" in page
    assert "template" in page.partition("### Warnings")[2]
    assert logged(state.result().published[0].warnings[0])


def test_late_answers_that_differ_fail_the_run_with_an_event(sweep, tmp_path, prefect_server):
    write_checkpoint(tmp_path / "runs/ckpt-1.npz", 1)
    assert sweep()[0].name == "Published"
    write_answers(tmp_path / "runs/ckpt-1.npz", 2)
    state, _, logged = sweep()
    assert state.is_failed()
    assert logged("version 1")
    (event,) = events(prefect_server, "savedflow.version.refused", f"savedflow.base.{tmp_path}", 1)
    assert "rollback" in event["payload"]["reason"]


def test_a_run_that_publishes_some_leads_with_what_is_live(sweep, tmp_path, prefect_server, tag):
    for step, value in enumerate([1, float("nan"), 3], 1):
        write_checkpoint(tmp_path / f"runs/ckpt-{step}.npz", value)
    np.savez(tmp_path / "runs/ckpt-4.npz", other=np.ones(2))
    write_checkpoint(tmp_path / "runs/stepless.npz", 5)
    state, page, logged = sweep('policy = "all"', 'order = "step"')
    assert (state.name, state.is_completed()) == ("PartlyRefused", True)
    assert state.message.startswith("Live after this run: version 2.")
    assert page.index("resume it from an earlier checkpoint") < page.index("--waive finite")
    sent = events(prefect_server, "savedflow.version.refused", f"savedflow.base.{tmp_path}", 3)
    assert sorted(event["payload"]["source"] for event in sent) == [
        str(tmp_path / f"runs/{name}.npz") for name in ("ckpt-2", "ckpt-4", "stepless")
    ]
    assert logged("stepless")
    assert "Traceback" not in log_of(prefect_server, tag)

    idle = {"id": str(sweep('policy = "all"')[0].state_details.flow_run_id)}
    assert "| 2 | live |" in artifacts(prefect_server, idle)["versions"]["data"]


def test_a_wrong_setting_is_named_with_its_file_in_one_event(sweep, tmp_path, prefect_server, tag):
    write_checkpoint(tmp_path / "runs/ckpt-1.npz", 1)
    shutil.rmtree(tmp_path / "template")
    state, _, logged = sweep()
    place = f"{tmp_path}/pipelines.toml, line 4, pipelines.scorer.template"
    assert (state.is_failed(), place in state.message) == (True, True)
    assert logged(place)
    assert "Traceback" not in log_of(prefect_server, tag)
    sent = events(prefect_server, "savedflow.run.failed", "savedflow.", 1)
    assert [place in e["payload"]["reason"] for e in sent if str(tmp_path) in str(e)] == [True]


def log_of(server, tag):
    runs = {"any_": [run["id"] for run in server.flow_runs(tag)]}
    return str(server.post("/logs/filter", logs={"flow_run_id": runs}))
