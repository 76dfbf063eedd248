"""Web servers, zip files and tar files."""

import base64
import contextlib
import io
import os
import shutil
import socket
import tarfile
import zipfile

import pytest

from savedflow.serializer import limits
from savedflow.serializer.errors import (
    AccessDeniedError,
    CorruptModelError,
    InvalidArgumentError,
    NotFoundError,
    StorageError,
    UnsupportedError,
)
from savedflow.serializer.storage import retries, transfers
from savedflow.serializer.storage.files import StoredFile
from savedflow.serializer.storage.location import Location
from support import models
from support.contract import NAMES, noise, race, read_range, sizes
from support.web import serve

FILES = {
    "saved_model.pb": noise(5000),
    "variables/empty": b"",
    **{f"assets/{name}": name.encode() for name in [*NAMES, "a#b"]},
}
SERVERS = {
    "web": {},
    "web without ranges": {"ranges": False},
    "web without lengths": {"ranges": False, "lengths": False},
    "web with short ranges": {"longest_range": 700},
}


@pytest.fixture
def folder(tmp_path):
    for name, data in FILES.items():
        (Location(tmp_path) / "top/my model" / name).write(data)
    return tmp_path / "top"


def pack(folder, kind):
    return shutil.make_archive(folder.parent / "packed [1]", kind, folder)


@pytest.fixture(params=[*SERVERS, "zip", "tar", "gztar", "xztar", "zip on the web"])
def model(request, folder):
    if request.param in SERVERS:
        with serve(folder, **SERVERS[request.param]) as site:
            yield Location(site.url) / "my model"
    elif request.param == "zip on the web":
        pack(folder, "zip")
        with serve(folder.parent) as site:
            yield Location(f"zip://my model::{site.url}/packed%20%5B1%5D.zip?token=abcd")
    else:
        yield Location(pack(folder, request.param)).unpacked() / "my model"


def test_files_are_listed_and_read(model):
    assert (model.name, model.stat().is_dir) == ("my model", True)
    assert sizes(model.list()) == {"saved_model.pb": 5000, "variables": None, "assets": None}
    found = model.walk()
    assert {name: StoredFile(model / name, stat).read() for name, stat in found.items()} == FILES
    assert (model / "saved_model.pb").stat() == found["saved_model.pb"]
    assert (model / "assets/w[1]").read() == b"w[1]"
    assert model.contains(model / "assets")
    assert not (model / "assets").contains(model)


def test_ranges_are_read_side_by_side(model, monkeypatch):
    monkeypatch.setattr(transfers, "PART_SIZE", 2000)
    spans = [(0, 5000), (4990, 100), (17, 1), (5000, 4), (1, 9000)]
    parts = race(len(spans), lambda n: read_range(model / "saved_model.pb", *spans[n]))
    assert parts == [FILES["saved_model.pb"][start:][:size] for start, size in spans]


def test_what_is_absent_is_not_found(model):
    absent = model / "absent"
    assert (absent.stat(), absent.list(), absent.walk()) == (None, {}, {})
    with pytest.raises(NotFoundError, match="absent"):
        absent.read()


def test_writing_is_refused(model):
    file = model / "saved_model.pb"
    for change in (lambda: file.write(b""), lambda: file.create(b""), file.remove_tree):
        with pytest.raises(InvalidArgumentError, match="only be read"):
            change()


def test_a_server_without_listings_serves_files_by_name(folder):
    with serve(folder, listings=False) as site:
        model = Location(f"{site.url}/my model/")
        assert (model.stat().is_dir, model.list(), model.walk()) == (True, {}, {})
        assert (model / "saved_model.pb").stat().size == 5000


def test_a_listing_leads_nowhere_else(folder):
    links = ["../", "/", "?sort=size", "..%2Fsecret", "./variables/", "/my%20model/saved_model.pb"]
    (folder / "my model/index.html").write_text("".join(f'<a href="{to}">' for to in links))
    with serve(folder) as site:
        assert set((Location(site.url) / "my model").list()) == {"variables", "saved_model.pb"}


@pytest.mark.skipif(os.name == "nt", reason="needs a symbolic link")
def test_a_folder_that_holds_itself_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FOLDER_DEPTH", 3)
    (tmp_path / "again").symlink_to(".")
    with serve(tmp_path) as site, pytest.raises(StorageError, match="nest over 3"):
        Location(site.url).walk()


def test_small_reads_share_a_request(folder):
    with serve(folder) as site:
        location = Location(site.url) / "my model/saved_model.pb"
        file = StoredFile(location, location.stat())
        assert b"".join(file.read(at, 50) for at in range(0, 5000, 50)) == FILES["saved_model.pb"]
        assert len(site.requests) == 2


def test_a_busy_server_is_not_taken_for_an_empty_one(folder):
    with serve(folder, failures=[503, 429]) as site:
        assert (Location(site.url) / "my model/saved_model.pb").stat().size == 5000


def test_credentials_are_sent_and_never_shown(folder):
    header = "Basic " + base64.b64encode(b"ada:hunter22").decode()
    with serve(folder, authorization=header) as site:
        assert Location(site.url.replace("//", "//ada:hunter22@")).list()
        assert Location(site.url, {"headers": {"Authorization": header}}).list()
        site.requests.clear()
        with pytest.raises(AccessDeniedError, match="401") as caught:
            Location(site.url.replace("//", "//ada:hunter23@") + "/x?sig=hunter24").stat()
        assert "hunter" not in str(caught.value)
        assert site.requests == ["/x?sig=hunter24"]


