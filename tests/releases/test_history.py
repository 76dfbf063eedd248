"""Refusals, the timeline as it is printed, and versions that come from another base."""

import json

import numpy as np
import pytest
from rich.cells import cell_len

import savedflow as sf
from savedflow.releases.glance import glance
from savedflow.serializer import errors
from support import models
from support.command import savedflow
from support.versions import Scorer, publish, score


def refuse(base, **options):
    with pytest.raises(sf.RefusedError, match="finite"):
        publish(np.nan, base, **options)


def test_only_recent_refusals_are_kept_and_none_in_the_log(store):
    for number in range(22):
        refuse(store, actor=f"run {number}")
    assert [event.actor for event in sf.history(store).events] == [
        f"run {n}" for n in range(21, 1, -1)
    ]
    assert ([*store.list()], len(store.walk())) == (["_refused"], 20)
    assert (glance(store).live, glance(store).refusal.actor) == (None, "run 21")
    with pytest.raises(errors.NotAModelError, match="was refused"):
        sf.load(store)
    assert publish(1, store).version == 1


def test_a_refusal_that_cannot_be_stored_is_still_raised(tmp_path, caplog):
    (tmp_path / "_refused").write_text("in the way")
    refuse(tmp_path)
    assert "is not in the history" in caplog.text


@pytest.mark.parametrize("data", [b"", b'{"action": "ref', b"\xff", b"[1]", b"{}", b'{"time": 1}'])
def test_a_torn_refusal_is_left_out(tmp_path, data):
    refuse(tmp_path)
    (tmp_path / "_refused/9999999999999-00000000.json").write_bytes(data)
    assert [event.action for event in sf.history(tmp_path).events] == ["refuse"]


def test_a_watchers_mismatch_is_in_the_timeline_and_never_in_a_model(tmp_path):
    template, run = tmp_path / "template", tmp_path / "run"
    sf.save(Scorer(1), template)
    run.mkdir()
    np.savez(run / "ckpt-7.npz", w=np.zeros(9, "float32"))
    options = ["--template", template, "--once", "--direct", "--settle=0", "--actor", "nightly"]
    savedflow("watch", run, tmp_path / "base", *options, status=1)
    (event,) = sf.history(tmp_path / "base").events
    assert (event.action, event.actor, event.source) == (
        "refuse",
        "nightly",
        str(run / "ckpt-7.npz"),
    )
    with pytest.raises(sf.MismatchError):
        sf.publish(run / "ckpt-7.npz", template, template=template)
    assert not (template / "_refused").exists()


def test_a_version_brings_its_metrics_origin_and_step_and_that_step_orders_nothing(tmp_path):
    model, staging, prod, third = (tmp_path / name for name in ("model", "a", "b", "c"))
    sf.save(Scorer(1), model)
    sf.publish(model, staging, step=500, metrics={"auc": 0.9, "loss": 2})
    publish(2, prod, step=900)
    sf.publish(staging, prod, metrics={"loss": 1})
    sf.publish(prod / "2", third)
    for base in (prod, third):
        version = sf.history(base).versions[0]
        assert (version.step, version.origin) == (500, str(model))
        assert version.metrics == {"auc": 0.9, "loss": 1}
    assert publish(3, third, step=10).version == 2
    assert "first made from" in savedflow("show", third).out

    np.savez(
        tmp_path / "other.npz", w=np.ones((3, 1), "float32") * 4, frozen=np.zeros(2, "float32")
    )
    report = sf.publish(tmp_path / "other.npz", third, template=staging / "1")
    assert (report.metrics, report.origin) == ({}, None)


def test_the_commands_roll_out_and_back_and_print_users_words_as_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ["--actor", "[b]ann\x1b[2J", "--reason", "一二三 " * 30 + "\nforged line"]
    for number in (1, 2):
        sf.save(Scorer(number), "model", overwrite=True)
        savedflow("publish", "model", "base", "--label", "canary", "--direct")
        moved = savedflow("promote", "base", "canary", "prod", "--direct", *words)
    assert "is on version 2. It has left 1." in moved.out
    assert "It has left 2." in savedflow("rollback", "base", "--label", "prod", "--direct").out
    savedflow("pin", "base", 2, "--reason", "Evidence")
    refuse("base", label="canary")
    answer = savedflow("run", "base", '{"instances": [[1, 0, 0]]}', "--label", "prod")
    assert json.loads(answer.out) == {"predictions": [[1.0]]}
    assert savedflow("show", "base", "--label", "prod", "--json").json["source"].endswith("1")
    savedflow("sync", "base", "served", "--label", "prod")
    assert score("served") == 1

    assert "latest event is a refusal" in savedflow("show", "base").out
    shown = savedflow("show", "base", "--all").out
    assert max(map(cell_len, shown.splitlines())) <= 100
    for text in ("rollback prod from 2 to version 1", "by [b]ann\\x1b[2J", "\\nforged", "Evidence"):
        assert text in shown
    assert [line.split()[2] for line in shown.splitlines() if line[:2] == "20"] == [
        *("refuse", "pin", "rollback"),
        *("promote", "promote", "publish") * 2,
    ]
    before = models.tree("base")
    assert "plain word" in savedflow("promote", "base", "prod", 2, "--direct", status=1).err
    assert models.tree("base") == before


def test_a_glance_lists_twice_and_reads_one_record(tmp_path, monkeypatch):
    publish(1, tmp_path, label="prod")
    verbs, run = [], sf.Location._run
    monkeypatch.setattr(sf.Location, "_run", lambda *a: verbs.append(a[1]) or run(*a))
    assert glance(sf.Location(tmp_path)).labels == {"prod": 1}
    assert sorted(verbs) == ["list", "list", "read"]
