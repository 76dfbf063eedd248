import shutil
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

import savedflow as sf
from support.command import savedflow
from support.training import Scaler, export, write_checkpoint

NAN = float("nan")
PIPELINES = """
[defaults]
template = "template"
[pipelines.scorer]
checkpoints = "runs"
destination = "base"
[pipelines.new]
checkpoints = "runs"
destination = "not-yet"
stale_after = "1h"
[pipelines.archive]
checkpoints = "runs"
destination = "archives"
convert = "zarr"
[pipelines.unset]
model = "template"
destination = "${NOT_SET_ANYWHERE}"
"""


def publish(base, value, **options):
    return sf.publish(Scaler(value), base, durable=False, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serving")
    publish(folder / "plain", 1)
    publish(folder / "staged", 1, label="prod")
    publish(folder / "staged", 2, label="canary")
    with pytest.raises(sf.RefusedError):
        publish(folder / "staged", NAN)
    export(folder / "foreign/7", 1)
    export(folder / "one model", 1)
    (folder / "notes").mkdir()
    return folder


def test_a_folder_shows_each_of_its_bases(folder):
    found = sf.status(folder)
    assert [(m.name, m.live, m.labels) for m in found.models] == [
        ("foreign", 7, {}),
        ("plain", 1, {}),
        ("staged", 2, {"prod": 1, "canary": 2}),
    ]
    assert (found.ok, "finite" in found.models[2].refusal.reason) == (True, True)
    shown = savedflow("status", folder).out
    assert "prod 1" in shown
    assert "staged: the Scaler being saved was refused. finite:" in shown


def test_a_base_that_cannot_be_read_hides_no_other(folder, tmp_path):
    damaged = shutil.copytree(folder / "plain", tmp_path / "all/damaged")
    (damaged / "_log/00000001.pb").write_bytes(b"damaged")
    places = (damaged.parent, tmp_path / "absent", folder / "one model", folder / "plain")
    *bad, good = savedflow("status", *places, "--json", status=1).json["models"]
    assert (good["live"], good["error"]) == (1, None)
    for model, words in zip(bad, ("00000001.pb", "does not exist", "neither a base"), strict=True):
        assert words in model["error"]


def test_an_old_model_sets_the_exit_status(folder, monkeypatch):
    later = time.time() + 3 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert "3 days, STALE" in savedflow("status", folder / "plain", "--max-age=1d", status=1).out
    assert "STALE" not in savedflow("status", folder / "plain", "--max-age=4d").out
    assert "--max-age cannot be 'old'" in savedflow("status", folder, "--max-age=old", status=1).err


def test_prometheus_reads_back_any_name(folder, tmp_path):
    base = shutil.copytree(folder / "staged", tmp_path / 'a"b\\n\nc} 1')
    text = savedflow("status", base, base, "--prometheus").out
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    assert {sample.labels["model"] for sample in samples} == {base.name}
    labelled = [(s.labels["label"], s.value) for s in samples if "label" in s.labels]
    assert sorted(labelled) == [("canary", 2), ("prod", 1)]
    assert [s.value for s in samples if s.name == "savedflow_up"] == [1]


def test_a_pipeline_file_shows_how_far_each_model_is_behind(tmp_path):
    (file := tmp_path / "pipelines.toml").write_text(PIPELINES)
    runs = tmp_path / "runs"
    options = ("--template", export(tmp_path / "template", 0), "--once", "--settle=0", "--direct")

    def train(step, value):
        write_checkpoint(runs / f"ckpt-{step}.npz", value)

    def models():
        return {m["name"]: m for m in savedflow("status", file, "--json", status=1).json["models"]}

    for step in (10, 20):  # the second changes nothing, and so is served
        train(step, 1)
        savedflow("watch", runs, tmp_path / "base", *options)
    savedflow("watch", runs, tmp_path / "archives", "--convert=zarr", *options)
    assert [models()[name]["behind"]["checkpoints"] for name in ("scorer", "archive")] == [0, 0]
    train(30, 2)
    train(40, 3)
    found = models()
    lag = found["scorer"]["behind"]
    assert (lag["checkpoints"], lag["steps"], lag["newest"]) == (2, 30, "ckpt-40.npz")
    assert [found[name]["behind"]["checkpoints"] for name in ("new", "archive")] == [4, 2]
    assert [name for name, model in found.items() if model["stale"]] == ["new"]
    assert "NOT_SET_ANYWHERE" in found["unset"]["error"]

    savedflow("watch", runs, tmp_path / "base", *options)
    assert models()["scorer"]["behind"]["checkpoints"] == 0
    sf.rollback(tmp_path / "base")
    assert models()["scorer"]["behind"]["checkpoints"] == 2


def test_a_base_that_is_named_by_a_number_hides_no_other(folder, tmp_path):
    for name in ("2024", "ranker"):
        shutil.copytree(folder / "plain", tmp_path / name)
    assert [(m.name, m.live) for m in sf.status(tmp_path).models] == [("2024", 1), ("ranker", 1)]
