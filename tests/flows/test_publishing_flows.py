import inspect

import numpy as np
import prefect
import pytest

import savedflow as sf
from savedflow import flows
from savedflow.serializer.direct import running
from savedflow.serializer.errors import MismatchError
from savedflow.serializer.storage import retries
from support.versions import Scorer, children, score


@pytest.mark.parametrize("name", ["publish", "rollback"])
def test_a_flow_takes_what_its_call_takes(name):
    taken = dict(inspect.signature(getattr(flows, f"{name}_model").fn).parameters)
    taken.pop("dask", None)
    assert taken == dict(inspect.signature(getattr(sf, name)).parameters)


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


def test_publishing_flows_and_their_calls_run_the_same_steps(tmp_path, tag, monkeypatch):
    by_call, by_flow, enter = [], [], retries.operation_retries

    def job(publish, rollback, folder):
        base = folder / "base"
        assert publish(Scorer(2), base, archive=folder / "archive").version == 2
        with pytest.raises(sf.RefusedError, match="finite"):
            publish(Scorer(np.nan), base)
        assert rollback(base).withdrawn == (2,)
        assert (children(base), children(folder / "archive")) == (["1"], ["2"])

    def note_step(attempt):
        by_call.append(attempt.func.__name__)
        return attempt()

    def note_task(enabled):
        by_flow.append(prefect.context.TaskRunContext.get().task.fn.__name__)
        return enter(enabled)

    for folder in ("calls", "flows"):
        sf.publish(Scorer(1), tmp_path / folder / "base")
    monkeypatch.setattr(running, "retry_step", note_step)
    monkeypatch.setattr(retries, "operation_retries", note_task)
    job(sf.publish, sf.rollback, tmp_path / "calls")
    job(flows.publish_model, flows.rollback_model, tmp_path / "flows")
    side_by_side = {"copy_assets", "write_metadata", "write_variables"}
    assert sorted(by_flow) == sorted(by_call)
    assert [s in side_by_side or s for s in by_flow] == [s in side_by_side or s for s in by_call]
