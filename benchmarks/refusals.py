"""What it takes to refuse a file just past a limit: python benchmarks/refusals.py"""

import gzip
import json
import multiprocessing
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py

from savedflow.serializer import limits
from savedflow.serializer.errors import UnsupportedError
from savedflow.serializer.formats.savedmodel.bundle.table import encode_table
from savedflow.serializer.sources import open_source
from savedflow.serializer.storage.location import Location


def long_index(path: Path) -> None:
    with path.open("wb") as file:
        file.truncate(limits.MAX_INDEX_BYTES + 1)


def crowded_index(path: Path) -> None:
    path.write_bytes(encode_table([(b"%08d" % n, b"") for n in range(limits.MAX_TENSORS + 2)]))


def crowded_safetensors(path: Path) -> None:
    entry = {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}
    header = json.dumps(dict.fromkeys(range(limits.MAX_TENSORS + 1), entry)).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header)


def crowded_zip(path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(limits.MAX_MEMBERS + 1):
            archive.writestr(f"{number}.npy", b"")


def crowded_hdf5(path: Path) -> None:
    with h5py.File(path, "w", libver="latest") as root:
        root["first"] = 0
        for number in range(limits.MAX_TENSORS):
            root.id.links.create_hard(b"%d" % number, root.id, b"first")


def crowded_tar(path: Path) -> None:
    with (gzip.open if path.suffix == ".gz" else open)(path, "wb") as file:
        for number in range(limits.MAX_MEMBERS + 1):
            file.write(tarfile.TarInfo(str(number)).tobuf())
        file.write(bytes(tarfile.RECORDSIZE))


def scattered_hdf5(path: Path) -> None:
    with h5py.File(path, "w", libver="latest") as root:
        root["first"] = 0
        for name in range(5000):
            group = root.create_group(str(name))
            for number in range(limits.MAX_TENSORS // 5000):
                group.id.links.create_hard(b"%d" % number, root.id, b"first")


def deep_hdf5(path: Path) -> None:
    with h5py.File(path, "w") as root:
        root.create_group("g/" * (limits.MAX_HDF5_DEPTH + 1))


CASES: dict[str, Callable[[Path], None]] = {
    "long.index": long_index,
    "crowded.index": crowded_index,
    "crowded.safetensors": crowded_safetensors,
    "crowded.npz": crowded_zip,
    "crowded.h5": crowded_hdf5,
    "crowded.tar": crowded_tar,
    "crowded.tar.gz": crowded_tar,
    "scattered.h5": scattered_hdf5,
    "deep.h5": deep_hdf5,
}


def refuse(path: Path) -> str:
    start, cpu = time.perf_counter(), time.process_time()
    try:
        open_source(Location(path))
    except UnsupportedError:
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
        peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
        return f"{path.name:22}{seconds:6.2f} s ({cpu:.2f} s of CPU){peak / 1000:6.0f} MB"
    raise AssertionError(f"{path.name} was accepted")


if __name__ == "__main__":
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as processes,
    ):
        for name, write in CASES.items():
            write(Path(folder, name))
            print(processes.submit(refuse, Path(folder, name)).result(), flush=True)
