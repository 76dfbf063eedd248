"""Whole models to and from MinIO on loopback, and a few rows out of a large one."""

import shutil
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from suite.disk import LARGE_COUNT, LARGE_SIZE
from suite.measuring import Result, Settings, Trial, apart, race
from suite.stores import Savedflow, TensorFlow, digest, random_arrays

_EMBEDDING_SIZE = 4 << 30
_KEY = "weights/0/.ATTRIBUTES/VARIABLE_VALUE"


class Remote(NamedTuple):
    url: str
    options: dict[str, Any]

    def connect(self) -> Any:
        import s3fs

        return s3fs.S3FileSystem(**self.options, use_listings_cache=False)

    def remove(self) -> None:
        self.connect().rm(self.url, recursive=True)


def remote_folder(name: str) -> Remote:
    from support.stores import bucket

    place = bucket("s3") / name
    return Remote(place.url, dict(place.storage_options))


def _write_sources(folder: Path, size: int) -> list[str]:
    """The same values as an archive and as one file, and their digest."""
    arrays = random_arrays(LARGE_COUNT, size)
    Savedflow(arrays).write(folder / "model")
    with (folder / "file").open("wb") as file:
        file.writelines(array.data for array in arrays)
    return digest(arrays)


def _model_digest(source: Path | str, options: dict[str, Any] | None = None) -> list[str]:
    return digest(Savedflow([], storage_options=options).read(source))


def _file_digest(data: bytes) -> list[str]:
    return digest(np.frombuffer(data, np.uint8).reshape(LARGE_COUNT, -1))


def upload(settings: Settings) -> dict[str, Result]:
    size, folder = settings.size(LARGE_SIZE), settings.scratch
    contenders = {
        "savedflow": partial(_converting_up, folder / "model", remote_folder("converted")),
        "s3fs": partial(_putting, folder / "file", remote_folder("file")),
        "sf.save from memory": partial(_saving, size, remote_folder("saved")),
    }
    expected = apart(_write_sources, folder, size)
    return race(contenders, settings.rounds(3), expected, warm_up=False)


def _converting_up(source: Path, remote: Remote) -> Trial:
    from savedflow import convert

    run = partial(convert, source, remote.url, storage_options=remote.options)
    return Trial(run, lambda _: _model_digest(*remote), remote.remove)


def _saving(size: int, remote: Remote) -> Trial:
    store = Savedflow(random_arrays(LARGE_COUNT, size), storage_options=remote.options)
    return Trial(partial(store.write, remote.url), lambda _: _model_digest(*remote), remote.remove)


def _putting(source: Path, remote: Remote) -> Trial:
    fs = remote.connect()
    run = partial(fs.put_file, str(source), remote.url)
    return Trial(run, lambda _: _file_digest(fs.cat_file(remote.url)), remote.remove)


def download(settings: Settings) -> dict[str, Result]:
    folder, model, file = settings.scratch, remote_folder("model"), remote_folder("file")
    expected = apart(_write_sources, folder, settings.size(LARGE_SIZE))
    _converting_up(folder / "model", model).run()
    _putting(folder / "file", file).run()
    contenders = {
        "savedflow": partial(_converting_down, model, folder / "converted"),
        "s3fs": partial(_getting, file, folder / "copy"),
        "sf.load into memory": partial(_loading, model),
    }
    return race(contenders, settings.rounds(3), expected, warm_up=False)


def _converting_down(remote: Remote, target: Path) -> Trial:
    from savedflow import convert

    run = partial(convert, remote.url, target, durable=False, storage_options=remote.options)
    return Trial(run, lambda _: _model_digest(target), partial(shutil.rmtree, target))


def _loading(remote: Remote) -> Trial:
    return Trial(partial(Savedflow([], storage_options=remote.options).read, remote.url), digest)


def _getting(remote: Remote, target: Path) -> Trial:
    run = partial(remote.connect().get_file, remote.url, str(target))
    return Trial(run, lambda _: _file_digest(target.read_bytes()), target.unlink)


def embedding_rows(settings: Settings) -> dict[str, Result]:
    """TensorFlow has no S3 driver of its own, so it reads its checkpoint from the disk."""
    size, remote, folder = (
        settings.size(_EMBEDDING_SIZE),
        remote_folder("embedding"),
        settings.scratch,
    )
    rows, expected = apart(_write_embedding, size, remote, folder)
    contenders = {
        "savedflow": partial(_indexing, remote, rows),
        "TensorFlow": partial(_reading_whole, folder, rows),
    }
    return race(contenders, settings.rounds(2), expected, warm_up=False)


def _write_embedding(size: int, remote: Remote, folder: Path) -> tuple[list[int], list[str]]:
    """Ten rows that lie far apart, and their digest."""
    (table,) = random_arrays(1, size)
    Savedflow([table], storage_options=remote.options).write(remote.url)
    TensorFlow([table]).write(folder)
    rows = np.linspace(7, len(table) - 7, 10, dtype=int).tolist()
    return rows, digest(table[rows])


def _indexing(remote: Remote, rows: list[int]) -> Trial:
    from savedflow import read_variables

    remote.connect().exists(remote.url)  # imports the client

    def run() -> np.ndarray:
        return read_variables(remote.url, storage_options=remote.options)[_KEY][rows]

    return Trial(run, digest, bytes_read=lambda: psutil.net_io_counters(True)["lo"].bytes_recv)


def _reading_whole(folder: Path, rows: list[int]) -> Trial:
    import tensorflow as tf

    def run() -> np.ndarray:
        return tf.train.load_variable(str(folder / "checkpoint"), _KEY)[rows]

    return Trial(run, digest, bytes_read=lambda: psutil.Process().io_counters().read_chars)
