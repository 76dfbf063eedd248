import re
import threading

import numpy as np
import prefect
import pytest
from markdown_it import MarkdownIt
from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import PrefectException

import savedflow as sf
from savedflow import flows
from savedflow.flows.presenting import artifacts as sending
from savedflow.flows.presenting import markdown
from savedflow.releases.outcomes import RefusedError
from savedflow.serializer.errors import MismatchError
from support.command import savedflow
from support.prefect_server import eventually
from support.training import Scaler, export, served, write_checkpoint
from support.unattended import artifacts, events

NAN = float("nan")


def runs(server, tag):
    return sorted(server.flow_runs(tag), key=lambda run: run["start_time"])


@pytest.mark.parametrize(
    "name",
    [
        *("a|b", "a\\|b", "<img src=x>", "![x](http://127.0.0.1/x)", "**a** _b_ `c` ~~d~~"),
        *("__init__", "serving_default", "&lt;", "# a", "a\\"),
    ],
)
def test_a_name_stays_text_in_markdown(name):
    tokens = MarkdownIt("js-default", {"html": True}).parse(markdown.table(["h"], [[name]]))
    _, cell = (token.children for token in tokens if token.type == "inline")
    assert [(child.type, child.content) for child in cell] == [("text", name)]


def test_a_name_cannot_break_a_line_or_become_a_link():
    assert markdown.text("a\n\nb\x1b[2J") == r"a b\\x1b\[2J"
    assert markdown.text("http://a www.b.c d@e.f") == r"http\://a www\.b.c d\@e.f"


def test_each_outcome_has_its_state_report_and_event(tmp_path, tag, prefect_server):
    base, template = tmp_path / "models/Größe 1", export(tmp_path / "template", 0)
    for step, value in enumerate([1, 2, NAN], 1):
        write_checkpoint(tmp_path / f"run/ckpt-{step}.npz", value)
    np.savez(tmp_path / "run/other.npz", v=np.ones(2))

    def publish(name):
        return flows.publish_model(tmp_path / "run" / name, base, template=template)

    assert [publish(f"ckpt-{step}.npz").version for step in (1, 2, 2)] == [1, 2, 2]
    with pytest.raises(RefusedError):
        publish("ckpt-3.npz")
    with pytest.raises(MismatchError):
        publish("other.npz")
    assert flows.rollback_model(base).live == 1

    found = runs(prefect_server, tag)
    assert [(run["state_name"], run["state_type"]) for run in found] == [
        *[("Published", "COMPLETED")] * 2,
        ("Unchanged", "COMPLETED"),
        *[("Refused", "FAILED")] * 2,
        ("RolledBack", "COMPLETED"),
    ]
    assert found[1]["name"] == "publish run/ckpt-2.npz to models/Größe 1"
    _, second, same, diverged, other, back = (artifacts(prefect_server, run) for run in found)
    assert second["progress"]["data"] == 100
    size = re.fullmatch(r"(.+) of \1", second["progress"]["description"])[1]
    assert f"| Size | {size} |" in second["report"]["data"]
    assert all(artifact["key"].startswith(f"{kind}-gr-e-1-") for kind, artifact in second.items())
    for words in (
        "Published version 2",
        "serving_default",
        "float32",
        "/s",
        "finite",
        "1 of 1 tensors",
    ):
        assert words in second["report"]["data"]
    assert "same as version 2" in same["report"]["data"]
    assert "| finite | failed |" in diverged["report"]["data"]
    assert "does not fit" in other["report"]["data"]
    assert re.findall(r"\n\| (\d) \| (\w+)", back["versions"]["data"]) == [
        ("2", "withdrawn"),
        ("1", "live"),
    ]
    assert back["versions"]["key"] == second["versions"]["key"]

    sent = events(prefect_server, "savedflow.version.", f"savedflow.base.{base}", 5)
    assert [(e["event"].rpartition(".")[2], e["payload"].get("version")) for e in sent] == [
        *(("published", 1), ("published", 2), ("refused", None), ("refused", None)),
        ("rolled-back", 1),
    ]
    assert sent[2]["payload"]["gates"] == ["finite"]


def test_progress_shows_while_the_run_goes_on(tag, prefect_server, monkeypatch):
    monkeypatch.setattr(sending, "PROGRESS_SECONDS", 0.05)
    told = []

    @prefect.flow
    def slow():
        (run,) = prefect_server.flow_runs(tag)
        with sending.Artifacts().progress(lambda *now: told.append(now)) as progress:
            progress(2_000_000, 8_000_000)
            bar = eventually(lambda: artifacts(prefect_server, run))["progress"]
            progress(8_000_000, 8_000_000)
        return bar, artifacts(prefect_server, run)["progress"]

    shown = [(bar["data"], bar["description"]) for bar in slow()]
    assert shown == [(25, "2.0 MB of 8.0 MB"), (100, "8.0 MB of 8.0 MB")]
    assert len(told) == 2


def test_a_server_that_refuses_artifacts_fails_no_run(tmp_path, tag, monkeypatch):
    def refuse(*_):
        raise PrefectException("no")

    monkeypatch.setattr(SyncPrefectClient, "create_artifact", refuse)
    assert flows.publish_model(Scaler(2), tmp_path / "base").version == 1


def test_called_inside_another_flow_it_gives_its_plain_result(tmp_path, tag):
    @prefect.flow
    def own():
        return flows.publish_model.fn(Scaler(2), tmp_path / "base").version

    assert own() == 1


def test_watching_gives_each_checkpoint_a_run(tmp_path, tag, prefect_server):
    template, folder, base = export(tmp_path / "template", 0), tmp_path / "run", tmp_path / "base"
    for step, value in enumerate([1, NAN, 3], 1):
        write_checkpoint(folder / f"ckpt-{step}.npz", value)
    options = {"template": template, "policy": "all", "settle": 0}
    report = flows.watch_checkpoints(folder, base, gates=sf.Gates(), **options)
    assert ([r.version for r in report.published], report.refused[0].step) == ([1, 2], 2)
    assert served(base) == 3
    parent, *own = runs(prefect_server, tag)
    assert [run["state_name"] for run in own] == ["Published", "Refused", "Published"]
    assert own[0]["parameters"]["source"] == str(folder / "ckpt-1.npz")
    assert "| ckpt-2.npz | refused |" in artifacts(prefect_server, parent)["report"]["data"]
    converted = flows.watch_checkpoints(
        folder, tmp_path / "all", convert="zarr", template=template, settle=0
    )
    assert (len(converted.converted), served(tmp_path / "all/ckpt-3")) == (1, 3)
    page = artifacts(prefect_server, runs(prefect_server, tag)[-1])["report"]["data"]
    assert "| serving_default | input | x |" in page


def test_an_idle_watch_creates_no_run(tmp_path, tag, prefect_server, monkeypatch):
    export(tmp_path / "run/export-1", 1)
    polls, wait = [], threading.Event.wait

    def count_polls(event, seconds=None):
        if seconds != 0.0123:
            return wait(event, seconds)
        polls.append(seconds)
        if len(polls) == 5:
            event.set()
        return False

    monkeypatch.setattr(threading.Event, "wait", count_polls)
    done = savedflow(
        "watch", tmp_path / "run", tmp_path / "base", "--settle=0", "--interval=0.0123"
    )
    assert "export-1: published" in done.out
    assert [run["state_name"] for run in prefect_server.flow_runs(tag)] == ["Published"]
