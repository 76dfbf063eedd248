"""A row in the table of readers is all that a new kind of checkpoint needs."""

import json

import numpy as np
import pytest

import savedflow as sf
from savedflow.serializer.dtypes import DType
from savedflow.serializer.formats.checkpoints import readers
from savedflow.serializer.formats.checkpoints.contents import WeightFile, own_name, read_json
from savedflow.serializer.formats.tensors.ranges import RawTensor
from support.command import savedflow
from support.training import export, served, sources

OPENED = []


def open_toy(file, sibling):
    OPENED.append(name := own_name(file))
    values = RawTensor(sibling(f"{name}-0"), 0, DType.float32, (3,))
    return WeightFile({"w": values}, step=read_json(file)["step"])


@pytest.fixture(autouse=True)
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export("template", 0)
    (run := tmp_path / "run").mkdir()
    for number in (9, 10, 11):
        np.full(3, number, "<f4").tofile(run / f"m-{number}.toy-0")
    for number in (9, 10):  # the last one has no main file yet
        (run / f"m-{number}.toy").write_text(json.dumps({"step": 100 * number}))
    OPENED.clear()
    readers.READERS.append(readers.Reader((".toy",), f"{__name__}:open_toy", r"\.toy-[0-9]$"))
    yield run
    readers.READERS.pop()


def test_every_command_takes_it():
    assert "float32 [3]" in savedflow("show", "run/m-9.toy").out
    assert sf.verify("run/m-9.toy").tensors == 1
    assert sf.diff("run/m-9.toy", "run/m-10.toy").tensors[0].largest == 1
    assert sf.read_variables("run/m-9.toy")["w"][:].tolist() == [9, 9, 9]
    savedflow("convert", "run/m-9.toy", "model", "--template", "template", "--direct")
    assert served("model") == 9


def test_a_publish_opens_it_once_and_knows_its_step():
    report = sf.publish("run/m-9.toy", "base", template="template", durable=False)
    assert (report.step, served("base"), OPENED) == (900, 9, ["m-9.toy"])


def test_a_watch_finds_the_whole_ones_in_order():
    options = ["--once", "--direct", "--settle=0", "--policy=all", "--pattern=m-{step}"]
    savedflow("watch", "run", "base", "--template", "template", *options)
    assert (sources("base"), served("base")) == (["m-9.toy", "m-10.toy"], 10)


def test_a_folder_means_its_only_checkpoint(run):
    (run / "m-9.toy").unlink()
    assert sf.read_variables(run)["w"][0] == 10


def test_errors_list_it():
    assert ", .toy." in savedflow("show", "run/m-11.toy-0", status=1).err


def test_a_tensorflow_prefix_is_no_lightning_checkpoint(tmp_path):
    source = sf.Location(export(tmp_path / "saved", 3)) / "variables"
    for name in source.list():
        (tmp_path / f"model.ckpt.{name.partition('.')[2]}").write_bytes((source / name).read())
    (tmp_path / "model.ckpt").touch()
    assert (
        sf.read_variables(tmp_path / "model.ckpt").keys() == sf.read_variables(source.parent).keys()
    )
