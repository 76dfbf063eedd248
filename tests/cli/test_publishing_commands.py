import json
import subprocess
import sys

import numpy as np
import pytest
from rich.cells import cell_len

import savedflow as sf
from support.command import savedflow
from support.versions import Scorer, children, publish, score


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for value in (1, 2, 3, np.nan):
        sf.save(Scorer(value), f"model {value}", durable=False)


def test_publish_show_pin_and_rollback():
    assert "as version 1 of" in savedflow("publish", "model 1", "base", "--direct").out
    assert "Nothing changed" in savedflow("publish", "model 1", "base", "--direct").out
    savedflow("pin", "base", 1)
    savedflow("publish", "model 2", "base", "--direct", "--step", 20, "--metric", "loss=0.25")
    third = savedflow("publish", "model 3", "base", "--direct", "--keep", 1, "--archive", "zarr")
    assert "Since version 2: 1 of 2 tensors changed." in third.out
    assert "Retired: 2." in third.out
    assert savedflow("rollback", "base", "--direct", "--json").json["withdrawn"] == [3]
    rows = [" ".join(line.split()) for line in savedflow("show", "base").out.splitlines()]
    assert [row.split()[:2] for row in rows[2:11:3]] == [
        ["3", "withdrawn"],
        ["2", "retired"],
        ["1", "live,"],
    ]
    assert rows[6] == "gates: passed; loss=0.25"
    assert not savedflow("unpin", "base", 1, "--json").json["versions"][-1]["pinned"]
    assert savedflow("show", "base", "--json").json["live"] == 1
    assert "serving_default" in savedflow("show", "base/1").out
    assert (children("base"), score("zarr/3")) == (["1"], 3)


def test_the_history_fits_100_columns_and_hides_nothing(tmp_path):
    deep = tmp_path / ("模型" * 30) / ("long folder " * 12).strip()
    sf.save(Scorer(1), deep / "model", signatures={}, durable=False)
    metrics = {f"validation_metric_{n}": n + 0.5 for n in range(12)}
    report = sf.publish(deep / "model", deep / "base", metrics=metrics, step=2**62)
    out = savedflow("show", deep / "base").out
    assert max(map(cell_len, out.splitlines())) <= 100
    assert report.warnings
    facts = [
        report.source,
        "unchecked",
        *report.warnings,
        *(f"{k}={v}" for k, v in metrics.items()),
    ]
    assert [f for f in facts if "".join(f.split()) not in "".join(out.split())] == []


@pytest.mark.parametrize(
    "command", [["convert"], ["publish"], ["watch", "--once", "--settle=0"]], ids=lambda c: c[0]
)
def test_a_source_and_a_destination_each_get_their_own_options(tmp_path, command):
    sf.save(Scorer(5), "in/m", durable=False)
    (tmp_path / "out").mkdir()
    source, other = (json.dumps({"path": str(tmp_path / name)}) for name in ("in", "out"))
    options = ("--source-options", source, "--storage-options", other)
    savedflow(*command, "dir://m", "dir://copy", *options, "--direct")
    assert score("out/copy") == 5


def test_a_refusal_gives_its_reasons_and_its_report():
    refused = savedflow("publish", "model nan", "base", "--direct", "--json", status=1)
    assert "finite: " in refused.err
    assert refused.json["report"]["outcome"] == "refused"
    waived = savedflow("publish", "model nan", "base", "--direct", "--waive", "finite")
    assert "Gate finite, waived" in waived.out


def test_gates_and_retention_from_flags(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "request.json").write_text('{"instances": [[1, 0, 0]]}')
    (tmp_path / "checks.py").write_text(
        "def loss(candidate): return candidate.model.w.numpy().sum()"
    )
    flags = ["--direct", "--examples", "request.json", "--check", "checks.py:loss"]
    flags += ["--keep-best", 1, "--best-by", "loss", "--best-mode", "min"]
    for value in (1, 2):
        savedflow("publish", f"model {value}", "base", *flags)
    assert (
        "tolerance: "
        in savedflow("publish", "model 3", "base", *flags, "--tolerance", 0.1, status=1).err
    )
    assert savedflow("publish", "model 3", "base", *flags, "--json").json["metrics"] == {"loss": 9}
    assert children("base") == ["1", "3"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["publish", "model 1", "base", "--direct", "--metric", "loss"], "NAME=NUMBER"),
        (["publish", "model 1", "base", "--direct", "--keep-best", 2], "the metric"),
        (["publish", "model 1", "base", "--direct", "--examples", "no.json"], "no.json"),
        (["rollback", "base", "--direct"], "does not exist"),
        (["pin", "model 1", 1], "holds one model"),
        (["sync", "base", "served"], "does not exist"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(tmp_path, arguments, words):
    assert words in savedflow(*arguments, status=1).err
    assert len(children(tmp_path)) == 4


def test_sync_keeps_following_without_prefect():
    publish(1, "base")
    assert "serves version 1. Added: 1." in savedflow("sync", "base", "served").out
    code = "import sys; sys.modules['prefect'] = None; from savedflow.cli import main; main()"
    flags = ["sync", "base", "served", "--watch", "--interval", "0.05", "--json"]
    with subprocess.Popen([sys.executable, "-c", code, *flags], stdout=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["live"] == 1
            publish(2, "base")
            assert json.loads(process.stdout.readline())["added"] == [2]
        finally:
            process.kill()


def test_a_direct_publish_imports_no_heavy_library():
    sf.save(Scorer(1), "template")
    np.savez("step-1.npz", w=np.ones((3, 1), "float32") * 2)
    sf.record_answers("step-1.npz", [[1, 1, 1]], [[6]])
    unneeded = r"(prefect|pydantic|zarr|requests|scipy)$|.*(onnx|torch|lora.merging|translation)"
    code = (
        "import re, sys; from savedflow.cli import main; main();"
        f"sys.exit([name for name in sys.modules if re.match({unneeded!r}, name)] or None)"
    )
    flags = ["publish", "step-1.npz", "base", "--template", "template", "--direct"]
    subprocess.run([sys.executable, "-c", code, *flags], check=True)
    assert sf.history("base").versions[0].answers == "passed"
