import functools
import json
import shutil
import struct
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import savedflow as sf
from savedflow.releases.watching import watcher
from savedflow.releases.watching.options import Watching
from savedflow.serializer import errors
from savedflow.serializer.storage import disk
from support import models
from support.long_watch import accept, use_over_500_checkpoints
from support.prefect_server import eventually
from support.processes import FORKS
from support.sources import write_bundle
from support.training import backdate, export, served, sources, weights, write_checkpoint
from support.watching import Clock, Run, outcomes, watch

NAN = float("nan")


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def test_all_are_published_in_order_and_once(tmp_path, store):
    run = Run(tmp_path, store)
    run.write(9, 10, 100)
    report = run.watch(policy="all")
    assert [(r.step, r.version) for r in report.published] == [(9, 1), (10, 2), (100, 3)]
    assert served(run.base) == 100
    again = run.watch(policy="all")
    assert (again.handled, again.found) == ((), 3)


def test_only_the_latest_is_published(run):
    run.write(8, 9, 10)
    assert outcomes(run.watch()) == {
        "ckpt-10": "published",
        "ckpt-9": "skipped",
        "ckpt-8": "skipped",
    }
    assert sources(run.base) == ["ckpt-10.npz"]
    assert run.watch().handled == ()


def test_the_latest_good_one_is_published_when_the_last_diverged(run):
    run.write(1, 2)
    write_checkpoint(run.source / "ckpt-3.npz", NAN)
    assert outcomes(run.watch()) == {
        "ckpt-3": "refused",
        "ckpt-2": "published",
        "ckpt-1": "skipped",
    }


def test_an_older_checkpoint_never_replaces_a_newer_one(run):
    run.write(10)
    run.watch()
    run.write(9)
    backdate(run.folder / "ckpt-9.npz", 100)
    assert outcomes(run.watch()) == {"ckpt-9": "unchanged"}
    assert served(run.base) == 10


@pytest.mark.parametrize("polled_between", [True, False])
def test_a_restarted_training_is_reported_once(run, polled_between):
    run.write(900)
    if polled_between:
        run.watch()
    write_checkpoint(run.source / "second try/ckpt-5.npz", 5)
    (refused,) = run.watch().refused
    assert refused.checkpoint == "second try/ckpt-5.npz"
    assert "restarted" in refused.reason
    assert served(run.base) == 900
    assert run.watch().handled == ()
    assert outcomes(run.watch(order="time", retry=True)) == {"second try/ckpt-5": "published"}


@pytest.mark.parametrize("polled_between", [True, False])
def test_a_file_with_no_step_lets_no_lower_step_go_live(run, polled_between):
    for name, value in {"ckpt-10": 10, "best": 11, "ckpt-9": 9}.items():
        if polled_between:
            run.watch()
        write_checkpoint(run.source / f"{name}.npz", value)
    assert outcomes(run.watch())["ckpt-9"] == "refused"
    assert served(run.base) == (11 if polled_between else 10)


def test_a_checkpoint_with_no_step_is_reported_when_steps_decide(run):
    run.write(1)
    write_checkpoint(run.source / "best.npz", 2)
    assert outcomes(run.watch(order="step", policy="all")) == {
        "best": "refused",
        "ckpt-1": "published",
    }


@pytest.mark.parametrize("named", [False, True])
def test_a_file_overwritten_under_the_same_name_is_new(tmp_path, store, named):
    run = Run(tmp_path, store)
    best = run.source / "best.npz"
    run.source = best if named else run.source
    for value in (1, 2, 3):
        write_checkpoint(best, value)
        assert outcomes(run.watch()) == {"best": "published"}
        assert served(run.base) == value
    assert len((run.base / "_watched").walk()) == 1


def test_a_half_written_file_is_left_for_later(run):
    place = run.source / "ckpt-1.npz"
    place.write(weights(1)[:100])
    report = run.watch(before=pytest.fail)
    assert (report.handled, report.waiting) == ((), ("ckpt-1.npz",))
    run.write(1)
    assert outcomes(run.watch()) == {"ckpt-1": "published"}


