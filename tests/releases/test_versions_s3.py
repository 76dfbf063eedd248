import savedflow as sf
from support.onnx_models import dense, store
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


def test_a_triton_base_in_a_bucket_restores_its_settings(s3_store, tmp_path):
    base, served = s3_store / "ranker", tmp_path / "models/ranker"
    config, found = base / "config.pbtxt", []
    for seed, settings in [(1, b""), (2, b"max_batch_size: 8")]:
        config.write(settings)
        sf.publish(store(dense(seed), tmp_path / "model.onnx"), base, server="triton")
        assert sf.sync(base, served).live == seed
        found.append(config.read())
        assert (served / "config.pbtxt").read_bytes() == found[-1]
    sf.rollback(base)
    assert sf.sync(base, served).removed == (2,)
    assert config.read() == (served / "config.pbtxt").read_bytes() == found[0] != found[1]
