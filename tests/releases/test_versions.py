import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import savedflow as sf
from savedflow.releases import folders
from savedflow.releases.cleaning import clean_base
from savedflow.releases.publication import numbering
from savedflow.serializer import errors
from savedflow.serializer.formats import names
from savedflow.serializer.storage.location import Location
from savedflow.serializer.storage.log import Log
from support import models
from support.versions import Scorer, check_polling_reader, children, publish, score


class Killed(BaseException):
    pass


def die(*args, **kwargs):
    raise Killed


def statuses(base, **options):
    return {version.number: version.status for version in sf.history(base, **options).versions}


def foreign(value, folder):
    """As TensorFlow leaves a model: a fingerprint, and no manifest."""
    sf.save(Scorer(value), folder, layout="savedmodel", durable=False)
    (folder / names.SAVED_MODEL_MANIFEST).unlink()
    (folder / "fingerprint.pb").write_bytes(b"stale")
    return folder


def test_a_polling_server_never_finds_a_loadable_version_that_is_incomplete(store, monkeypatch):
    check_polling_reader(store, monkeypatch)


def test_numbers_only_grow_and_withdrawn_content_stays_out(store):
    assert [publish(value, store).version for value in (1, 2, 3)] == [1, 2, 3]
    assert sf.rollback(store).withdrawn == (3,)
    assert score(store) == 2
    with pytest.raises(sf.RefusedError, match="version 3, which a rollback withdrew"):
        publish(3, store)
    assert publish(4, store).version == 4
    assert sf.rollback(store, to=1).withdrawn == (2, 4)
    assert sf.rollback(store, to=1).withdrawn == ()
    forced = publish(3, store, force=True)
    assert (forced.version, forced.gates[0].name, forced.gates[0].status) == (
        5,
        "withdrawn",
        "waived",
    )
    assert children(store) == ["1", "5"]
    assert statuses(store) == {5: "live", 4: "withdrawn", 3: "withdrawn", 2: "withdrawn", 1: "kept"}


def test_the_same_content_changes_nothing_and_says_so(tmp_path):
    base = tmp_path / "base"
    sf.save(Scorer(1), tmp_path / "archive")
    publish(1, base)
    before = models.tree(base)
    for report in (publish(1, base), sf.publish(tmp_path / "archive", base)):
        assert (report.outcome, report.version) == ("unchanged", 1)
        assert "same as version 1, which is live" in report.reason
    assert models.tree(base) == before
    changes = publish(2, base).changes
    assert (changes.tensors_changed, changes.graph) == (1, False)
    assert "but version 2 is live" in publish(1, base).reason
    assert publish(1, base, force=True).version == 3


def test_a_version_that_was_deleted_by_hand_can_be_published_again(tmp_path):
    for value in (1, 2):
        publish(value, tmp_path)
    shutil.rmtree(tmp_path / "2")
    assert statuses(tmp_path) == {2: "missing", 1: "live"}
    assert publish(2, tmp_path, keep=2).version == 3
    assert children(tmp_path) == ["1", "3"]


def test_a_version_records_where_it_came_from(tmp_path):
    source = foreign(1, tmp_path / "résumé step-12")
    report = sf.publish(source, tmp_path / "base", metrics={"loss": 0.5})
    (version,) = sf.history(tmp_path / "base").versions
    assert (version.source, version.step, version.metrics) == (str(source), 12, {"loss": 0.5})
    assert (version.gates, version.digest) == (report.gates, report.digest)
    assert version.time.endswith("+00:00")
    assert not (tmp_path / "base/1/fingerprint.pb").exists()


def test_someone_elses_versions_are_live_and_never_removed(tmp_path):
    foreign(7, tmp_path / "0007")
    (tmp_path / "20").write_text("even a file is a version to the server")
    assert publish(7, tmp_path).outcome == "unchanged"
    first = publish(1, tmp_path, keep=1)
    assert (first.version, first.previous, first.changes.tensors_changed) == (21, 7, 1)
    assert publish(2, tmp_path, keep=1).retired == (21,)
    foreign(9, tmp_path / "30")
    assert statuses(tmp_path) == {30: "live", 22: "kept", 21: "retired", 7: "kept"}
    with pytest.raises(errors.InvalidArgumentError, match="30, which savedflow did not write"):
        sf.rollback(tmp_path)
    (tmp_path / "30").rename(tmp_path / "21")
    assert sf.rollback(tmp_path).live == 21
    assert (children(tmp_path), score(tmp_path)) == (["0007", "20", "21"], 9)


