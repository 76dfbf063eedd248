import os
from pathlib import Path

import pytest

import savedflow as sf
from savedflow.serializer.formats.records.logs import ArchiveRecord, encode_record, read_record
from savedflow.serializer.storage.log import Log
from savedflow.serializer.write import plans, writing
from savedflow.serializer.write.commits import commit
from support import faults, jobs, promises


def test_a_rerun_sends_only_the_unfinished_batches(tmp_path):
    promises.a_rerun_sends_only_the_unfinished_batches(sf.Location(tmp_path))


def test_a_rerun_with_changed_weights_has_only_the_new_ones(folder):
    promises.a_rerun_with_changed_weights_has_only_the_new_ones(folder)


@pytest.mark.parametrize("archived", [False, True])
def test_fine_tuning_sends_about_the_head(tmp_path, archived):
    promises.fine_tuning_sends_about_the_head(sf.Location(tmp_path), archived)


def state(path):
    """What a sync of ``path`` makes last."""
    found = os.stat(path)
    return found.st_ino, frozenset(os.listdir(path)) if os.path.isdir(path) else found.st_size


@pytest.fixture
def synced(monkeypatch):
    states = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: states.add(state(descriptor)))
    return states


@pytest.mark.parametrize("layout", [*jobs.LAYOUTS, "version"])
def test_all_data_is_synced_before_the_commit_and_the_commit_after_it(
    tmp_path, monkeypatch, synced, layout
):
    root, commits = tmp_path / "new" / "folders" / "model", []

    def watching(call):
        def commit(source, target):
            if Path(target) == root or Path(target).parent.name == "_log":
                patterns = ("data-*", ".savedflow-*", ".staging-*")
                staged = [top for pattern in patterns for top in tmp_path.rglob(pattern)]
                paths = [Path(source), *staged, *(p for top in staged for p in top.rglob("*"))]
                assert len(paths) >= 8
                assert [path for path in paths if state(path) not in synced] == []
                commits.append(target)
            call(source, target)

        return commit

    for name in ("link", "rename"):
        monkeypatch.setattr(os, name, watching(getattr(os, name)))
    if layout == "version":
        sf.publish(jobs.Numbered(1), root)
    else:
        sf.save(jobs.Numbered(1), root, layout=layout)
    assert len(commits) == 1
    everything = [tmp_path, *tmp_path.rglob("*")]
    assert [path for path in everything if state(path) not in synced] == []


def test_nothing_is_synced_unless_durable(folder, synced):
    for layout in jobs.LAYOUTS:
        sf.save(jobs.Numbered(1), folder / "model", layout=layout, overwrite=True, durable=False)
    sf.publish(jobs.Numbered(1), folder / "base", durable=False)
    assert not synced


def test_a_torn_record_is_completed_by_the_newest_whole_draft(tmp_path):
    log = Log(sf.Location(tmp_path))
    stale, meant = (ArchiveRecord(1, f"data-{digit * 24}", b"hash") for digit in "01")
    log.place(1).write(b"")
    drafts = [encode_record(stale), encode_record(meant), encode_record(stale)[:-1]]
    for age, data in enumerate(drafts):
        (draft := tmp_path / "_log" / f".00000001.pb.{9 - age}").write_bytes(data)
        os.utime(draft, (age + 1, age + 1))
    assert read_record(log, 1) == meant


@pytest.mark.parametrize("old", [None, "zarr"])
def test_a_step_that_is_repeated_after_the_commit_changes_nothing(folder, old):
    jobs.Save(old, "zarr").prepare(folder)
    plan = plans.plan(jobs.model(jobs.NEW), folder, overwrite=True)
    receipts = [writing.copy_assets(plan), writing.write_metadata(plan)]
    commit(plan, [*receipts, *map(writing.write_variables, plan.batches)])
    with faults.Fault().on(folder) as seen:
        writing.write_variables(plan.batches[0])
    assert seen.changes == []