def test_headers_do_not_follow_a_redirect_to_another_server(tmp_path):
    (tmp_path / "blob").write_bytes(b"weights")
    with serve(tmp_path) as other, serve(tmp_path, moved_to=f"{other.url}/blob") as site:
        place = Location(f"{site.url}/file", {"headers": {"Private-Token": "hunter22"}})
        assert read_range(place, 1, 3) == b"eig"
    assert "hunter22" in site.header_values
    assert "hunter22" not in other.header_values


@pytest.mark.parametrize("query", ["sig=hunter%2f%7E|22", "hunter22"])
def test_an_unreachable_server_s_query_is_never_shown(tmp_path, monkeypatch, query):
    monkeypatch.setattr(retries, "OPERATION_DELAYS", ())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        signed = f"http://127.0.0.1:{closed.getsockname()[1]}/blob?{query}"
        with serve(tmp_path, moved_to=signed) as site:
            for url in (signed, f"{site.url}/file"):
                with pytest.raises(StorageError, match="refused") as caught:
                    Location(url).stat()
                assert "hunter" not in str(caught.value)


def test_a_replaced_container_is_read_afresh(folder):
    file = Location(pack(folder, "zip")).unpacked() / "my model/saved_model.pb"
    file.read()
    (folder / "my model/saved_model.pb").write_bytes(b"new")
    pack(folder, "zip")
    assert file.read() == b"new"


def test_a_folder_named_like_a_container_is_a_folder(tmp_path):
    (tmp_path / "model.zip").mkdir()
    assert Location(tmp_path / "model.zip").unpacked() == Location(tmp_path / "model.zip")


def test_hard_links_in_a_tar_file_are_followed(folder):
    os.link(folder / "my model/saved_model.pb", folder / "same")
    assert (Location(pack(folder, "tar")).unpacked() / "same").read() == FILES["saved_model.pb"]


def read_all(path):
    top = Location(path).unpacked()
    return {name: (top / name).read() for name in top.walk()}


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_damage_to_a_container_never_changes_its_values(tmp_path, kind):
    (Location(tmp_path) / "top/a").write(noise(100))
    (Location(tmp_path) / "top/b").write(bytes(100))
    good = Location(pack(tmp_path / "top", kind))
    data, expected = good.read(), read_all(good.url)
    for at in range(0, len(data), 3):
        flipped, cut = good.parent / f"flip{at}{good.name}", good.parent / f"cut{at}{good.name}"
        flipped.write(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :])
        cut.write(data[:at])
        with contextlib.suppress(CorruptModelError, UnsupportedError):
            assert read_all(flipped.url) == expected
        with pytest.raises(CorruptModelError, match=f"cut{at}"):
            read_all(cut.url)


def tar_of(path, *members):
    with tarfile.open(path, "w") as tar:
        for name, kind in members:
            info = tarfile.TarInfo(name)
            info.type, info.linkname = kind, "" if kind == tarfile.REGTYPE else "../outside"
            tar.addfile(info, io.BytesIO())
    return path


@pytest.mark.parametrize("name", ["../up", "/root", "a/../../up", "a\\..\\..\\up"])
def test_members_that_lead_outside_are_refused(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "m.zip", "w") as archive:
        archive.writestr(name, b"")
    for path in (tmp_path / "m.zip", tar_of(tmp_path / "m.tar", (name, tarfile.REGTYPE))):
        with pytest.raises(CorruptModelError, match="leads outside"):
            read_all(path)


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_members_that_are_no_files_are_refused(tmp_path, kind):
    with pytest.raises(CorruptModelError, match="is a link"):
        read_all(tar_of(tmp_path / "m.tar", ("vocab", kind)))


@pytest.mark.parametrize("length", [2 * limits.MAX_NAME_BYTES, 2 * limits.MAX_TAR_HEADER_BYTES])
def test_a_member_with_an_endless_name_is_refused(tmp_path, length):
    with pytest.raises(UnsupportedError, match="in a member's") as caught:
        read_all(tar_of(tmp_path / "m.tar", ("a" * length, tarfile.REGTYPE)))
    assert ("header" in str(caught.value)) == (length > limits.MAX_TAR_HEADER_BYTES)


def test_folders_count_as_members(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MEMBERS", 2)
    with pytest.raises(UnsupportedError, match="members"):
        read_all(tar_of(tmp_path / "m.tar", *((name, tarfile.DIRTYPE) for name in "abc")))


def test_a_tar_file_with_a_bad_header_is_not_taken_to_end_there(tmp_path):
    path = tar_of(tmp_path / "m.tar", ("a", tarfile.REGTYPE), ("b", tarfile.REGTYPE))
    path.write_bytes(path.read_bytes().replace(b"b\0\0", b"c\0\0", 1))
    with pytest.raises(CorruptModelError, match="header"):
        read_all(path)


@pytest.mark.parametrize("layout", ["zarr", "savedmodel", "foreign"])
@pytest.mark.parametrize("way", ["zip", "gztar", "full", "plain"])
def test_a_whole_model_is_read(tmp_path, layout, way):
    source = tmp_path / "top/my model"
    if layout == "foreign":
        models.foreign_model(source)
    else:
        models.store_model(source, layout=layout)
    with serve(source.parent, ranges=way == "full", listings=way == "full") as site:
        url = f"{site.url}/my model" if way in ("full", "plain") else pack(source.parent, way)
        assert models.content(url) == models.content(source)