def test_a_file_that_opens_is_not_read_until_it_has_settled(run, clock):
    """An HDF5 file or an export can look whole while its writer is still at work."""
    run.write(1)
    backdate(run.folder, 5000)
    report = run.watch(pytest.fail, once=False, stop=clock.script(None, None), settle=1000)
    assert report.waiting == ("ckpt-1.npz",)
    assert outcomes(run.watch(settle=1000, stop=clock.script(None))) == {"ckpt-1": "published"}
    assert clock.pauses[-1] == 1000
    assert run.watch(settle=1000, stop=clock.script(pytest.fail)).handled == ()


def test_a_sweep_waits_for_a_fresh_file_even_if_its_clock_is_ahead(run):
    run.write(1)
    backdate(run.folder, -3600)
    assert outcomes(run.watch(settle=0.2)) == {"ckpt-1": "published"}


def test_bad_checkpoints_are_reported_once_and_block_nothing(run):
    run.write(1, 2)
    models.flip(run.folder / "ckpt-2.npz", weights(2).index(b"\0\0\0\x40"))
    (run.source / "ckpt-3.npz").write(weights(3)[:100])
    write_checkpoint(run.source / "ckpt-4.npz", NAN)
    (run.source / "ckpt-5.npz").write(weights(5).replace(b"w.npy", b"v.npy"))
    run.write(6)
    report = run.watch(policy="all")
    causes = ["damaged", "damaged", "finite", "does not fit"]
    assert [cause in r.reason for r, cause in zip(report.refused, causes, strict=True)] == [
        True
    ] * 4
    assert sources(run.base) == ["ckpt-1.npz", "ckpt-6.npz"]
    assert run.watch(pytest.fail, policy="all").handled == ()


def test_a_file_that_stays_cut_short_is_reported(run):
    (run.source / "ckpt-1.npz").write(weights(1)[:100])
    backdate(run.folder, watcher.PATIENCE + 1)
    assert outcomes(run.watch()) == {"ckpt-1": "refused"}


@pytest.mark.parametrize("fault", ["damaged", "absent", "none"])
def test_a_fault_of_the_template_is_not_held_against_the_checkpoint(run, tmp_path, fault):
    run.write(1)
    good, run.template = run.template, None if fault == "none" else sf.Location(tmp_path / "other")
    if fault == "damaged":
        models.flip(export(tmp_path / "other", 0) / "saved_model.pb")
    with pytest.raises(sf.SavedflowError, match=r"other|--template"):
        run.watch()
    run.template = good
    assert outcomes(run.watch()) == {"ckpt-1": "published"}


def test_local_files_are_held_against_their_trainer(run):
    run.write(1, 2, 3)
    run.watch(lambda _: shutil.rmtree(run.folder, ignore_errors=True), policy="all")
    assert (sources(run.base), served(run.base)) == ([f"ckpt-{n}.npz" for n in (1, 2, 3)], 3)


@pytest.mark.parametrize("deletions", [2, 3])
def test_three_deleted_in_a_row_fail_the_run(tmp_path, deletions):
    run = Run(tmp_path, sf.Location(f"memory://{tmp_path}"))
    results = []

    def replace(checkpoint):
        if checkpoint.step <= deletions:
            checkpoint.location.remove()
            run.write(checkpoint.step + 1)
            raise errors.ConflictError(
                f"{checkpoint.location} was deleted while it was being read."
            )

    run.write(1)
    if deletions == 3:
        with pytest.raises(watcher.FallingBehindError, match="max_to_keep"):
            run.watch(replace, on_result=results.append)
    else:
        run.watch(replace, on_result=results.append)
    last = "skipped" if deletions == 3 else "published"
    assert [result.outcome for result in results] == ["skipped", "skipped", last]


def test_a_watcher_stopped_before_it_records_does_not_publish_again(run):
    run.write(1, 2)
    run.watch(policy="all")
    (run.base / "_watched").remove_tree()
    assert set(outcomes(run.watch(policy="all")).values()) == {"unchanged"}
    assert sources(run.base) == ["ckpt-1.npz", "ckpt-2.npz"]


