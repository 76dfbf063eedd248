"""A server's folder follows a label, for one base or many, and the server is asked about it."""

import json
import socket
import subprocess
import sys

import pytest

import savedflow as sf
from savedflow.releases import syncing
from savedflow.releases.mirrors import SyncError
from savedflow.releases.request import SyncRequest
from savedflow.releases.servers.status import status_url
from savedflow.serializer import errors
from support import models, web
from support.command import savedflow
from support.versions import publish, score


def served(folder):
    return sorted(int(path.name) for path in folder.glob("[0-9]*"))


@pytest.fixture
def base(tmp_path):
    for number in (1, 2, 3):
        publish(number, tmp_path / "bases/ranker", label="prod" if number < 3 else "canary")
    return tmp_path / "bases/ranker"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "served/ranker"


@pytest.fixture
def server(tmp_path):
    """A stand-in for TF Serving's status API. ``says`` takes a state for each version."""
    (models := tmp_path / "site/v1/models").mkdir(parents=True)

    def says(states, name="ranker", error=""):
        status = {"error_code": "UNKNOWN" if error else "OK", "error_message": error}
        listed = [{"version": str(n), "state": s, "status": status} for n, s in states.items()]
        (models / name).write_text(json.dumps({"model_version_status": listed}))

    with web.serve(tmp_path / "site") as site:
        site.says = says
        yield site


def test_a_folder_follows_a_label_both_ways(base, folder):
    assert sf.sync(base, folder, label="prod").added == (2,)
    sf.promote(base, 3, "prod")
    sf.sync(base, folder, label="prod")
    assert served(folder) == [2, 3]
    sf.rollback(base, label="prod")
    report = sf.sync(base, folder, label="prod")
    assert (report.live, report.added, report.removed, report.warnings) == (2, (), (3,), ())
    sf.promote(base, 1, "prod")
    assert sf.sync(base, folder, label="prod").removed == (2,)
    assert score(folder) == 1


def test_without_a_label_it_warns_and_takes_the_highest(base, folder, caplog):
    assert sf.sync(base, folder).live == 3
    assert "prod (version 2)" in caplog.text


def test_a_path_in_a_logged_warning_stays_text(base, folder):
    odd = base.rename(base.with_name("a\u202eb"))
    command = [sys.executable, "-m", "savedflow", "sync", odd, folder]
    assert rb"a\u202eb" in subprocess.run(command, capture_output=True, check=True).stderr


def test_the_folder_keeps_its_version_while_the_labels_one_is_damaged_or_gone(base, folder):
    sf.sync(base, folder, label="prod")
    sf.rollback(base, label="prod")
    models.flip(base / "1/saved_model.pb")
    with pytest.raises(SyncError, match="damaged"):
        sf.sync(base, folder, label="prod")
    (base / "1/saved_model.pb").unlink()
    with pytest.raises(errors.NotFoundError, match="'prod' is on"):
        sf.sync(base, folder, label="prod")
    assert served(folder) == [2]


def test_a_copy_that_was_stopped_inside_its_graph_is_made_again(base, folder):
    sf.sync(base, folder, label="prod")
    (folder / "2/saved_model.pb").write_bytes(b"")
    assert sf.sync(base, folder, label="prod").added == (2,)
    assert score(folder) == 2


def test_a_higher_version_of_someone_else_stays_and_is_reported(base, folder):
    sf.convert(base / "3", folder / "9", layout="savedmodel")
    with pytest.raises(SyncError, match=r"serves version 9, but .* has version 2 as prod"):
        sf.sync(base, folder, label="prod")
    assert served(folder) == [2, 9]


def test_in_a_folder_of_bases_one_that_fails_holds_up_no_other(base, folder):
    publish(7, base.parent / "a new one")
    sf.save(sf.load(base / "1"), base.parent / "a model")
    with pytest.raises(SyncError, match="a new one has no label 'prod'") as caught:
        sf.sync(base.parent, folder.parent, label="prod")
    assert [part.live for part in caught.value.report.bases] == [None, 2]
    polls = syncing.Sync(SyncRequest(base.parent, folder.parent, label="prod")).follow(0.001)
    assert next(polls).problems
    sf.promote(base.parent / "a new one", 1, "prod")
    publish(8, base.parent / "later", label="prod")
    assert [part.added for part in next(polls).bases] == [(1,), (1,), ()]
    assert [score(path) for path in sorted(folder.parent.iterdir())] == [7, 8, 2]
    assert savedflow("sync", base.parent, folder.parent, "--label=prod").out.count("serves") == 3


