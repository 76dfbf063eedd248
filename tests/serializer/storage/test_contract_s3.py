import traceback

import fsspec
import pytest

from savedflow.serializer.errors import AccessDeniedError, ConflictError, InvalidArgumentError
from savedflow.serializer.storage import remote
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.transfers import WHOLE_SIZE
from support import servers
from support.contract import ObjectStoreContract, noise, other_client, sizes
from support.stores import empty_store


@pytest.fixture
def store(request):
    return empty_store("s3", request)


class TestS3(ObjectStoreContract):
    pass


def test_a_consoles_folder_marks_are_no_files_and_are_removed(store):
    fs, path = other_client(store)
    bucket, key, _ = fs.split_path(path)
    for mark in ("m/", "m/assets/"):
        fs.call_s3("put_object", Bucket=bucket, Key=f"{key}/{mark}", Body=b"")
    (store / "m/file").write(b"x")
    assert sizes((store / "m").walk()) == {"file": 1}
    assert sizes((store / "m").list()) == {"file": 1, "assets": None}
    (store / "m").remove_tree()
    assert store.list() == {}


def test_a_failed_upload_leaves_no_parts_to_pay_for(store):
    def fill(sink):
        sink(bytes(WHOLE_SIZE + 1))
        raise ConflictError("the source changed")

    with pytest.raises(ConflictError):
        (store / "file").stream(fill)
    fs, path = other_client(store)
    bucket, key, _ = fs.split_path(f"{path}/file")
    assert not fs.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=key).get("Uploads")


@pytest.mark.skipif(not servers.uses_minio(), reason="moto checks no part's checksum")
@pytest.mark.parametrize("algorithm", ["CRC32", "SHA256"])
def test_large_files_are_sent_and_copied_with_the_checksums_asked_for(
    store, monkeypatch, algorithm
):
    options = {**store.storage_options, "s3_additional_kwargs": {"ChecksumAlgorithm": algorithm}}
    checked, data = Location(store.url, options), noise(WHOLE_SIZE + 1)
    (checked / "sent").write(data)
    monkeypatch.setattr("s3fs.core.MANAGED_COPY_THRESHOLD", 8 << 20)
    (checked / "copied").copy_from(checked / "sent")
    monkeypatch.setattr(remote, "_LARGEST_S3_COPY", 8 << 20)
    (checked / "copied through us").copy_from(checked / "sent")
    assert [(store / name).read() == data for name in store.list()] == [True] * 3
    fs, path = other_client(store)
    bucket, key, _ = fs.split_path(f"{path}/sent")
    stored = fs.call_s3("head_object", Bucket=bucket, Key=key, ChecksumMode="ENABLED")
    assert f"Checksum{algorithm}" in stored


def test_a_copy_with_other_credentials_does_not_use_ours(store, monkeypatch):
    (store / "a").write(b"value")
    source = Location((store / "a").url, {**store.storage_options, "default_block_size": 1 << 23})
    monkeypatch.setattr(
        fsspec.filesystem("s3", **store.storage_options).__class__, "_copy_basic", 0
    )
    (store / "b").copy_from(source)
    assert (store / "b").read() == b"value"


def test_a_bucket_behind_the_dir_driver_is_refused(store):
    options = {"path": store.url, "target_protocol": "s3", "target_options": store.storage_options}
    with pytest.raises(InvalidArgumentError, match=r"dir://model wraps .* own URL"):
        Location("dir://model", options).list()


@pytest.mark.skipif(not servers.uses_minio(), reason="moto accepts any credentials")
@pytest.mark.parametrize("action", [Location.read, Location.stat, Location.list, Location.walk])
def test_wrong_credentials_are_denied_and_not_shown(store, action):
    options = {**store.storage_options, "secret": "wrong-" + servers.SECRET}
    with pytest.raises(AccessDeniedError, match="credentials") as caught:
        action(Location(store.url, options) / "file")
    text = "".join(traceback.format_exception(caught.value))
    assert servers.SECRET not in text
    assert servers.KEY not in text
