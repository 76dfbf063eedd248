"""Peak memory and time for 8 GiB with one tensor of 4 GiB, and a watcher over 500 checkpoints.

Needs 25 GiB free under TMPDIR, and MinIO on PATH.
Run: python benchmarks/memory.py [disk | s3 | watcher]
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from suite.large_models import WIDTH, Embeddings, write_model

import savedflow as sf
from savedflow.jobs.runner import THREADS
from savedflow.jobs.watching import WatchRequest, watch_checkpoints
from savedflow.serializer.formats.names import SAVED_MODEL_MANIFEST

LIMIT_MIB = 512
CHECKPOINTS = 500

# A child's own ru_maxrss starts at its parent's size, so the command reports its high-water mark.
MEASURED = """
import sys
from savedflow.cli import main
peak = sys.argv.pop(1)
main()
open(peak, "w").write(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def measure(
    title: str, verb: str, source: sf.Location, destination: sf.Location, *flags: str
) -> tuple[float, str]:
    """The command's peak MiB, and the digest that it reports."""
    options = json.dumps(dict(source.storage_options))
    arguments = [verb, source.url, destination.url, *flags, "--storage-options", options]
    with tempfile.NamedTemporaryFile("r") as peak:
        command = [sys.executable, "-c", MEASURED, peak.name, *arguments, "--json"]
        start, before = time.perf_counter(), os.times()
        report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        seconds, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])
        mebibytes = int(peak.read()) / 1024
    size = report["bytes"] / 2**30
    print(
        f"{title:46}{size:4.1f} GiB{mebibytes:6.0f} MiB{seconds:5.0f} s{cpu:5.0f} s CPU", flush=True
    )
    return mebibytes, report["digest"]


def large(root: sf.Location) -> bool:
    from support.prefect_server import running_server

    os.environ.update(running_server().environment)
    archive, plain, base = (root / name for name in ("archive", "plain", "base"))
    write_model(archive, 4 << 30, others=64)
    runs = [measure("archive to savedmodel", "convert", archive, plain, "--layout", "savedmodel")]
    archive.remove_tree()
    (plain / SAVED_MODEL_MANIFEST).remove()
    runs += [measure("savedmodel without a manifest to archive", "convert", plain, archive)]
    plain.remove_tree()
    runs += [measure("publish, default gates", "publish", archive, base)]
    root.remove_tree()
    peaks, digests = zip(*runs, strict=True)
    return max(peaks) < LIMIT_MIB and len(set(digests)) == 1


def disk(folder: Path) -> bool:
    return large(sf.Location(folder / "large"))


def s3(_: Path) -> bool:
    from support.stores import bucket

    return large(bucket("s3") / "large")


def watcher(folder: Path) -> bool:
    """A trainer that keeps three checkpoints, and a watcher that publishes each of them."""
    run, base, stop, sizes = folder / "run", sf.Location(folder / "served"), threading.Event(), {}
    sf.save(Embeddings(0), folder / "template")
    run.mkdir()

    def train(step: int) -> None:
        np.savez(run / f"ckpt-{step}.npz", table=np.full((13, WIDTH), step, "float32"))
        (run / f"ckpt-{step - 3}.npz").unlink(missing_ok=True)

    def published(result) -> None:
        if result.outcome != "published":
            raise RuntimeError(result.reason)
        if result.step % 100 == 0 or result.step == 10:
            status = Path("/proc/self/status").read_text()
            sizes[result.step] = size = int(status.split("VmRSS:")[1].split()[0]) / 1024
            files = len(os.listdir("/proc/self/fd"))
            print(f"watcher after {result.step:3} checkpoints{size:8.1f} MiB{files:4} open files")
        stop.set() if result.step == CHECKPOINTS else train(result.step + 1)

    train(1)
    request = WatchRequest(
        run,
        base,
        template=folder / "template",
        keep=3,
        durable=False,
        policy="all",
        settle=0,
        interval=0.001,
        once=False,
        on_result=published,
        stop=stop,
    )
    watch_checkpoints(THREADS, request)
    return sizes[CHECKPOINTS] < sizes[100] + 5


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false")
    os.environ.update(AWS_EC2_METADATA_DISABLED="true")
    parts = {"watcher": watcher, "disk": disk, "s3": s3}
    with tempfile.TemporaryDirectory() as scratch:
        missed = [name for name in sys.argv[1:] or parts if not parts[name](Path(scratch))]
    sys.exit(f"Over the limit: {', '.join(missed)}" if missed else 0)