def test_a_base_whose_folder_is_taken_holds_up_no_other(base, folder):
    publish(7, base.parent / "other", label="prod")
    sf.convert(base / "1", folder.parent / "other", layout="savedmodel", durable=False)
    with pytest.raises(errors.InvalidArgumentError, match="names one model"):
        sf.sync(base.parent, folder.parent, server="127.0.0.1:8501/v1/models/ranker")
    with pytest.raises(SyncError, match="other is a model or a base path of its own"):
        sf.sync(base.parent, folder.parent, label="prod")
    assert served(folder) == [2]


def test_it_waits_until_the_server_has_gone_back(base, folder, server, monkeypatch):
    states = [{2: "AVAILABLE", 3: "END"}, {2: "AVAILABLE", 3: "AVAILABLE"}, {2: "END"}]
    monkeypatch.setattr(syncing.time, "sleep", lambda _: server.says(states.pop()))
    assert sf.sync(base, folder, label="prod", server=server.url).loaded
    assert server.requests == ["/v1/models/ranker"] * 4


@pytest.mark.parametrize("typed", ["{}/", "{}/v1/models", "{}/v1/models/other", " {} "])
def test_the_server_is_named_as_people_type_it(base, folder, server, typed):
    server.says({2: "AVAILABLE"}, "other" if "other" in typed else "ranker")
    for address in (server.url, server.url.removeprefix("http://")):
        command = ["sync", base, folder, "--label=prod", "--server-timeout=0", "--server"]
        assert "has loaded it" in savedflow(*command, typed.format(address)).out


def test_a_version_that_did_not_load_is_reported(base, folder, server, tmp_path):
    def problem(address=server.url, timeout=0):
        with pytest.raises(SyncError) as caught:
            sf.sync(base, folder, label="prod", server=address, server_timeout=timeout)
        assert (caught.value.report.loaded, caught.value.report.live) == (False, 2)
        return str(caught.value)

    assert "answers 404" in problem()
    server.says({1: "AVAILABLE", 2: "LOADING"})
    assert "its state is LOADING. It serves version 1." in problem()
    server.says({1: "AVAILABLE", 2: "END"}, error="Op type not registered")
    assert "failed to load it (Op type not registered)" in problem(timeout=600)
    (tmp_path / "site/v1/models/ranker").write_text("<html>")
    assert "is not TF Serving's" in problem(timeout=600)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        silent = problem(f"http://ann:hunter2@127.0.0.1:{unused.getsockname()[1]}")
    assert "does not answer" in silent
    assert "hunter2" not in silent


def test_a_watch_follows_a_rollback_while_the_server_is_still_loading(base, folder, server):
    server.says({1: "AVAILABLE", 2: "LOADING"})
    request = SyncRequest(base.parent, folder.parent, label="prod", server=server.url)
    polls = syncing.Sync(request).follow(0.001)
    assert [(part.live, part.loaded) for part in next(polls).bases] == [(2, None)]
    sf.rollback(base, label="prod")
    server.says({1: "AVAILABLE", 2: "END"})
    assert [(part.live, part.loaded) for part in next(polls).bases] == [(1, True)]


@pytest.mark.parametrize("address", ["grpc://127.0.0.1:8500", "127.0.0.1:port", " ", ""])
def test_an_unusable_address_is_refused_before_anything_is_copied(base, folder, address):
    with pytest.raises(errors.InvalidArgumentError, match="REST API"):
        sf.sync(base, folder, server=address)
    assert not folder.exists()


@pytest.mark.parametrize("kind", ["triton", "tf-serving"])
def test_a_kind_of_server_is_not_taken_for_a_host(kind):
    with pytest.raises(errors.InvalidArgumentError, match="not its kind"):
        status_url(kind, "ranker")
    assert status_url(f"{kind}:8501", "ranker") == f"http://{kind}:8501/v1/models/ranker"
