"""A staged roll-out on a real Prefect server, with a real ``serve``, browser and webhook."""

import re

import pytest
from playwright.sync_api import expect

import savedflow as sf
from savedflow.deployments import checkpoint_written, deployments_of, run_pipeline
from savedflow.deployments.operating import pin_version, promote_version, rollback_version
from savedflow.deployments.reading import Pipelines
from savedflow.jobs.runner import THREADS
from savedflow.jobs.stages import roll_out
from support.command import savedflow
from support.prefect_server import eventually
from support.training import export, write_checkpoint
from support.unattended import PATIENCE, deployment, ended_runs, running, runs_of

PIPELINE = """
[pipelines.{name}]
checkpoints = "runs"
template = "template"
destination = "base"
cron = "0 0 29 2 *"
settle = 0
durable = false
notify = "{name}"
gates.checks = "checks.py:auc"

[[pipelines.{name}.stages]]
label = "canary"
wait = "2s"
checks = "checks.py:error_rate"

[[pipelines.{name}.stages]]
label = "prod"
approval = true
"""
CHECKS = """
def auc(candidate):
    return 0.8 + candidate.step / 1000

def error_rate(candidate):
    if candidate.version == 3:
        raise ValueError("9% of requests failed")
    return 0.001
"""


@pytest.fixture
def file(tmp_path, name):
    """Version 1 is on both labels."""
    template, base = export(tmp_path / "template", 0), tmp_path / "base"
    sf.publish(template, base, label="canary", metrics={"auc": 0.75}, durable=False)
    sf.promote(base, 1, "prod", durable=False)
    (tmp_path / "checks.py").write_text(CHECKS)
    (tmp_path / "pipelines.toml").write_text(PIPELINE.format(name=name))
    return tmp_path / "pipelines.toml"


def submit(page, button, route):
    """The UI does not try again when the server's database is busy, so a person would."""

    def is_accepted():
        with page.expect_response(f"**/{route}") as sent:
            page.get_by_role("button", name=button).click()
        assert sent.value.ok or sent.value.status == 503, sent.value.text()
        return sent.value.ok

    eventually(is_accepted, PATIENCE)


def test_a_roll_out_is_approved_the_next_is_returned_and_prod_is_rolled_back(
    file, name, told, prefect_server, page
):
    server, base, ui = prefect_server, file.parent / "base", f"{prefect_server.url}/v2"

    def train(step):
        write_checkpoint(place := file.parent / f"runs/ckpt-{step}.npz", step)
        assert checkpoint_written(place)

    def rollout_run(state):
        def found():
            return [run for run in runs_of(server, f"{name}-rollout") if run["state_name"] == state]

        (run,) = eventually(found, PATIENCE)
        return run

    def has_logged(run, words):
        logs = server.post("/logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}})
        return any(words in log["message"] for log in logs)

    with running("savedflow", "serve", file, until="Ready."):
        train(10)
        asking = rollout_run("Suspended")
        eventually(lambda: has_logged(asking, "Finished in state Suspended"), PATIENCE)
    assert asking["name"] == f"roll out {name} version 2"
    assert sf.history(base).labels == {"canary": 2, "prod": 1}

    with running("savedflow", "serve", file, until="Ready."):
        page.route("**/graph-v2*", lambda _: None)  # drawing it would take a core
        page.goto(f"{ui}/runs/flow-run/{asking['id']}")
        page.get_by_role("button", name="Open menu").click()
        page.get_by_role("menuitem", name="Resume").click()
        form = page.get_by_role("dialog")
        for row in ("Version 2 (candidate) Version 1 (current)", "auc 0.81 0.75", "rate 0.001"):
            expect(form.get_by_role("row", name=row)).to_be_visible()
        form.get_by_role("textbox", name="Reason").fill("The canary looks right")
        form.get_by_role("textbox", name="Your name").fill("Ada")
        form.get_by_role("button", name="Select Decision").click()
        page.get_by_role("option", name="approve").click()
        submit(page, "Resume", "resume")
        assert rollout_run("RolledOut")["id"] == asking["id"]
        assert sf.history(base).labels == {"canary": 2, "prod": 2}

        train(20)
        page.goto(f"{ui}/deployments/deployment/{deployment(server, f'{name}-rollback')['id']}/run")
        rollout_run("Returned")
        assert sf.history(base).labels == {"canary": 2, "prod": 2}

        page.get_by_role("textbox", name="reason").fill("Paged at night")
        submit(page, "Submit", "create_flow_run")
        assert ended_runs(server, f"{name}-rollback", 1)[0]["state_name"] == "RolledBack"
    assert sf.history(base).labels == {"canary": 2, "prod": 1}

    eventually(lambda: len(told) >= 2, PATIENCE)
    assert told.keys() == {f"{name}: an approval is waiting", f"{name}: a version was returned"}
    assert asking["id"] in told[f"{name}: an approval is waiting"]
    assert re.search("Version 3 failed at canary.*9% of", told[f"{name}: a version was returned"])

    events = sf.history(base).events[::-1][3:]
    assert [(event.action, event.label, event.version) for event in events] == [
        *[("publish", None, 2), ("hold", None, 2), ("promote", "canary", 2), ("pass", "canary", 2)],
        *[("approve", "prod", 2), ("promote", "prod", 2), ("release", None, 2)],
        *[("publish", None, 3), ("hold", None, 3), ("promote", "canary", 3), ("fail", "canary", 3)],
        *[("rollback", "canary", 2), ("release", None, 3), ("rollback", "prod", 1)],
    ]
    assert all("flow run" in event.actor for event in events)
    shown = " ".join(savedflow("show", base, "--all").out.split())
    for words in ("Ada in flow run", "The canary looks right", "9% of requests", "Paged at night"):
        assert words in shown


def test_stepping_in_cancels_an_approval_that_it_settles(file, name, prefect_server):
    base = file.parent / "base"
    file.write_text(file.read_text().replace('wait = "2s"', ""))
    write_checkpoint(file.parent / "runs/ckpt-1.npz", 1)
    assert "no deployment" in run_pipeline(str(file), name, return_state=True).message
    rolling = deployments_of(file)[1].apply()
    for _ in range(2):
        run_pipeline(str(file), name)
    (asking,) = runs_of(prefect_server, f"{name}-rollout")
    assert (asking["deployment_id"], sf.history(base).labels["prod"]) == (str(rolling), 1)

    roll_out(THREADS, Pipelines(file).resolve(name).rollout, lambda _: None)
    paused = {"type": "PAUSED", "state_details": {"pause_key": f"2-{b'prod'.hex()}"}}
    for state in ({"type": "PENDING"}, {"type": "RUNNING"}, paused):
        prefect_server.post(f"/flow_runs/{asking['id']}/set_state", state=state)

    def states():
        return sorted(run["state_name"] for run in runs_of(prefect_server, f"{name}-rollout"))

    pin_version(str(file), name, 2, reason="For the audit")
    assert (states(), sf.history(base).versions[0].pinned) == (["Paused"], True)
    assert promote_version(str(file), name, "canary", "prod", actor="Ada").version == 2
    assert (states(), sf.history(base).events[0].actor) == (["Outdated", "Scheduled"], "Ada")
    assert rollback_version(str(file), name, "prod").live == 1
