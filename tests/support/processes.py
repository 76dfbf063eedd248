"""Real processes that get killed, or that race each other."""

import contextlib
import functools
import multiprocessing
import random
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import pytest

import savedflow as sf
from savedflow.releases.log import Run, read_at, read_state
from savedflow.releases.retention import apply_retention
from savedflow.serializer import errors
from support import jobs
from support.stores import mount

SIZES = (70_000, 70_000)  # each has an array of its own
_PATIENCE = 300
FORKS = multiprocessing.get_context("forkserver")  # a fork of this process would have its threads
PRELOADED = [
    "pytest",
    "s3fs",
    "zarr",
    "savedflow.jobs.publishing",
    "savedflow.frameworks.saving",
    "savedflow.engine.objects.loading",
    "savedflow.engine.objects.saving",
]
FORKS.set_forkserver_preload(PRELOADED)
_barrier = None


def _work(job, root, mounted, pipe):
    if mounted:
        mount(root.parent.url, pytest.MonkeyPatch())
    job.prepare(root)
    jobs.model(jobs.NEW, job.sizes)
    root.stat()
    pipe.send("ready")
    job.run(root)
    pipe.send("done")


def run_until(seconds, target, *arguments):
    """SIGKILL the target this long after its first message. Gives its time if it got done."""
    ours, theirs = FORKS.Pipe()
    process = FORKS.Process(target=target, args=(*arguments, theirs))
    process.start()
    theirs.close()
    try:
        ours.recv()
        start = time.monotonic()
        return ours.poll(seconds) and ours.recv() and time.monotonic() - start
    finally:
        process.kill()
        process.join()


def kill_at_random(job, store, kills, mounted=False):
    """Count what ``kills`` kills of a running job leave. Each is followed by a rerun."""
    left, moments = Counter(), random.Random(str(job))
    roots = (store / f"run {number}" / "model" for number in range(100 * kills))
    duration = run_until(_PATIENCE, _work, job, next(roots), mounted)
    while left.total() < kills:
        root = next(roots)
        took = run_until(moments.uniform(0, duration), _work, job, root, mounted)
        duration = took or duration
        state = job.state(root)
        job.finish(root, state, changed=bool(left.total() % 2))
        left.update([] if took else [state])
        root.parent.remove_tree()
    return left


def _join(barrier):
    global _barrier
    _barrier = barrier


def _at_the_signal(call, delay):
    _barrier.wait(_PATIENCE)
    time.sleep(delay)
    try:
        return call()
    except errors.SavedflowError as error:
        return error


@contextlib.contextmanager
def crowd(size):
    """Gives a function that starts ``size`` calls together, and returns their results or errors."""
    moments = random.Random(size)

    def together(*calls, spread=0):
        delays = [moments.uniform(0, spread) for _ in calls]
        return list(pool.map(_at_the_signal, calls, delays, timeout=_PATIENCE))

    with ProcessPoolExecutor(size, FORKS, _join, (FORKS.Barrier(size),)) as pool:
        yield together


def _timed(call):
    start = time.monotonic()
    call()
    return time.monotonic() - start


def race_publishers(store, rounds):
    with crowd(8) as together:
        for turn in range(rounds):
            base = store / f"publishers {turn}" / "base"
            reports = together(*(functools.partial(jobs.publish, base, n) for n in range(8)))
            assert not [report for report in reports if isinstance(report, Exception)]
            assert jobs.served(base) == {report.version: n for n, report in enumerate(reports)}
            assert sorted(report.version for report in reports) == [*range(1, 9)]
            assert not jobs.strays(base)
    return Counter({"whole versions": 8 * rounds})


def race_reusers(store, rounds):
    """Each publisher retires the version whose files the others are taking."""
    base = store / "reusers" / "base"
    publish = functools.partial(jobs.publish, base, sizes=jobs.FROZEN, keep=1)
    publish(0)
    spread = _timed(lambda: publish(1))
    with crowd(4) as together:
        for turn in range(1, rounds + 1):
            numbers = range(4 * turn, 4 * turn + 4)
            reports = together(*(functools.partial(publish, n) for n in numbers), spread=2 * spread)
            assert not [report for report in reports if isinstance(report, Exception)]
            last = max(zip((report.version for report in reports), numbers, strict=True))
            assert [*jobs.served(base, jobs.FROZEN).items()] == [last]
            assert not jobs.strays(base)


def race_overwriters(store, rounds):
    root, outcomes = store / "overwriters" / "model", Counter()
    save = functools.partial(jobs.save, root, sizes=SIZES, overwrite=True)
    save(0)
    spread = _timed(lambda: save(1))
    with crowd(2) as together:
        for turn in range(1, rounds + 1):
            numbers = (2 * turn, 2 * turn + 1)
            results = together(*(functools.partial(save, n) for n in numbers), spread=spread)
            failed = {
                n: r for n, r in zip(numbers, results, strict=True) if isinstance(r, Exception)
            }
            assert all(isinstance(error, errors.ConflictError) for error in failed.values()), failed
            assert jobs.identify(root, SIZES) in {*numbers} - {*failed}
            sf.verify(root)
            outcomes["one was refused" if failed else "both committed"] += 1
    sf.clean(root, idle_hours=0)
    assert not jobs.strays(root)
    return outcomes


