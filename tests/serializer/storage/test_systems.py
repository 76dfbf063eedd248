"""Cloud Storage FUSE, macOS and Windows, simulated on this system's disk."""

import dataclasses
import errno
import ntpath
import os
import shutil
import stat
import subprocess
import sys
import types
from pathlib import Path, PureWindowsPath

import pytest

import savedflow as sf
from savedflow.releases.mirrors import SyncError
from savedflow.serializer.errors import InvalidArgumentError, NotFoundError, StorageError
from savedflow.serializer.storage import disk, retries, system
from savedflow.serializer.storage.files import MemoryFile
from savedflow.serializer.storage.location import Location
from support import jobs
from support.cycle import check_cycle
from support.training import export, served, write_checkpoint
from support.versions import children, publish, score

fcntl = pytest.importorskip("fcntl", reason="simulates other systems on Linux")


def refusing(code, winerror=None):
    def refuse(*_, **__):
        error = OSError(code, os.strerror(code))
        error.winerror = winerror
        raise error

    return refuse


@pytest.fixture
def store(tmp_path):
    return Location(tmp_path / "store")


@pytest.mark.parametrize("links", [False, True])
def test_a_mount_that_refuses_to_rename_a_folder(store, tmp_path, monkeypatch, links):
    monkeypatch.setattr(os, "rename", refusing(errno.EMFILE))
    if not links:
        monkeypatch.setattr(os, "link", refusing(errno.ENOSYS))
    check_cycle(store, tmp_path / "mirror")


def test_a_mount_that_renames_file_by_file_never_shows_a_graph_without_the_rest(
    store, tmp_path, monkeypatch
):
    def one_by_one(source, target):
        for file in sorted(path for path in Path(source).rglob("*") if path.is_file()):
            moved = target / file.relative_to(source)
            moved.parent.mkdir(parents=True, exist_ok=True)
            os.replace(file, moved)
            for graph in tmp_path.glob("*/[0-9]/saved_model.pb"):
                sf.verify(graph.parent)

    monkeypatch.setattr(os, "rename", one_by_one)
    monkeypatch.setattr(os, "link", refusing(errno.ENOSYS))
    for value in (1, 2):
        publish(value, store)
    sf.sync(store, tmp_path / "mirror")
    sf.rollback(store)
    assert sf.sync(store, tmp_path / "mirror").live == score(tmp_path / "mirror") == 1
    assert children(store) == ["1"]


@pytest.fixture
def windows_calls(monkeypatch):
    """Gives the inodes of the files that were flushed."""
    real, flushed = types.SimpleNamespace(**vars(os)), set()

    def open_no_folder(path, *args, **kwargs):
        # shutil.rmtree opens folders on Linux only.
        if os.path.isdir(path) and sys._getframe(1).f_globals["__name__"] != "shutil":
            refusing(errno.EACCES)()
        return real.open(path, *args, **kwargs)

    def fsync(descriptor):
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            refusing(errno.EBADF)()
        flushed.add(os.fstat(descriptor)[stat.ST_INO])

    def rename(source, target):
        (refusing(errno.EEXIST) if os.path.lexists(target) else real.rename)(source, target)

    for name in ("pread", "preadv", "pwrite", "pwritev"):
        monkeypatch.delattr(os, name)
    for name, call in {"open": open_no_folder, "fsync": fsync, "rename": rename}.items():
        monkeypatch.setattr(os, name, call)
    return flushed


def test_with_windows_calls_a_model_lives_its_whole_life(store, tmp_path, windows_calls):
    check_cycle(store, tmp_path / "mirror")
    write_checkpoint(store / "ckpt-7.npz", 7)
    sf.publish(store / "ckpt-7.npz", store / "filled", template=export(tmp_path / "template", 0))
    assert served(store / "filled") == 7


def test_with_windows_calls_files_are_flushed_and_replaced(store, windows_calls):
    for name in ("a", "b", "full/file", "empty/file"):
        (store / name).write(name.encode())
    (store / "copy").copy_from(store / "a", durable=True)
    assert windows_calls == {os.stat((store / "copy").url).st_ino}
    (store / "empty/file").remove()
    assert (store / "a").rename_to(store / "b")
    assert (store / "full").rename_to(store / "empty")
    assert ((store / "b").read(), (store / "empty/file").read()) == (b"a", b"full/file")


def test_a_version_with_an_open_file_is_withdrawn_and_removed_later(store, monkeypatch, caplog):
    def unlink(path, *args, real=os.unlink, **kwargs):
        in_use = "variables.data-" in os.fspath(path)
        (refusing(errno.EACCES, winerror=32) if in_use else real)(path, *args, **kwargs)

    for value in (1, 2):
        publish(value, store)
    with monkeypatch.context() as patch:
        patch.setattr(retries, "OPERATION_DELAYS", (0,))
        patch.setattr(os, "rename", refusing(errno.EACCES, winerror=5))
        patch.setattr(os, "unlink", unlink)
        assert sf.rollback(store).live == score(store) == 1
    assert f"{store}/2 is left over" in caplog.text
    sf.clean(store)
    assert children(store) == ["1"]


