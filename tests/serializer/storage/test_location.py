"""Spelling, errors, retries and secrets: what ``Location`` does whatever the store."""

import errno
import os
import pickle
import traceback
from pathlib import Path

import pytest

from savedflow.serializer import errors
from savedflow.serializer.storage import disk, retries
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.secrets import scrub


@pytest.fixture
def failing(monkeypatch):
    """Errors that the disk's next reads raise, one each."""
    queue, read = [], disk.Disk.read

    def attempt(self):
        if queue:
            raise queue.pop(0)
        return read(self)

    monkeypatch.setattr(disk.Disk, "read", attempt)
    monkeypatch.setattr(retries, "OPERATION_DELAYS", (0, 0))
    return queue


def test_a_local_path_has_one_spelling(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "mé model"
    typed = [path, "~/mé model/", "./x/../mé model", f"file://{path}", path.as_uri()]
    assert {Location(text).url for text in typed} == {path.as_posix()}


@pytest.mark.parametrize(
    ("url", "child", "parent"),
    [
        ("s3://b/m/", "s3://b/m/a b", "s3://b"),
        ("s3://b", "s3://b/a b", "s3://b"),
        ("https://h/m?sig=1", "https://h/m/a%20b?sig=1", "https://h?sig=1"),
        ("zip://m::s3://b/f.zip", "zip://m/a b::s3://b/f.zip", "zip://::s3://b/f.zip"),
    ],
)
def test_urls_are_joined_at_their_paths(url, child, parent):
    below = Location(url) / "a b"
    assert (below.url, below.name, Location(url).parent.url) == (child, "a b", parent)
    assert Location(url).contains(below)
    assert not below.contains(Location(url) / "a bc")


@pytest.mark.parametrize("value", ["", "a\0b", None, b"bytes", "://", "\ud800"])
def test_what_is_no_path_is_refused(value):
    with pytest.raises(errors.InvalidArgumentError, match="path or a URL"):
        Location(value)


def test_a_name_cannot_chain_another_url():
    with pytest.raises(errors.InvalidArgumentError, match="'::'"):
        Location("memory://model") / "a::b"


def test_a_misspelt_protocol_is_named():
    with pytest.raises(errors.InvalidArgumentError, match="s4://"):
        Location("s4://bucket").stat()


@pytest.mark.parametrize(
    ("error", "kind", "attempts"),
    [
        (FileNotFoundError(), errors.NotFoundError, 1),
        (PermissionError(), errors.AccessDeniedError, 1),
        (OSError("Forbidden: b/key"), errors.AccessDeniedError, 1),
        (OSError(errno.ENOSPC, "No space left"), errors.StorageError, 1),
        (ValueError("bad option"), errors.StorageError, 1),
        (OSError(errno.EIO, "I/O error"), errors.TransientStorageError, 3),
        (ConnectionResetError(), errors.TransientStorageError, 3),
        (TimeoutError(), errors.TransientStorageError, 3),
    ],
)
def test_only_transient_failures_are_retried(tmp_path, failing, error, kind, attempts):
    failing += [error] * 10
    with pytest.raises(errors.StorageError, match="weights") as caught:
        Location(tmp_path / "weights").read()
    assert (type(pickle.loads(pickle.dumps(caught.value))), 10 - len(failing)) == (kind, attempts)


def test_a_passing_failure_is_hidden_unless_a_task_wants_it(tmp_path, failing):
    file = Location(tmp_path / "file")
    file.write(b"value")
    failing += [TimeoutError()] * 3
    with retries.operation_retries(False), pytest.raises(errors.TransientStorageError):
        file.read()
    assert (file.read(), failing) == (b"value", [])


def test_secrets_leave_no_trace_in_an_error(tmp_path, failing):
    password, token = "hunter" + "22", "token" + "33"
    failing.append(ValueError(f"{password} or {token} refused at https://h/x?sig={token}4"))
    with pytest.raises(errors.StorageError) as caught:
        Location(tmp_path, {"secret": password, "nested": {"list": [token]}}).read()
    text = "".join(traceback.format_exception(caught.value))
    assert (password in text, token in text, caught.value.__context__) == (False, False, None)


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:hunter22@b/m",
        "ftp://a:hun ter22@h/f",
        "https://h/m?sig=hunter22",
        "zip://m::ftp://a:hun/ter22@h/f",
    ],
)
def test_a_location_prints_without_credentials(url):
    assert "ter22" not in f"{Location(url)} {Location(url) / 'x'!r}"


def test_the_key_in_a_connection_string_is_a_secret_of_its_own():
    options = {"connection_string": "AccountName=models;AccountKey=hunter22==;"}
    assert (
        scrub("bad key hunter22== for models", "az://models", options) == "bad key *** for models"
    )


def test_a_file_in_a_folders_place_is_not_taken_for_a_rival(tmp_path):
    (tmp_path / "_log").write_text("a user's file")
    with pytest.raises(errors.StorageError, match=r"Not a directory|No such file"):
        Location(tmp_path / "_log/1").create(b"record")


@pytest.mark.parametrize("durable", [True, False])
def test_a_durable_record_is_synced_before_it_appears(tmp_path, monkeypatch, durable):
    record, seen = tmp_path / "log/1", []
    monkeypatch.setattr(os, "fsync", lambda _: seen.append(record.exists()))
    Location(record).create(b"record", durable=durable)
    folders = [] if os.name == "nt" else [True, True]
    assert seen == ([False, *folders] if durable else [])


def test_walking_survives_loops_and_broken_links(tmp_path):
    Path(tmp_path, "file").write_text("x")
    Path(tmp_path, "loop").symlink_to(tmp_path)
    Path(tmp_path, "broken").symlink_to("nowhere")
    assert set(Location(tmp_path).walk()) == {"file"}


def test_removing_a_link_leaves_its_target(tmp_path):
    Location(tmp_path / "real/file").write(b"x")
    (tmp_path / "link").symlink_to("real")
    Location(tmp_path / "link").remove_tree()
    assert set(Location(tmp_path).walk()) == {"real/file"}


@pytest.mark.parametrize("url", ["file:{}", "file://localhost{}"])
def test_every_form_of_a_file_url_is_the_same_path(tmp_path, url):
    path = tmp_path.as_uri().removeprefix("file://")
    assert Location(url.format(f"{path}/caf%E9")).url == f"{tmp_path.as_posix()}/caf\udce9"


def test_a_url_that_pathlib_collapsed_is_not_taken_for_a_folder():
    with pytest.raises(errors.InvalidArgumentError, match="'s3://'") as caught:
        Location(Path("s3://key:hunter22@bucket") / "model")
    assert "hunter22" not in str(caught.value)


def test_a_cache_layer_is_refused_by_name():
    with pytest.raises(errors.InvalidArgumentError, match="simplecache:: could hide"):
        Location("simplecache::memory://model").stat()


@pytest.mark.parametrize("url", ["zip://m::s3://b/model@2.zip", "https://h:80/a b@c"])
def test_an_at_sign_in_a_path_is_no_credential(url):
    assert str(Location(url)) == url