def _overwrite(root, layout, rounds, mounted):
    with pytest.MonkeyPatch.context() as patch:
        if mounted:
            mount(root.parent.url, patch)
        try:
            for number in range(1, rounds + 1):
                jobs.save(root, number, layout, SIZES, overwrite=True)
        finally:
            (root.parent / "done").write(b"done")


def _keep_loading(root):
    outcomes, done = Counter(), False
    while not done:
        done = (root.parent / "done").stat()
        try:
            loaded = sf.load(root)
        except (errors.ConflictError, errors.UnfinishedModelError):
            outcomes["clear errors"] += 1
            continue
        bias, three = loaded([0.0, 2.0])["y"]
        assert three == 3 * bias  # the graph is that of the variables
        assert [layer.numpy()[0] for layer in loaded.layers] == [bias] * len(SIZES)
        outcomes["whole models"] += 1
    return outcomes


def race_reader(store, rounds, layout, mounted=False):
    root = store / f"reader of {layout}" / "model"
    jobs.save(root, 0, layout, SIZES)
    with crowd(2) as together:
        failure, outcomes = together(
            functools.partial(_overwrite, root, layout, rounds, mounted),
            functools.partial(_keep_loading, root),
        )
    assert failure is None, failure
    assert isinstance(outcomes, Counter), outcomes
    assert outcomes["whole models"]
    return outcomes


def _retire(base):
    return apply_retention(Run(base, False, read_state(base)), sf.Retention(last=1))


def race_retention(store, rounds):
    outcomes = Counter()
    with crowd(2) as together:
        for turn in range(rounds):
            base = store / f"retention {turn}" / "base"
            jobs.publish(base, 1)
            spread = _timed(functools.partial(jobs.publish, base, 2))
            retired, rollback = together(
                functools.partial(_retire, base),
                functools.partial(sf.rollback, base, durable=False),
                spread=spread,
            )
            assert not isinstance(retired, Exception), retired
            lost = isinstance(rollback, Exception)
            assert not lost or isinstance(
                rollback, errors.InvalidArgumentError | errors.ConflictError
            ), rollback
            assert jobs.served(base) == ({2: 2} if lost else {1: 1})
            outcomes["retention came first" if lost else "rollback came first"] += 1
    return outcomes


def _roll_out(base, rival, turns):
    """Changes at random. After each, every label is on the whole model that it was published as."""
    choices, outcomes = random.Random(rival), Counter()
    for turn in range(turns):
        label, other = choices.sample(["canary", "prod"], 2)
        number = 10 + rival * turns + turn
        actions = {
            "publish": functools.partial(jobs.publish, base, number, label=label, keep=1),
            "promote": functools.partial(sf.promote, base, other, label, durable=False),
            "promote the oldest": functools.partial(_promote_the_oldest, base, label),
            "roll a label back": functools.partial(sf.rollback, base, label=label, durable=False),
            "roll back": functools.partial(sf.rollback, base, durable=False),
            "retire": functools.partial(_retire, base),
        }
        name = [*actions][rival % len(actions)] if not turn else choices.choice([*actions])
        try:
            actions[name]()
            outcomes[name] += 1
        except (errors.InvalidArgumentError, errors.ConflictError):
            outcomes["clear errors"] += 1
        _check_labels(base)
    return outcomes


def _promote_the_oldest(base, label):
    """It is the one that retention is about to remove."""
    sf.promote(base, read_state(base).kept[0].number, label, durable=False)


def _check_labels(base):
    for label, version in read_state(base).labelled.items():
        try:
            jobs.identify(base / str(version))
        except (errors.SavedflowError, AssertionError):
            state = read_state(base)  # a number that has gone never comes back
            assert state.labelled[label] != version
            assert not state.find(version)


def race_labels(store, rounds, turns=3):
    """Eight rivals publish, promote, retire and roll back."""
    outcomes = Counter()
    with crowd(8) as together:
        for turn in range(rounds):
            base = store / f"labels {turn}" / "base"
            for number, label in enumerate(["prod", None, "canary", "prod", None]):
                jobs.publish(base, number, label=label)
            rivals = range(8 * turn, 8 * turn + 8)
            results = together(*(functools.partial(_roll_out, base, n, turns) for n in rivals))
            assert all(isinstance(result, Counter) for result in results), results
            outcomes = sum(results, outcomes)
            at = {}
            for number in range(1, read_state(base).number + 1):
                state = read_at(base, number)
                assert all(state.find(version) for version in state.labelled.values())
                if label := state.change.label:  # no two moves have left the same state
                    assert state.change.previous == at.get(label)
                    at[label] = state.change.version
                assert state.labelled == at
            sf.clean(base, idle_hours=0)
            assert jobs.served(base).keys() == {kept.number for kept in read_state(base).kept}
            assert not jobs.strays(base)
    return outcomes
