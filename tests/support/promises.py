"""Checks of the promises that run on every kind of storage."""

import dataclasses

import numpy as np
import pytest

import savedflow as sf
from savedflow.jobs.writing import write
from savedflow.serializer import errors
from savedflow.serializer.snapshot import ArrayTensor
from savedflow.serializer.write import commits, plans, writing
from support import faults, jobs

LARGE = (4 << 20,) * 3  # three batches of 16 MiB


def stop_after_batches(root, number, count):
    plan = plans.plan(jobs.model(number, LARGE), root, durable=False, overwrite=True)
    assert len(plan.batches) > count
    for batch in plan.batches[:count]:
        writing.write_variables(batch)
    return sum(batch.nbytes for batch in plan.batches[count:])


def a_rerun_sends_only_the_unfinished_batches(store):
    remaining = stop_after_batches(store / "model", jobs.NEW, 2)
    with faults.Fault().on(store) as seen:
        jobs.save(store / "model", jobs.NEW, sizes=LARGE)
    assert remaining <= seen.sent() < remaining + 50_000
    assert jobs.identify(store / "model", LARGE) == jobs.NEW
    assert not jobs.strays(store / "model")


def a_rerun_with_changed_weights_has_only_the_new_ones(store):
    stop_after_batches(store / "model", jobs.NEW, 2)
    jobs.save(store / "model", jobs.CHANGED, sizes=LARGE)
    assert jobs.identify(store / "model", LARGE) == jobs.CHANGED


def fine_tune(store, sizes, archived):
    """The bytes sent to the archive after training only the last layer, and that layer's size."""
    frozen = jobs.model(jobs.OLD, sizes)
    head = sorted(key for key in frozen.tensors if key.startswith("layers/"))[-1]
    trained = frozen.tensors[head].array + 1
    tuned = dataclasses.replace(frozen, tensors={**frozen.tensors, head: ArrayTensor(trained)})
    for snapshot in (frozen, tuned):
        with faults.Fault().on(store) as seen:
            if archived:
                archive = store / "archive"
                report = sf.publish(snapshot, store / "base", archive=archive, durable=False)
                root = archive / str(report.version)
            else:
                root = store / "archive"
                write(plans.plan(snapshot, root, overwrite=True, durable=False))
    assert np.array_equal(sf.read_variables(root)[head][:], trained)
    sf.verify(root)
    return sum(size for _, path, size in seen.changes if "/archive/" in path), trained.nbytes


def fine_tuning_sends_about_the_head(store, archived):
    sent, head = fine_tune(store, (1 << 20, 1 << 20, 100_000), archived)
    assert head <= sent < 1.05 * head


def saving_again_mends_damage(store):
    root = store / "model"
    jobs.save(root, jobs.OLD, sizes=(70_000,))
    for part in ("/c.0", "_log/"):
        place = root / max(path for path in root.walk() if part in path)
        place.write(bytes(byte ^ 1 for byte in place.read()))
        jobs.save(root, jobs.OLD, sizes=(70_000,), overwrite=True)
        assert sf.verify(root).unchecked == []


def we_delete_only_what_we_wrote(store):
    theirs = ["README.md", "data-2024/rows.csv", ".staging/x", "notes/a.txt"]
    theirs = [f"{root}/{path}" for root in ("model", "base") for path in theirs]
    theirs += ["model.old/saved_model.pb", "model2/saved_model.pb", "base/007.bak/saved_model.pb"]
    jobs.save(store / "model", 0)
    jobs.publish(store / "base", 0)
    for path in theirs:
        (store / path).write(path.encode())
    for number, layout in enumerate(["zarr", "savedmodel", "savedmodel", "zarr"], 1):
        jobs.save(store / "model", number, layout, overwrite=True)
        jobs.publish(store / "base", number, keep=2)
    sf.rollback(store / "base")
    for path in ("model/assets/logo.png", "model/debug/trace.log"):  # no savedmodel is here now
        theirs.append(path)
        (store / path).write(path.encode())
    jobs.save(store / "model", 5, overwrite=True)
    jobs.save(store / "model", 6, "savedmodel", overwrite=True)
    for root in ("model", "base"):
        assert sf.clean(store / root, idle_hours=0).removed == []
    assert [(store / path).read().decode() for path in theirs] == theirs


def clean_removes_idle_leftovers_and_their_writer_fails(store, layout):
    root = store / "model"
    jobs.save(root, jobs.OLD, layout)
    plan = plans.plan(jobs.model(jobs.NEW), root, layout=layout, overwrite=True, durable=False)
    receipts = [writing.copy_assets(plan), writing.write_metadata(plan)]
    receipts += map(writing.write_variables, plan.batches)
    assert sf.clean(root).removed == []
    assert sf.clean(root, idle_hours=0).removed == [str(plan.target.staging.root)]
    assert not jobs.strays(root)
    with pytest.raises(errors.ConflictError):
        commits.commit(plan, receipts)
    assert jobs.identify(root) == jobs.OLD


def only_our_own_remains_go_from_a_discarded_number(store):
    base = store / "base"
    for number in (1, 2):
        jobs.publish(base, number)
    graph, index = "saved_model.pb", "variables/variables.index"
    ours = {path: (base / "2" / path).read() for path in (graph, index)}
    sf.rollback(base)
    for path, data in ours.items():
        (base / "2" / path).write(data)  # a slow copier puts it back
        assert sf.clean(base).removed == [str(base / "2")]
        (base / "2" / path).write(data[::-1])  # a frozen model, or the start of an upload
        assert sf.clean(base).removed == []
        assert (base / "2" / path).read() == data[::-1]
        (base / "2").remove_tree()