def test_a_rival_that_copies_a_version_into_place_disturbs_no_rename(store, monkeypatch):
    def after_a_rivals_copy(source, target, real=os.rename):
        shutil.copytree(source / "assets.extra", target / "assets.extra")
        real(source, target)

    monkeypatch.setattr(os, "rename", after_a_rivals_copy)
    assert publish(1, store).version == score(store) == 1
    assert children(store) == ["1"]


def test_a_late_copier_leaves_the_file_that_a_rival_has_linked(store):
    (store / "staged").write(b"x")
    for _ in range(2):
        (store / "installed").copy_from(store / "staged")
    (store / "staged").remove()
    with pytest.raises(NotFoundError):
        (store / "installed").copy_from(store / "staged")
    assert (store / "installed").read() == b"x"


def test_a_file_that_is_open_for_a_moment_is_waited_for(store, monkeypatch):
    attempts = iter([refusing(errno.EACCES, winerror=32), disk.Disk.remove])
    (store / "file").write(b"x")
    monkeypatch.setattr(disk.Disk, "remove", lambda file: next(attempts)(file))
    (store / "file").remove()
    assert store.list() == {}


@pytest.mark.parametrize("supported", [True, False])
def test_macos_is_asked_to_empty_the_drives_cache(store, monkeypatch, supported):
    calls = []

    def control(descriptor, command):
        calls.append(command)
        return 0 if supported else refusing(errno.ENOTSUP)()

    monkeypatch.setattr(system, "sys", types.SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    (store / "file").write(b"x", durable=True)
    store.sync()
    assert calls == ([51] if supported else [51, "fsync"]) * 2


@pytest.fixture
def windows_paths(monkeypatch):
    monkeypatch.setattr(system, "paths", ntpath)


@pytest.mark.parametrize(
    "typed",
    [
        r"C:\My Models\ranker",
        "C:\\My Models\\ranker\\",
        "C:/My Models/ranker",
        "C://My Models/ranker",
        r"C:\My Models/old\..\ranker",
        "file:///C:/My%20Models/ranker",
    ],
)
def test_windows_paths_have_one_spelling(windows_paths, typed):
    place = Location(typed)
    assert (place.url, place.name, place.is_local) == ("C:/My Models/ranker", "ranker", True)
    assert (place / "1").parent == place
    assert place.parent.contains(place)
    assert not place.contains(Location(r"D:\My Models\ranker"))


def test_a_url_that_went_through_a_windows_path_is_refused():
    with pytest.raises(InvalidArgumentError, match="starts with 's3://'"):
        Location(PureWindowsPath("s3://bucket/model"))


@pytest.mark.parametrize(("typed", "top"), [(r"C:\m", "C:/"), (r"\\nas\share\m", "//nas/share/")])
def test_a_drive_or_a_share_is_its_own_parent(windows_paths, typed, top):
    place = Location(typed)
    assert place.parent.url == place.parent.parent.url == top
    assert place.parent / "m" == place


@pytest.mark.parametrize("name", ["dense:0", "what?", "nul.txt", "dot.", "a|b/file"])
def test_a_name_that_windows_would_change_is_refused(store, windows_paths, name):
    with pytest.raises(StorageError, match="Windows does not allow the name"):
        (store / name).write(b"x")
    assert store.walk() == {}


def test_a_name_outside_a_windows_pipes_encoding_is_printed_escaped(tmp_path):
    publish(1, tmp_path / "模型")
    command = [sys.executable, "-m", "savedflow", "show", tmp_path / "模型"]
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    assert rb"\u6a21\u578b" in subprocess.check_output(command, env=environment)


def test_a_folder_contains_what_the_disk_finds_under_another_letter_case(tmp_path, monkeypatch):
    for name in ("models", "Models"):
        (tmp_path / name).mkdir()
    base, mirror = Location(tmp_path / "models"), Location(tmp_path / "Models/mirror")
    assert not base.contains(mirror)
    monkeypatch.setattr(Path, "samefile", lambda *_: True)
    assert base.contains(mirror)


def test_files_that_a_disk_takes_for_one_are_refused(store, tmp_path, monkeypatch):
    def ignoring_case(place):
        return disk.Disk(
            Path(place.url.replace("/Vocab", "/vocab") if "laptop" in place.url else place.url)
        )

    files = {f"assets/{name}": MemoryFile(name, name.encode()) for name in ("Vocab", "vocab")}
    model = dataclasses.replace(jobs.model(1), files=files)
    monkeypatch.setattr(Location, "_backend", ignoring_case)
    sf.publish(model, store, durable=False)
    message = "'assets/Vocab' and 'assets/vocab', which the disk"
    with pytest.raises(InvalidArgumentError, match=message):
        sf.publish(model, tmp_path / "laptop/base", durable=False)
    with pytest.raises(SyncError, match=message):
        sf.sync(store, tmp_path / "laptop/mirror")

    def colliding(self, fill, durable):  # both copies have found the name free
        return self._write_new(fill, durable)

    monkeypatch.setattr(disk.Disk, "write", colliding)
    with pytest.raises(SyncError, match=message):
        sf.sync(store, tmp_path / "laptop/mirror")
