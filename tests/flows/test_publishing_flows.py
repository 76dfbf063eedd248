import numpy as np
import pytest
from prefect.utilities.schema_tools import validate

import savedflow as sf
from savedflow import flows
from savedflow.serializer.errors import MismatchError
from support.versions import Scorer, children, score


def test_the_flows_fill_a_template(tmp_path, tag):
    template, source = tmp_path / "template", tmp_path / "step_7.npz"
    sf.save(Scorer(1), template, durable=False)
    np.savez(source, kernel=np.full((3, 1), 3, "float32"))
    filled = {"template": template, "matching": sf.Matching(mapping={"w": "kernel"})}
    converted = flows.convert_model(source, tmp_path / "model", **filled)
    published = flows.publish_model(source, tmp_path / "base", **filled)
    assert (score(tmp_path / "model"), score(tmp_path / "base")) == (3, 3)
    assert (converted.match.variables, published.step) == (published.match.variables, 7)
    with pytest.raises(MismatchError, match="unused: kernel"):
        flows.publish_model(source, tmp_path / "base", template=template)


def test_publishing_takes_json_and_shows_each_step_as_a_task(tmp_path, tag, prefect_server):
    base = tmp_path / "base"
    sf.publish(Scorer(1), base)
    sent = {"keep": {"last": 2}, "gates": {"waive": ["finite"]}, "archive": f"{tmp_path}/archive"}
    schema = flows.publish_model.parameters.model_dump_for_openapi()
    validate({"source": "m", "base": "b", **sent}, schema, raise_on_error=True)
    assert flows.publish_model(Scorer(np.nan), base, **sent).version == 2
    assert flows.rollback_model(base).withdrawn == (2,)
    assert (children(base), children(tmp_path / "archive")) == (["1"], ["2"])
    assert {run["name"].partition(":")[0] for run in prefect_server.task_runs(tag)} == {
        *("open source", "plan version", "copy assets", "write metadata", "write variables"),
        *("commit", "check version", "promote", "plan archive", "retire"),
        *("plan rollback", "withdraw"),
    }


def test_the_history_names_the_flow_runs_that_promote_pin_and_roll_back(
    tmp_path, tag, prefect_server
):
    sf.publish(Scorer(1), tmp_path, label="prod")
    sf.publish(Scorer(2), tmp_path)
    assert flows.promote_model(tmp_path, "2", "prod").previous == 1
    assert flows.pin_model(tmp_path, 2).versions[0].pinned
    assert flows.rollback_model(tmp_path, label="prod", actor="ann").live == 1
    back, *others = sf.history(tmp_path).events[:3]
    runs = {run["name"].split()[0]: run["id"] for run in prefect_server.flow_runs(tag)}
    assert back.actor == "ann"
    assert [event.action for event in others if runs[event.action] in event.actor] == [
        "pin",
        "promote",
    ]