def test_two_watchers_publish_each_checkpoint_once(run):
    run.write(*range(1, 7))
    with ThreadPoolExecutor(2) as pool:
        reports = list(pool.map(lambda _: run.watch(policy="all"), range(2)))
    assert sources(run.base) == [f"ckpt-{step}.npz" for step in range(1, 7)]
    assert sum(len(report.published) for report in reports) == 6
    assert [report.refused for report in reports] == [(), ()]


def test_a_rollback_stands_until_the_next_checkpoint(run):
    run.write(1, 2)
    run.watch(policy="all")
    sf.rollback(run.base)
    assert (run.watch().handled, served(run.base)) == ((), 1)
    run.write(3)
    run.watch()
    assert served(run.base) == 3


@pytest.mark.parametrize("kind", [errors.TransientStorageError, errors.ServerError])
def test_a_lasting_watch_outlasts_an_outage(run, caplog, kind):
    stop, failures = threading.Event(), [kind("The storage is away.")]

    def fail_once(_):
        if failures:
            raise failures.pop()

    with ThreadPoolExecutor(1) as pool:
        results = []
        watching = pool.submit(
            run.watch, fail_once, once=False, stop=stop, on_result=results.append
        )
        try:
            for step in (1, 2):
                write_checkpoint(whole := run.folder / ".next", step)  # nothing settles here
                whole.rename(run.folder / f"ckpt-{step}.npz")
                eventually(lambda step=step: watching.done() or len(results) == step)
        finally:
            stop.set()
    assert outcomes(watching.result()) == {"ckpt-1": "published", "ckpt-2": "published"}
    assert "The storage is away." in caplog.text


def test_exports_of_either_layout_are_converted(tmp_path):
    export(tmp_path / "run/a/export-1", 1)
    export(tmp_path / "run/b/export-2", 2, layout="zarr")
    source, folder = sf.Location(tmp_path / "run"), sf.Location(tmp_path / "run/converted")
    assert len(watch(source, folder, convert="zarr", policy="all").converted) == 2
    assert [served(folder / name) for name in ("a/export-1", "b/export-2")] == [1, 2]
    assert watch(source, folder, convert="zarr", policy="all").handled == ()


def test_an_idle_poll_costs_the_same_whatever_the_history(tmp_path, monkeypatch):
    model, calls = export(tmp_path / "model", 1), []
    for verb in ("list", "stat", "read", "read_into"):
        real = getattr(disk.Disk, verb)
        monkeypatch.setattr(disk.Disk, verb, lambda *a, real=real: calls.append(a) or real(*a))

    def idle_cost(count):
        folder, costs, stop = tmp_path / f"run of {count}", [], threading.Event()
        for step in range(count):
            write_checkpoint(folder / f"ckpt-{step}.npz", step)
            shutil.copytree(model, folder / f"export-{step}")

        def between_polls(seconds):
            costs.append(len(calls))
            calls.clear()
            if len(costs) == 3:
                stop.set()

        stop.wait, places = between_polls, (sf.Location(folder), sf.Location(f"{folder} base"))
        watcher.watch(*places, accept, Watching(policy="all", settle=0), once=False, stop=stop)
        return costs[-1]

    assert idle_cost(12) == idle_cost(40)


def test_memory_and_open_files_are_flat_over_500_checkpoints(tmp_path):
    base = sf.Location(tmp_path / "base")
    with ProcessPoolExecutor(1, FORKS) as alone:  # other tests leave threads that allocate
        used = alone.submit(use_over_500_checkpoints, sf.Location(tmp_path / "run"), base).result()
    assert used[500][0] - used[100][0] < 40_000  # 100 bytes a checkpoint
    assert used[500][1] <= used[100][1]
    assert len(base.walk()) <= 2


