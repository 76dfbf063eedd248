"""The manual's policies, enforced by MinIO on temporary credentials."""

import json
import re

import botocore.session
import fsspec
import pytest

import savedflow as sf
from savedflow.serializer.errors import AccessDeniedError, ConflictError
from savedflow.serializer.storage.transfers import WHOLE_SIZE
from support import servers
from support.pages import ROOT
from support.stores import bucket
from support.training import export, served, write_checkpoint
from support.versions import children, publish, score
from support.watching import watch

pytestmark = pytest.mark.skipif(not servers.uses_minio(), reason="moto enforces no policy")

BASE, RUN = "s3://models/ranker", "s3://training/run-7"
PUBLISHER, SOURCE, MIRROR = (
    json.loads(block)["Statement"]
    for block in re.findall(
        r"```json\n(.*?)```", (ROOT / "docs/how-to/use-a-bucket.md").read_text(), re.S
    )
)


def allowed(url, statements, without=None):
    """The location, with credentials that may do only what the statements say."""
    root = servers.s3_options()
    kept = [{**s, "Action": [a for a in s["Action"] if a != without]} for s in statements]
    policy = {"Version": "2012-10-17", "Statement": [s for s in kept if s["Action"]]}
    service = botocore.session.get_session().create_client(
        "sts",
        region_name="us-east-1",
        endpoint_url=root["endpoint_url"],
        aws_access_key_id=root["key"],
        aws_secret_access_key=root["secret"],
    )
    role = {"RoleArn": "arn:aws:iam::000000000000:role/test", "RoleSessionName": "test"}
    issued = service.assume_role(**role, Policy=json.dumps(policy))["Credentials"]
    names = {"key": "AccessKeyId", "secret": "SecretAccessKey", "token": "SessionToken"}
    return sf.Location(url, root | {option: issued[name] for option, name in names.items()})


@pytest.fixture
def base():
    place = bucket("s3") / "ranker"
    yield place
    place.remove_tree()


def test_a_publisher_publishes_retires_pins_rolls_back_and_cleans(base, caplog):
    own = allowed(BASE, PUBLISHER)
    for value in (1, 2, 3):
        publish(value, own, keep=2)
    sf.pin(own, 2)
    assert sf.rollback(own).live == score(base) == 2
    sf.clean(own)
    assert (children(base), caplog.messages) == (["2"], [])
    with pytest.raises(AccessDeniedError):
        (own.parent / "ranker-2/file").write(b"x")


def test_a_publisher_sends_and_abandons_large_files(base):
    def failing(sink):
        sink(bytes(WHOLE_SIZE + 1))
        raise ConflictError("the source changed")

    file = allowed(BASE, PUBLISHER) / "large"
    file.write(bytes(WHOLE_SIZE + 1))
    with pytest.raises(ConflictError):
        file.stream(failing)
    fs = fsspec.filesystem("s3", **base.storage_options)
    assert "Uploads" not in fs.call_s3(
        "list_multipart_uploads", Bucket="models", Prefix="ranker/large"
    )


def test_a_watcher_publishes_checkpoints_that_it_cannot_change(base, tmp_path):
    fsspec.filesystem("s3", **base.storage_options).call_s3("create_bucket", Bucket="training")
    write_checkpoint(sf.Location(RUN, base.storage_options) / "ckpt-10.npz", 10)
    source, own = (allowed(url, PUBLISHER + SOURCE) for url in (RUN, BASE))
    report = watch(source, own, template=export(tmp_path / "template", 0))
    assert ([result.outcome for result in report.handled], served(base)) == (["published"], 10)
    with pytest.raises(AccessDeniedError):
        (source / "ckpt-10.npz").remove()


def test_a_mirror_only_reads(base, tmp_path):
    publish(1, base)
    own = allowed(BASE, MIRROR)
    assert sf.sync(own, tmp_path).live == sf.history(own).live == score(own) == 1
    with pytest.raises(AccessDeniedError):
        publish(2, own)
    for action in ("s3:ListBucket", "s3:GetObject"):
        with pytest.raises(AccessDeniedError):
            sf.sync(allowed(BASE, MIRROR, without=action), tmp_path)


def test_without_the_right_to_delete_only_a_rollback_fails(base, caplog):
    own = allowed(BASE, PUBLISHER, without="s3:DeleteObject")
    assert [publish(value, own, keep=2).version for value in (1, 2, 3)] == [1, 2, 3]
    assert any(message.startswith(f"{BASE}/1 is left over") for message in caplog.messages)
    with pytest.raises(AccessDeniedError, match=f"2 is not live.* {BASE}/3"):
        sf.rollback(own)
    assert sf.rollback(base).live == score(base) == 2
    sf.clean(base, idle_hours=0)
    assert children(base) == ["2"]
