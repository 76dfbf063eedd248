import s3fs

from support.training import export, served, write_checkpoint
from support.watching import watch


def test_a_bucket_is_watched_with_two_listings(tmp_path, s3_store, monkeypatch):
    source, base = s3_store / "run", s3_store / "base"
    template = export(tmp_path / "template", 0)

    def sweep():
        report = watch(source, base, template=template, policy="all")
        return [(result.checkpoint, result.outcome) for result in report.handled]

    export(source / "a/export-9", 9)
    write_checkpoint(source / "b/ckpt-10.npz", 10)
    assert sweep() == [("a/export-9", "published"), ("b/ckpt-10.npz", "published")]
    write_checkpoint(source / "b/ckpt-10.npz", 11)
    assert (sweep(), served(base)) == ([("b/ckpt-10.npz", "published")], 11)

    requests, get_client = [], s3fs.S3FileSystem.get_s3

    def count(fs, bucket=None):
        requests.append(bucket)
        return get_client(fs, bucket)

    monkeypatch.setattr(s3fs.S3FileSystem, "get_s3", count)
    assert sweep() == []
    assert len(requests) == 2