def test_a_tensorflow_checkpoint_is_finished_by_its_index(tmp_path):
    """Its index has the data's checksums and is written last, so it need not settle."""
    source, base = sf.Location(tmp_path / "run"), sf.Location(tmp_path / "base")
    (tmp_path / "run").mkdir()
    write_bundle(tmp_path / "run/ckpt-1", models.arrays())
    index, data = (next((tmp_path / "run").glob(f"ckpt-1.{end}*")) for end in ("index", "data"))
    whole, stop = data.read_bytes(), threading.Event()
    stop.wait = lambda seconds: False

    def sweep():
        backdate(data, 5)
        backdate(index, 4)
        report = watcher.watch(source, base, accept, Watching(settle=1000), once=True, stop=stop)
        return outcomes(report), report.waiting

    data.write_bytes(whole[:-1])
    assert sweep() == ({}, ("ckpt-1",))
    data.write_bytes(whole)
    assert sweep() == ({"ckpt-1": "published"}, ())


def test_latest_goes_back_as_far_as_the_last_good_checkpoint(run):
    run.write(1, 2)
    for step in range(3, 8):
        write_checkpoint(run.source / f"ckpt-{step}.npz", NAN)
    report = run.watch()
    assert ([r.step for r in report.refused], served(run.base)) == ([7, 6, 5, 4, 3], 2)


def copy_shard(folder, name, value, age):
    """As ``cp -p`` does."""
    folder.mkdir(exist_ok=True)
    shards = {"a": "m-00001-of-00002.safetensors", "b": "m-00002-of-00002.safetensors"}
    header = json.dumps({name: {"dtype": "F32", "shape": [], "data_offsets": [0, 4]}}).encode()
    data = struct.pack("<Q", len(header)) + header + struct.pack("<f", value)
    (folder / shards[name]).write_bytes(data)
    backdate(folder / shards[name], age)
    if not (index := folder / "m.safetensors.index.json").exists():
        index.write_text(json.dumps({"weight_map": shards}))
        backdate(index, age)


class Pair(sf.Module):
    def __init__(self):
        self.a, self.b = sf.Variable(np.float32(0)), sf.Variable(np.float32(0))


@pytest.mark.parametrize("age", [600, 7200], ids=["later dates", "earlier dates"])
@pytest.mark.parametrize("once", [False, True])
def test_shards_that_are_copied_with_their_dates_go_live_together(run, clock, once, age):
    sf.save(Pair(), run.template, overwrite=True)
    for name in "ab":
        copy_shard(run.folder, name, 1, 3600)
    run.watch()
    copy_shard(run.folder, "a", 2, age)
    second = functools.partial(copy_shard, run.folder, "b", 2, age)
    if once:
        assert run.watch(settle=30, stop=clock.script(second)).handled == ()
        run.watch(settle=30, stop=clock.script(None))
    else:
        run.watch(once=False, settle=30, interval=10, stop=clock.script(None, second, *[None] * 5))
    live = sf.load(run.base)
    assert (sf.history(run.base).live, live.a.numpy(), live.b.numpy()) == (2, 2, 2)


def test_a_file_that_changes_during_an_earlier_job_has_not_settled(run, clock):
    run.write(*range(1, 7))

    def overwrite_the_last(checkpoint):
        if checkpoint.step == 1:
            write_checkpoint(run.source / "ckpt-6.npz", 60)
            backdate(run.folder / "ckpt-6.npz", 3600)

    stop = clock.script(None, None)
    run.watch(overwrite_the_last, policy="all", settle=30, interval=30, once=False, stop=stop)
    assert served(run.base) == 5


def test_a_tensorflow_checkpoint_whose_index_is_copied_first_is_not_called_damaged(run, clock):
    run.folder.mkdir()
    for step in (1, 2):
        export(run.folder.parent / f"own-{step}", step)

    def copy(step, end):
        (file,) = run.folder.parent.glob(f"own-{step}/variables/*.{end}*")
        copied = shutil.copy(file, run.folder / f"ckpt{file.suffix}")
        backdate(copied, {"data": 1000, "index": 900}[end] - step)

    copy(1, "data")
    copy(2, "index")
    report = run.watch(settle=30, stop=clock.script(lambda: copy(2, "data"), None))
    assert (outcomes(report), served(run.base)) == ({"ckpt": "published"}, 2)