@pytest.mark.parametrize(("mode", "best"), [("max", "2"), ("min", "3")])
def test_retention_keeps_the_last_the_best_and_the_pinned(tmp_path, mode, best):
    keep = sf.Retention(last=2, best=1, metric="auc", mode=mode)
    for value, auc in enumerate([0.5, 0.9, 0.1, 0.6, 0.6, 0.6], 1):
        publish(value, tmp_path, keep=keep, metrics={"auc": auc})
        if value == 1:
            sf.pin(tmp_path, 1)
    assert children(tmp_path) == ["1", best, "5", "6"]
    sf.pin(tmp_path, 1, pinned=False)
    assert publish(6, tmp_path, keep=keep).retired == (1,)


def test_a_misspelt_metric_removes_nothing(tmp_path):
    for value in (1, 2):
        publish(value, tmp_path, metrics={"auc": value})
    keep = sf.Retention(best=1, metric="acu")
    with pytest.raises(errors.InvalidArgumentError, match=r"'acu'.*has the metrics: auc"):
        publish(3, tmp_path, keep=keep, metrics={"auc": 3})
    assert publish(2, tmp_path, keep=keep).retired == ()
    assert children(tmp_path) == ["1", "2"]


def test_a_rollback_that_would_lose_something_is_refused(tmp_path):
    publish(1, tmp_path)
    with pytest.raises(errors.InvalidArgumentError, match="no earlier version"):
        sf.rollback(tmp_path)
    publish(2, tmp_path)
    with pytest.raises(errors.InvalidArgumentError, match=r"no version 5.*1, 2"):
        sf.rollback(tmp_path, to=5)
    sf.pin(tmp_path, 2)
    with pytest.raises(errors.InvalidArgumentError, match="pinned"):
        sf.rollback(tmp_path)
    sf.pin(tmp_path, 2, pinned=False)
    models.flip(next((tmp_path / "1/variables").glob("*.data-*")))
    with pytest.raises(errors.CorruptModelError, match="data-00000"):
        sf.rollback(tmp_path)
    assert children(tmp_path) == ["1", "2"]


def test_an_older_checkpoint_never_replaces_a_newer_one(tmp_path):
    publish(1, tmp_path, step=10, written=100.0)
    assert "already version 1" in publish(2, tmp_path, step=10, written=100.0).reason
    assert "newer checkpoint" in publish(2, tmp_path, step=9, written=90.0).reason
    assert "newer checkpoint" in publish(2, tmp_path, written=90.0).reason
    for written in (110.0, None):
        with pytest.raises(sf.RefusedError, match="step 3, and version 1 is step 10") as refusal:
            publish(2, tmp_path, step=3, written=written)
    assert pickle.loads(pickle.dumps(refusal.value)).report == refusal.value.report
    assert publish(2, tmp_path, step=10, written=120.0).version == 2  # overwritten in place
    assert publish(3, tmp_path, step=11, written=50.0).version == 3
    assert publish(4, tmp_path, step=1, written=130.0, force=True).version == 4
    assert publish(5, tmp_path, step=2, written=140.0).version == 5


