import asyncio
import base64
import pickle
import subprocess
import sys
import threading

import fsspec
import numpy as np
import prefect
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import savedflow as sf
from savedflow import flows
from savedflow.serializer import errors
from savedflow.serializer.storage.location import Location
from savedflow.serializer.write import writing
from support import models
from support.pages import ROOT
from support.prefect_server import eventually

PASSWORD = "hunter2-in-a-url"
SECRET = "swordfish-in-options"
WEIGHT = 0.123456789


class Scorer(sf.Module):
    def __init__(self):
        self.w = sf.Variable(np.full((3, 1), WEIGHT))
        self.lock = threading.Lock()  # neither copied nor pickled on the way

    @sf.function(input_signature=[sf.TensorSpec([None, 3], "float64")])
    def __call__(self, x):
        return {"score": x @ self.w}


def score(model):
    return model.signatures["serving_default"](x=np.eye(3))["score"].ravel().tolist()


class Vault(MemoryFileSystem):
    """Takes credentials, and quotes them when it refuses."""

    protocol = "vault"

    @classmethod
    def _strip_protocol(cls, path):
        return "/" + path.removeprefix("vault://").rpartition("@")[2].strip("/")

    def pipe_file(self, path, value, **kwargs):
        if "forbidden" in path:
            raise PermissionError(f"{PASSWORD} and {self.storage_options} were refused")
        return super().pipe_file(path, value, **kwargs)


fsspec.register_implementation("vault", Vault, clobber=True)


def model_of_four_batches(folder):
    values = {f"w{number}": np.full(12 << 20, number, "uint8") for number in range(4)}
    return models.foreign_model(folder, values)


def steps_in(runs):
    return sorted(run["name"].partition(":")[0] for run in runs)


def test_each_step_is_a_task_in_the_ui(tmp_path, tag, prefect_server):
    flows.save_model(Scorer(), tmp_path / "archive")
    flows.convert_model(tmp_path / "archive", tmp_path / "served", layout="savedmodel")
    assert score(flows.load_model(tmp_path / "served")) == [WEIGHT] * 3
    assert set(steps_in(prefect_server.task_runs(tag))) == {
        *("trace functions", "open source", "plan", "write variables", "copy assets"),
        *("write metadata", "commit", "read metadata", "read variables", "fetch assets"),
        "restore objects",
    }


@pytest.mark.parametrize("layout", ["zarr", "savedmodel"])
def test_a_storage_that_fails_each_operation_once_gives_a_whole_model(
    tmp_path, tag, prefect_server, monkeypatch, layout
):
    source = model_of_four_batches(tmp_path / "m")
    seen, run = set(), Location._run

    def flaky_run(self, verb, operation):
        def fail_once(store):
            if (verb, self.url) not in seen:
                seen.add((verb, self.url))
                raise ConnectionResetError("the connection was reset")
            return operation(store)

        return run(self, verb, fail_once)

    with monkeypatch.context() as patch:
        patch.setattr(Location, "_run", flaky_run)
        flows.convert_model(source, tmp_path / "flow", layout=layout)
        sf.convert(source, tmp_path / "call", layout=layout)
    assert models.content(tmp_path / "flow") == models.content(source)
    assert models.content(tmp_path / "call") == models.content(source)
    runs = prefect_server.task_runs(tag)
    assert {(run["state_type"], run["run_count"]) for run in runs} == {("COMPLETED", 2)}


@pytest.mark.parametrize("convert", [flows.convert_model, sf.convert], ids=["flow", "call"])
def test_batches_are_written_side_by_side(tmp_path, tag, monkeypatch, convert):
    source = model_of_four_batches(tmp_path / "m")
    all_begun, write, written = threading.Barrier(4, timeout=60), writing._write_shard, []

    def write_once_all_have_begun(*arguments):
        written.append(all_begun.wait())
        return write(*arguments)

    monkeypatch.setattr(writing, "_write_shard", write_once_all_have_begun)
    convert(source, tmp_path / "copy", layout="savedmodel")
    assert len(written) == 4
    assert models.content(tmp_path / "copy") == models.content(source)


def test_damage_fails_the_flow_at_once_and_leaves_nothing(tmp_path, tag, prefect_server):
    models.store_model(tmp_path / "m")
    models.flip(next(tmp_path.glob("m/*/variables.zarr/v*/c.*")))
    with pytest.raises(errors.CorruptModelError, match=r"c\.0\.0 is damaged"):
        flows.convert_model(tmp_path / "m", tmp_path / "copy")
    assert not (tmp_path / "copy").exists()
    assert [run["state_type"] for run in prefect_server.flow_runs(tag)] == ["FAILED"]
    runs = prefect_server.task_runs(tag)
    assert {run["run_count"] for run in runs} == {1}
    assert "commit" not in steps_in(runs)


def test_no_weights_or_secrets_reach_prefect(tag, prefect_server):
    url, options = f"vault://me:{PASSWORD}@{tag}", {"storage_options": {"token": SECRET}}

    @prefect.flow(persist_result=True)
    def parent():
        flows.save_model(Scorer(), f"{url}/a", **options)
        renamed = flows.convert_model.with_options(name="renamed").with_options(retries=0)
        renamed(sf.Location(f"{url}/a", {"token": SECRET}), f"{url}/b", **options)
        assert score(flows.load_model(f"{url}/b", **options)) == [WEIGHT] * 3
        with pytest.raises(errors.AccessDeniedError):
            flows.save_model.with_options(name="denied")(Scorer(), f"{url}/forbidden", **options)
        return "done"

    before = prefect_server.stored_results()
    parent()
    results = [data for name, data in prefect_server.stored_results().items() if name not in before]
    assert {type(pickle.loads(data)) for data in results} == {str}
    assert {run["run_count"] for run in prefect_server.task_runs(tag)} <= {0, 1}
    logged = f"Cannot write vault://***@{tag}/forbidden".encode()
    eventually(lambda: prefect_server.stored_bytes().count(logged) > 3)
    stored, weights = prefect_server.stored_bytes(), np.full(3, WEIGHT).tobytes()
    encoded = [base64.b64encode(weights[shift:])[:12] for shift in range(3)]
    for secret in (PASSWORD.encode(), SECRET.encode(), b"0.12345678", weights, *encoded):
        assert secret not in stored


def test_flows_work_inside_an_async_flow(tmp_path, tag):
    @prefect.flow
    async def parent():
        flows.export_model(Scorer, tmp_path / "m")
        return score(await asyncio.to_thread(flows.load_model, tmp_path / "m"))

    assert asyncio.run(parent()) == [WEIGHT] * 3


def test_the_example_composes_the_tasks_itself(tmp_path, prefect_server):
    models.store_model(tmp_path / "m")
    example = [sys.executable, ROOT / "examples/own_flow.py", "m", "copy 1", "copy 2"]
    subprocess.run(example, cwd=tmp_path, check=True)
    assert models.content(tmp_path / "copy 1") == models.expected()
    assert models.content(tmp_path / "copy 2") == models.expected()


def test_a_path_that_is_not_utf8_goes_through_a_flow(tmp_path, tag):
    source = models.foreign_model(tmp_path / "caf\udce9")
    flows.convert_model(source, tmp_path / "th\udce9")
    assert models.content(tmp_path / "th\udce9") == models.content(source)


def test_storage_options_typed_as_text_are_not_recorded():
    recorded = flows.load_model.serialize_parameters({"storage_options": '{"key": "hunter22"}'})
    assert recorded == {"storage_options": "<str>"}
