"""Faults, kills, races and damage, with TensorFlow beside us. Any loss of ours ends the run.

Run with MinIO on PATH: python benchmarks/reliability.py [PART...] [STORE...]
The parts are faults, kills, races, labels, damage, reuse and tensorflow.
The stores are disk, mounted and s3.
"""

import contextlib
import dataclasses
import os
import random
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
os.environ.update(AWS_EC2_METADATA_DISABLED="true", TF_CPP_MIN_LOG_LEVEL="3")

import numpy as np
import pytest

import savedflow as sf
from support import damage, faults, jobs, processes, promises, stores

STORES = ("disk", "mounted", "s3")
KILLS = {"disk": 10, "mounted": 5, "s3": 2}  # for each job
TENSORFLOW_KILLS = 20


def show(title: str, counts: Counter) -> None:
    detail = ", ".join(f"{count} {name}" for name, count in sorted(counts.items()))
    print(f"{title:44}{counts.total():5}: {detail}", flush=True)


def run_faults(store: sf.Location, kind: str) -> None:
    for fault in faults.KINDS:
        stride = 4 if kind == "s3" and fault != "stop" else 1
        found = (faults.sweep(job, store / f"{job} {fault}", fault, stride) for job in jobs.JOBS)
        show(f"{kind}: {fault}", sum(found, Counter()))


def run_kills(store: sf.Location, kind: str) -> None:
    left = Counter()
    for job in jobs.JOBS:
        sized = dataclasses.replace(job, sizes=processes.SIZES)
        left += processes.kill_at_random(sized, store / str(job), KILLS[kind], kind == "mounted")
    show(f"{kind}: SIGKILL", left)


def run_races(store: sf.Location, kind: str) -> None:
    scale = 1 if kind == "s3" else 5
    if kind != "mounted":  # which takes one writer at a time
        show(f"{kind}: eight publishers", processes.race_publishers(store, 2 * scale))
        show(f"{kind}: two overwrites", processes.race_overwriters(store, 20 * scale))
        show(f"{kind}: retention and rollback", processes.race_retention(store, 10 * scale))
    reads = (processes.race_reader(store, 10 * scale, x, kind == "mounted") for x in jobs.LAYOUTS)
    show(f"{kind}: loads during overwrites", sum(reads, Counter()))


def run_labels(store: sf.Location, kind: str) -> None:
    moves = [*jobs.MOVES, *([] if kind == "s3" else [jobs.SyncBack()])]
    for fault in faults.KINDS:
        found = (faults.sweep(job, store / f"{job} {fault}", fault) for job in moves)
        show(f"{kind}: labels, {fault}", sum(found, Counter()))
    job = jobs.Move("publish", processes.SIZES)
    killed = processes.kill_at_random(job, store / "kills", KILLS[kind], kind == "mounted")
    show(f"{kind}: labels, SIGKILL", killed)
    if kind != "mounted":
        rounds = 3 if kind == "s3" else 20
        show(f"{kind}: eight rivals with labels", processes.race_labels(store, rounds, turns=5))


def run_damage(store: sf.Location, kind: str) -> None:
    found = (damage.damage_every_file(store, x, 3 if kind == "s3" else 20) for x in jobs.LAYOUTS)
    show(f"{kind}: damage", sum(found, Counter()))


def run_reuse(store: sf.Location, kind: str) -> None:
    sizes = (4 << 20,) * 4 + (1 << 18,)
    sent, head = promises.fine_tune(store, sizes, archived=False)
    print(f"{kind}: fine-tuning {head:,} of {4 * sum(sizes):,} bytes sends {sent:,}", flush=True)


def tensorflow_model(number: int, folder: Path):
    """Its graph, each variable and its asset all say which model they belong to."""
    import tensorflow as tf

    (asset := folder / f"{number}" / "number.txt").parent.mkdir(parents=True, exist_ok=True)
    asset.write_text(f"{number}")
    model = tf.Module()
    model.asset = tf.saved_model.Asset(str(asset))
    model.layers = [tf.Variable(np.full(1 << 20, number, "float32")) for _ in range(4)]

    @tf.function(input_signature=[])
    def parts():
        text = tf.strings.to_number(tf.io.read_file(model.asset))
        return tf.stack([float(number), text, *map(tf.reduce_max, model.layers)])

    model.parts = parts
    return model