@pytest.mark.parametrize(("overwritten", "polls"), [(20, 1), (1, 3), (12, 3)])
def test_an_export_that_is_copied_over_is_noticed(run, clock, tmp_path, overwritten, polls):
    old, new = export(tmp_path / "old", 1), export(tmp_path / "new", 2)
    for step in range(1, 21):
        shutil.copytree(old, run.folder / str(step))
    run.template, place = None, run.folder / str(overwritten)

    def copy_over():
        for file in filter(Path.is_file, new.rglob("*")):
            shutil.copyfile(file, place / file.relative_to(new))

    stop = clock.script(None, copy_over, *[None] * polls)
    assert len(run.watch(once=False, order="time", stop=stop).published) == 2
    assert served(run.base) == 2


@pytest.mark.parametrize("names", [["best"] * 3, ["first", "second", "third"]])
def test_a_checkpoint_from_the_future_holds_up_no_later_one(run, names):
    for value, name in enumerate(names, 1):
        write_checkpoint(run.source / f"{name}.npz", value)
        if value == 1:
            backdate(run.folder, -9 * 3600)
        assert (outcomes(run.watch()), served(run.base)) == ({name: "published"}, value)


def test_latest_does_not_prefer_a_checkpoint_from_the_future(run):
    write_checkpoint(run.source / "unzipped.npz", 1)
    backdate(run.folder, -9 * 3600)
    write_checkpoint(run.source / "trained.npz", 2)
    assert outcomes(run.watch()) == {"trained": "published", "unzipped": "skipped"}


def test_a_file_overwritten_with_an_older_date_is_new_even_after_a_refusal(run):
    write_checkpoint(run.source / "best.npz", 1)
    run.watch()
    for value, outcome in ((NAN, "refused"), (NAN, "refused"), (2, "published")):
        write_checkpoint(run.source / "best.npz", value)
        backdate(run.folder, 3600)
        assert outcomes(run.watch()) == {"best": outcome}
    assert (served(run.base), len((run.base / "_watched").walk())) == (2, 1)


@pytest.mark.parametrize("name", ["ckpt-{}.npz", "last.npz"])
def test_weights_that_early_stopping_restored_go_live_again(run, name):
    for step, value in enumerate([5, 9, 5], 1):
        write_checkpoint(run.source / name.format(step), value)
        run.watch()
        assert served(run.base) == value
    (run.base / "_watched").remove_tree()
    assert run.watch(policy="all").published == ()


@pytest.mark.parametrize("journal_knows_layout", [True, False])
def test_another_layout_converts_again(run, journal_knows_layout):
    run.write(1, 2)
    for layout in ("zarr", "savedmodel", "zarr"):
        assert len(run.watch(convert=layout, policy="all").converted) == 2
        assert ("saved_model.pb" in (run.base / "ckpt-1").list()) == (layout == "savedmodel")
        if not journal_knows_layout:
            for mark in (run.folder.parent / "base/_watched").glob("*/layout-*"):
                mark.unlink()
        assert run.watch(convert=layout, policy="all").handled == ()


def test_a_folder_that_does_not_exist_gets_one_warning(run, clock, caplog):
    assert "run does not exist" in run.watch().warnings[0]
    report = run.watch(once=False, stop=clock.script(None, lambda: run.write(1), None))
    assert (report.warnings, caplog.text.count("does not exist")) == ((), 2)


def test_a_sweep_takes_the_successor_of_a_checkpoint_that_is_deleted_as_it_settles(run, clock):
    def save_again():
        run.source.remove_tree()
        run.write(2)

    run.write(1)
    report = run.watch(settle=30, stop=clock.script(save_again, None))
    assert outcomes(report) == {"ckpt-1": "skipped", "ckpt-2": "published"}
