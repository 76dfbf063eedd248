"""One large file to and from S3 on loopback: savedflow's storage layer beside s3fs.

Run with MinIO on PATH: python benchmarks/transfers.py [MiB]
"""

import filecmp
import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import fsspec

from savedflow.serializer.storage.location import Location

ROUNDS = 3


def transfer(tool: str, upload: bool, local: Path, remote: Location) -> tuple[float, float]:
    """Seconds, and the peak MiB of this process."""
    fs = fsspec.filesystem("s3", **remote.storage_options)
    fs.exists(remote.url), remote.stat()  # connecting is not part of the transfer
    start = time.perf_counter()
    if tool == "s3fs":
        fs.put_file(str(local), remote.url) if upload else fs.get_file(remote.url, str(local))
    else:
        remote.copy_from(Location(local)) if upload else Location(local).copy_from(remote)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(mebibytes: int) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.stores import bucket

    remote, spawn = bucket("s3") / "file", multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as processes,
    ):
        source, copy = Path(folder, "source"), Path(folder, "copy")
        with source.open("wb") as file:
            file.writelines(os.urandom(1 << 20) for _ in range(mebibytes))
        for upload, local in ((True, source), (False, copy)):
            runs: dict[str, list[tuple[float, float]]] = {"s3fs": [], "savedflow": []}
            for tool in [*runs] * ROUNDS:
                copy.unlink(missing_ok=True)
                runs[tool].append(processes.submit(transfer, tool, upload, local, remote).result())
            for tool, results in runs.items():
                seconds, peaks = zip(*results, strict=True)
                print(
                    f"{'upload' if upload else 'download':9}{tool:10}"
                    f"{statistics.median(seconds):6.2f} s{max(peaks):6.0f} MiB"
                )
        if not filecmp.cmp(source, copy, shallow=False):
            sys.exit("The copy differs from its source.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1024)
