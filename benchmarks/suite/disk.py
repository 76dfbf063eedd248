"""Writing variables to the local disk, and reading them back from the page cache."""

import os
import shutil
from functools import partial
from pathlib import Path
from typing import Any

from suite import stores
from suite.measuring import Result, Settings, Trial, race
from suite.stores import Store, digest, random_arrays

LARGE_COUNT, LARGE_SIZE = 16, 64 << 20
_SMALL_COUNT, _SMALL_SIZE = 2000, 4 << 10
_STORES = {
    "savedflow": stores.Savedflow,
    "TensorFlow": stores.TensorFlowReader,
    "safetensors": stores.Safetensors,
    "tensorstore": stores.Tensorstore,
    "zarr": stores.Zarr,
    "plain files": stores.PlainFiles,
}


def write(settings: Settings) -> dict[str, Result]:
    return _large(settings, _writing, list(_STORES))


def write_durably(settings: Settings) -> dict[str, Result]:
    names = ["savedflow", "TensorFlow", "plain files"]
    return _large(settings, partial(_writing, durable=True), names)


def read(settings: Settings) -> dict[str, Result]:
    return _large(settings, _reading, list(_STORES))


def _large(settings: Settings, make: Any, names: list[str]) -> dict[str, Result]:
    """NumPy asks for huge pages, and most others do not. So ``malloc`` asks for all of them."""
    os.environ["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"
    size = settings.size(LARGE_SIZE)
    contenders = {
        name: partial(make, _STORES[name], size, settings.scratch / name) for name in names
    }
    expected = digest(random_arrays(LARGE_COUNT, size))
    return race(contenders, settings.rounds(3), expected, memory=2 * LARGE_COUNT * size)


def _writing(kind: type[Store], size: int, folder: Path, durable: bool = False) -> Trial:
    store = kind(random_arrays(LARGE_COUNT, size))
    run = partial(store.write_durably if durable else store.write, folder)
    return Trial(run, lambda _: _stored(store, folder), partial(shutil.rmtree, folder))


def _stored(store: Store, folder: Path) -> list[str]:
    if isinstance(store, stores.TensorFlow):
        store.forget()  # the read brings the values back
    return digest(store.read(folder))


def _reading(kind: type[Store], size: int, folder: Path) -> Trial:
    store = kind(random_arrays(LARGE_COUNT, size))
    store.write(folder)
    store.forget()
    return Trial(partial(store.read, folder), digest)


def many_variables(settings: Settings) -> dict[str, Result]:
    count, folder = settings.size(_SMALL_COUNT), settings.scratch
    contenders = {
        "savedflow": partial(_round_trip, stores.Savedflow, count, folder / "ours"),
        "TensorFlow": partial(_round_trip, stores.TensorFlow, count, folder / "theirs"),
        "savedflow, 20,000": partial(_round_trip, stores.Savedflow, 10 * count, folder / "more"),
    }
    return race(contenders, settings.rounds(3), expected=True)


def _round_trip(kind: type[Store], count: int, folder: Path) -> Trial:
    from savedflow.serializer.formats.savedmodel import graph_file

    arrays = random_arrays(count, _SMALL_SIZE)
    store, expected = kind(arrays), digest(arrays)

    def run() -> list[Any]:
        store.write(folder)
        return store.read(folder)

    def tidy() -> None:
        shutil.rmtree(folder)
        graph_file._last.clear()  # or the next round would find its graph decoded

    return Trial(run, lambda _: _stored(store, folder) == expected, tidy)
