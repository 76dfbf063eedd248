import gc
import os
import shutil
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

import savedflow as sf
from savedflow.serializer import errors
from savedflow.serializer.publishing.watching import jobs, watcher
from savedflow.serializer.publishing.watching.options import Watching
from savedflow.serializer.publishing.watching.outcomes import Handled
from savedflow.serializer.storage import disk
from support import models
from support.prefect_server import eventually
from support.sources import write_bundle
from support.training import backdate, export, served, sources, weights, write_checkpoint

NAN = float("nan")


class Run:
    """A trainer's folder, a template and a base path."""

    def __init__(self, folder, root=None):
        root = root or sf.Location(folder)
        self.folder, self.source, self.base = folder / "run", root / "run", root / "base"
        self.template = sf.Location(export(folder / "template", 0))

    def write(self, *steps):
        for step in steps:
            write_checkpoint(self.source / f"ckpt-{step}.npz", step)

    def watch(self, before=None, *, once=True, stop=None, on_result=None, **options):
        """``before(checkpoint)`` runs between the opening of each checkpoint and its job."""
        publish = jobs.job_of(
            sf.publish, self.base, None, {}, template=self.template, durable=False
        )

        def job(checkpoint, source):
            if before:
                before(checkpoint)
            return publish(checkpoint, source)

        chosen = Watching(**{"settle": 0, "interval": 0.02, **options})
        return watcher.watch(
            self.source, self.base, job, chosen, once=once, stop=stop, on_result=on_result
        )


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def outcomes(report):
    return {result.checkpoint.removesuffix(".npz"): result.outcome for result in report.handled}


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


def test_a_file_that_opens_is_not_read_until_it_has_settled(run):
    """An HDF5 file or an export can look whole while its writer is still at work."""
    run.write(1)
    stop = threading.Event()
    stop.wait = lambda seconds: stop.set()
    report = run.watch(pytest.fail, once=False, stop=stop, settle=1000)
    assert report.waiting == ("ckpt-1.npz",)
    backdate(run.folder, 1001)
    assert outcomes(run.watch(settle=1000)) == {"ckpt-1": "published"}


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
                run.write(step)
                eventually(lambda step=step: watching.done() or len(results) == step)
        finally:
            stop.set()
    assert outcomes(watching.result()) == {"ckpt-1": "published", "ckpt-2": "published"}
    assert "The storage is away." in caplog.text


def test_exports_of_either_layout_are_converted(tmp_path):
    export(tmp_path / "run/a/export-1", 1)
    export(tmp_path / "run/b/export-2", 2, layout="zarr")
    source, folder = sf.Location(tmp_path / "run"), sf.Location(tmp_path / "run/converted")
    job, options = jobs.job_of(sf.convert, folder, "zarr", {}), Watching(policy="all", settle=0)
    assert len(watcher.watch(source, folder, job, options, once=True).converted) == 2
    assert [served(folder / name) for name in ("a/export-1", "b/export-2")] == [1, 2]
    assert watcher.watch(source, folder, job, options, once=True).handled == ()


def accept(checkpoint, source):
    return Handled(checkpoint.name, "published")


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

    assert idle_cost(2) == idle_cost(40) == 2


def test_memory_and_open_files_are_flat_over_500_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "_REPORTED", 10)
    source, stop, used = sf.Location(tmp_path / "run"), threading.Event(), {}

    def train(result):
        (source / result.checkpoint).remove()
        write_checkpoint(source / f"ckpt-{result.step + 1}.npz", 1)
        if result.step in (100, 500):
            gc.collect()
            ours = tracemalloc.take_snapshot().filter_traces(
                [tracemalloc.Filter(False, "*pathlib*")]
            )
            used[result.step] = sum(t.size for t in ours.traces), len(os.listdir("/dev/fd"))
        if result.step == 500:
            stop.set()

    write_checkpoint(source / "ckpt-1.npz", 1)
    base, options = sf.Location(tmp_path / "base"), Watching(settle=0, interval=0)
    tracemalloc.start()
    try:
        watcher.watch(source, base, accept, options, once=False, on_result=train, stop=stop)
    finally:
        tracemalloc.stop()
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