def overwrite_in_tensorflow(root: Path, pipe) -> None:
    """The clock starts when it begins to write, as ours does, and not while it traces."""

    def announce() -> None:
        while (root / "variables").stat().st_mtime_ns == untouched:
            time.sleep(0.001)
        pipe.send("ready")

    untouched = (root / "variables").stat().st_mtime_ns
    (watcher := threading.Thread(target=announce)).start()
    save_in_tensorflow(root, 3)
    watcher.join()
    pipe.send("done")


def load_in_tensorflow(root: Path) -> frozenset | None:
    import tensorflow as tf

    try:
        model = tf.saved_model.load(str(root))
        return frozenset(model.parts().numpy().tolist())
    except Exception:
        return None


def tensorflow_damage(folder: Path) -> None:
    """Each load gets a process, since a damaged graph can crash TensorFlow."""
    root, other, found = folder / "a", folder / "b", Counter()
    for place, number in ((root, 2), (other, 3)):
        in_a_process(save_in_tensorflow, place, number)
    files, others = (damage.read_all(sf.Location(place)) for place in (root, other))
    del files["fingerprint.pb"], others["fingerprint.pb"]  # nothing is computed from it
    for _, changes in damage.damages(files, list(others.values()), 20):
        damage.put(sf.Location(root), changes)
        outcomes = {None: "refused", frozenset([2]): "unnoticed, same answer"}
        found[outcomes.get(in_a_process(load_in_tensorflow, root), "unnoticed, wrong answer")] += 1
        damage.put(sf.Location(root), {path: files[path] for path in changes})
    show("TensorFlow: damage", found)


def save_in_tensorflow(root: Path, number: int) -> None:
    import tensorflow as tf

    tf.saved_model.save(tensorflow_model(number, root.parent / "assets"), str(root))


def in_a_process(function, *arguments):
    with ProcessPoolExecutor(1, processes.FORKS) as pool, contextlib.suppress(BrokenExecutor):
        return pool.submit(function, *arguments).result()
    return None


def tensorflow_kills(folder: Path) -> None:
    left, moments = Counter(), random.Random(0)
    outcomes = {None: "neither loads", frozenset([2]): "old", frozenset([3]): "new"}
    duration = 3600.0
    in_a_process(save_in_tensorflow, folder / "old", 2)
    while left.total() < TENSORFLOW_KILLS:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            root = shutil.copytree(folder / "old", Path(scratch, "model"))
            took = processes.run_until(moments.uniform(0, duration), overwrite_in_tensorflow, root)
            duration = took or duration
            if not took:
                left[outcomes.get(in_a_process(load_in_tensorflow, root), "a mix")] += 1
    show("TensorFlow: SIGKILL during an overwrite", left)


PARTS = {
    "faults": run_faults,
    "kills": run_kills,
    "races": run_races,
    "labels": run_labels,
    "damage": run_damage,
    "reuse": run_reuse,
}


def main(arguments: list[str]) -> None:
    if unknown := {*arguments} - {*PARTS, *STORES, "tensorflow"}:
        sys.exit(f"Unknown: {', '.join(unknown)}\n{__doc__}")
    parts = [name for name in arguments if name not in STORES] or [*PARTS, "tensorflow"]
    if "tensorflow" in parts:
        processes.FORKS.set_forkserver_preload([*processes.PRELOADED, "tensorflow"])
    for kind in [name for name in arguments if name in STORES] or STORES:
        for part in filter(PARTS.__contains__, parts):
            with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
                if kind == "mounted":
                    stores.mount(folder, patch)
                PARTS[part](
                    stores.bucket(kind) / part if kind == "s3" else sf.Location(folder), kind
                )
    if "tensorflow" in parts:
        with tempfile.TemporaryDirectory() as folder:
            tensorflow_damage(Path(folder))
            tensorflow_kills(Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
