"""A real server's automations, and a webhook on loopback."""

import pytest
from prefect import get_client

from savedflow.deployments import run_pipeline
from savedflow.deployments.alerts import apply_alerts
from savedflow.deployments.overview import show_status
from savedflow.deployments.reading import Pipelines
from savedflow.serializer.errors import InvalidArgumentError
from support.prefect_server import eventually
from support.training import export, write_checkpoint
from support.unattended import artifacts


@pytest.fixture
def apply(tmp_path, name, prefect_server):
    """Writes the pipeline, and gives its automations by what they are about."""

    def apply(*lines):
        start = ['checkpoints = "runs"', 'destination = "{{ base }}"', 'template = "template"']
        file = tmp_path / "pipelines.toml"
        file.write_text("\n".join([f"[pipelines.{name}]", *start, "settle = 0", *lines]))
        with get_client(sync_client=True) as client:
            apply_alerts(client, Pipelines(file))
        found = prefect_server.post("/automations/filter")
        return {a["name"].partition(": ")[2]: a for a in found if a["name"].startswith(name)}

    yield apply
    apply()


def test_a_webhook_is_told_which_model_what_happened_and_what_to_do(
    apply, told, name, tmp_path, prefect_server
):
    apply(f'notify = "{name}"', 'stale_after = "10s"')
    file = str(tmp_path / "pipelines.toml")
    write_checkpoint(tmp_path / "runs/ckpt-1.npz", float("nan"))
    run_pipeline(file, name, return_state=True)
    export(tmp_path / "template", 0)
    run_pipeline(file, name, return_state=True)
    state = show_status(file, return_state=True)
    page = artifacts(prefect_server, {"id": str(state.state_details.flow_run_id)})["status"]["data"]
    assert (state.name, f"| {name} |  | never, STALE | 1 checkpoint" in page) == ("Unhealthy", True)

    eventually(lambda: len(told) == 3)
    expected = {
        "a run failed": [f"pipelines.{name}.template", "/runs/flow-run/"],
        "a version was refused": ["ckpt-1.npz", "'variable_1'", "earlier checkpoint"],
        "nothing new was published": [
            f"{tmp_path}/{{{{ base }}}}",
            "10 seconds",
            "savedflow status",
        ],
    }
    for what, words in expected.items():
        assert [word for word in [name, *words] if word not in told[f"{name}: {what}"]] == []


def test_automations_follow_the_file(apply, told, name):
    notify, silence = f'notify = "custom-webhook/{name}"', "nothing new was published"
    first = apply(notify, 'stale_after = "1h"')
    assert len(first) == 3
    assert apply(notify, 'stale_after = "1h"') == first
    changed = apply(notify, 'stale_after = "2h"')[silence]
    assert (changed["id"], changed["trigger"]["within"]) == (first[silence]["id"], 7200)
    with pytest.raises(InvalidArgumentError, match=rf"line 6, .*notify.*Did you mean '{name}'"):
        apply(f'notify = "{name}x"')
    assert apply(notify).keys() == first.keys() - {silence}
    assert apply() == {}
