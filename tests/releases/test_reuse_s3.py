import pytest

import savedflow as sf
from savedflow.serializer import errors
from savedflow.serializer.formats import names
from savedflow.serializer.storage import transfers
from support import faults, servers
from support.stores import empty_store
from support.tuning import LITTLE, ROWS, TABLE_BYTES, check, spoil, table, table_file, traffic, tune
from support.versions import children


@pytest.fixture
def in_parts(monkeypatch):
    """A copy of what was uploaded in parts has another ETag than the upload."""
    monkeypatch.setattr(transfers, "WHOLE_SIZE", 5 << 20)
    return table(2 * ROWS)


@pytest.mark.parametrize("kind", ["s3", "az", "gs"])
def test_a_new_head_moves_little_to_and_from_a_bucket(kind, request, tmp_path):
    base = empty_store(kind, request)
    tune(1, base)
    sf.sync(base, tmp_path)
    for head in (2, 3):
        with traffic(base) as seen:
            tune(head, base, keep=1)
            sf.sync(base, tmp_path)
        assert 0 < seen.total() < 2 * LITTLE
    check(base / "3", 3)
    check(tmp_path / "3", 3)
    assert sorted((base / names.REVISIONS).list()) == ["2", "3"]


def test_the_revisions_are_those_of_the_installed_files(s3_store, in_parts):
    with traffic(s3_store) as seen:
        for head in (1, 2):
            tune(head, s3_store, in_parts)
    assert seen["read"] < LITTLE
    assert seen["written"] < in_parts.nbytes + LITTLE


@pytest.mark.parametrize("revisions", ["kept", "lost", "damaged"])
def test_a_damaged_neighbour_is_not_copied(s3_store, revisions):
    tune(1, s3_store)
    spoil(table_file(s3_store / "1"))
    if revisions != "kept":
        place = s3_store / names.REVISIONS / "1"
        place.remove() if revisions == "lost" else place.write(place.read()[::-1])
    tune(2, s3_store)
    check(s3_store / "2", 2)


def test_a_version_without_revisions_is_read_and_then_reused(s3_store):
    tune(1, s3_store)
    (s3_store / names.REVISIONS).remove_tree()
    with traffic(s3_store) as seen:
        tune(2, s3_store)
    assert seen["written"] < LITTLE < TABLE_BYTES <= seen["read"]


@pytest.mark.skipif(not servers.uses_minio(), reason="moto checks no checksum")
@pytest.mark.parametrize("parts", [False, True])
def test_the_store_refuses_bytes_that_change_on_the_way(s3_store, request, monkeypatch, parts):
    from aiobotocore.httpsession import AIOHTTPSession

    async def send(session, request, send=AIOHTTPSession.send):
        if request.method == "PUT" and int(request.headers.get("Content-Length", 0)) > LITTLE:
            body = request.body
            data = bytearray(body.read() if hasattr(body, "read") else body)
            data[1000] ^= 1
            request.body = bytes(data)
        return await send(session, request)

    values = request.getfixturevalue("in_parts") if parts else None
    # As over HTTPS, where the signature does not cover the body.
    unsigned = {"config_kwargs": {"s3": {"payload_signing_enabled": False}}}
    base = sf.Location(s3_store.url, s3_store.storage_options | unsigned)
    monkeypatch.setattr(AIOHTTPSession, "send", send)
    with faults.Fault().on(base), pytest.raises(errors.StorageError, match=r"(?i)checksum"):
        tune(1, base, values)
    assert children(base) == []


def test_uploads_are_read_back_where_no_checksum_is_sent(s3_store, monkeypatch):
    from s3fs import S3FileSystem

    async def call(fs, method, *args, call=S3FileSystem._call_s3, **kwargs):
        if len(kwargs.get("Body", b"")) == TABLE_BYTES:
            kwargs["Body"] = bytes(TABLE_BYTES)
        return await call(fs, method, *args, **kwargs)

    bare = {"config_kwargs": {"request_checksum_calculation": "when_required"}}
    base = sf.Location(s3_store.url, s3_store.storage_options | bare)
    monkeypatch.setattr(S3FileSystem, "_call_s3", call)
    with pytest.raises(errors.CorruptModelError, match="does not hold the bytes that were sent"):
        tune(1, base)
    assert children(base) == []
