import savedflow as sf
from support.versions import check_polling_reader, children, publish, score


def test_a_polling_server_never_finds_a_loadable_version_that_is_incomplete(s3_store, monkeypatch):
    check_polling_reader(s3_store, monkeypatch)


def test_a_bucket_is_archived_and_mirrored(s3_store, tmp_path):
    base, archive = s3_store / "base", s3_store / "archive"
    for value in (1, 2):
        publish(value, base, archive=archive)
    assert sf.sync(base, tmp_path / "served").added == (1, 2)
    sf.rollback(base)
    assert sf.sync(base, tmp_path / "served").removed == (2,)
    assert children(base) == ["1"]
    assert (score(tmp_path / "served"), score(archive / "2")) == (1, 2)