def test_rivals_get_a_version_each_and_one_checkpoint_is_published_once(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        reports = list(pool.map(lambda value: publish(value, tmp_path), [1, 2, 3, 4] * 2))
    assert children(tmp_path) == ["1", "2", "3", "4"]
    assert sorted(report.outcome for report in reports) == ["published"] * 4 + ["unchanged"] * 4
    assert [score(tmp_path / str(report.version)) for report in reports] == [1, 2, 3, 4] * 2


def test_a_lost_reply_adds_no_second_record(store, monkeypatch):
    append = Log.append

    def lose_reply(*args, **kwargs):
        append(*args, **kwargs)
        raise errors.TransientStorageError("The reply was lost.")

    monkeypatch.setattr(Log, "append", lose_reply)
    monkeypatch.setattr("savedflow.serializer.storage.retries.STEP_DELAYS", (0,))
    assert [publish(value, store).outcome for value in (1, 2, 3)] == ["published"] * 3
    assert sf.rollback(store).withdrawn == (3,)
    assert (children(store), Log(store).newest()) == (["1", "2"], 4)


def test_a_rerun_finishes_what_the_log_says(store, monkeypatch):
    for value in (1, 2):
        publish(value, store)
    with monkeypatch.context() as patch:
        patch.setattr(folders, "_renamed", die)
        with pytest.raises(Killed):
            publish(3, store)
    assert score(store) == 2
    assert publish(3, store).outcome == "unchanged"
    assert score(store) == 3
    with monkeypatch.context() as patch:
        patch.setattr(folders, "remove", die)
        with pytest.raises(Killed):
            sf.rollback(store)
    assert sf.rollback(store).withdrawn == (3,)  # and not one version further
    assert children(store) == ["1", "2"]


def test_what_a_slow_copier_puts_back_goes_with_the_next_command(tmp_path):
    for value in (1, 2):
        publish(value, tmp_path)
    sf.rollback(tmp_path)
    sf.pin(tmp_path, 1)
    (tmp_path / "2").mkdir()
    shutil.copy(tmp_path / "1/saved_model.pb", tmp_path / "2")  # both versions have this graph
    assert clean_base(Location(tmp_path)) == ["2"]


def test_cleaning_discards_only_idle_stagings_which_then_get_no_number(tmp_path, monkeypatch):
    base, promote = Location(tmp_path), numbering.promote

    def clean_first(gate_run):
        with pytest.raises(errors.UnfinishedModelError):
            sf.load(base)
        assert clean_base(base) == []
        assert len(clean_base(base, idle_seconds=0)) == 1
        return promote(gate_run)

    monkeypatch.setattr(numbering, "promote", clean_first)
    with pytest.raises(errors.ConflictError, match="`clean` has discarded"):
        publish(1, base)
    assert children(base) == []


def test_each_archived_version_shares_unchanged_chunks(tmp_path):
    base, archive = tmp_path / "base", tmp_path / "archive"
    sf.publish(Scorer(1, 5, size=2**19), base)
    for value in (1, 2):  # the first is unchanged, and its archive is made up for
        report = sf.publish(Scorer(value, 5, size=2**19), base, archive=archive, keep=1)
        assert report.archive == str(archive / str(value))
    assert [score(archive / name) for name in children(archive)] == [1, 2]
    largest = max((archive / "2").rglob("*"), key=os.path.getsize)
    assert largest.stat().st_nlink == 2


def test_history_reads_only_the_end_of_the_log(tmp_path, monkeypatch):
    for value in range(1, 16):
        publish(value, tmp_path, keep=2)
        sf.pin(tmp_path, 1)
    reads, read = [], Location.read
    monkeypatch.setattr(Location, "read", lambda self: reads.append(self) or read(self))
    assert statuses(tmp_path, limit=3) == {15: "live", 14: "kept", 13: "retired", 1: "kept"}
    assert len(reads) <= 10 < Log(Location(tmp_path)).newest()
    assert sf.history(tmp_path, limit=3).more
    assert not sf.history(tmp_path, limit=15).more


@pytest.mark.parametrize("layout", ["zarr", "savedmodel"])
def test_one_model_is_no_base_path_nor_the_reverse(tmp_path, layout):
    sf.save(Scorer(1), tmp_path / "model", layout=layout)
    publish(1, tmp_path / "base")
    before = models.tree(tmp_path)
    with pytest.raises(errors.DestinationExistsError, match="holds one model"):
        publish(2, tmp_path / "model")
    with pytest.raises(errors.DestinationExistsError, match="numbered versions"):
        sf.save(Scorer(2), tmp_path / "base", layout=layout, overwrite=True)
    assert models.tree(tmp_path) == before


@pytest.mark.parametrize(
    "options",
    [{"keep": 0}, {"keep": True}, {"step": -1}, {"metrics": {"a": "b"}}, {"archive": "b/z"}],
)
def test_a_bad_option_is_refused_before_anything_is_written(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(errors.InvalidArgumentError):
        publish(1, "b", **options)
    assert children(tmp_path) == []
