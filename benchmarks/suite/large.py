"""Publishing models of many GiB from a user's own Python process, whose memory is the point."""

import json
import os
import shutil
import sys
from functools import partial
from pathlib import Path

from suite.bucket import Remote, remote_folder
from suite.measuring import Finished, Result, Settings, Trial, apart, execute, race, sync

_TABLE_SIZE, _UPLOAD_SIZE = 3 << 30, 8 << 30
_EXAMPLE_ROWS = 32
_SHIFT = 0.25  # of every number since the live version, so that nothing can be reused

_GATED = f"""
import sys, numpy as np, savedflow as sf
source, base, rows = sys.argv[1:]
ids = np.linspace(0, int(rows) - 1, {_EXAMPLE_ROWS}, dtype="int64")

def has_its_rows(candidate):
    found = candidate.model.signatures["serving_default"](ids=ids[1:] - 1)["vector"]
    return bool((found == ids[1:, None] - 1 + {_SHIFT}).all())

examples = {{"serving_default": {{"ids": ids}}}}
gates = sf.Gates(examples=examples, checks=[has_its_rows], tolerance=0.5)
report = sf.publish(source, base, gates=gates)
passed = {{gate.name for gate in report.gates if gate.status == "passed"}}
assert report.version == 2 and passed >= {{"examples", "tolerance", "has_its_rows"}}, report
"""
_UPLOAD = """
import json, sys, savedflow as sf
print(sf.publish(sys.argv[1], sys.argv[2], storage_options=json.loads(sys.argv[3])).digest)
"""


def table(settings: Settings) -> dict[str, Result]:
    """The source has only TensorFlow's checksum, so it is read whole before a row is used."""
    size, folder = settings.size(_TABLE_SIZE), settings.scratch
    rows = apart(_write_tables, folder, size)
    contenders = {
        "savedflow": partial(_gating, folder, rows),
        "synced cp": partial(_copying, folder),
    }
    return race(contenders, settings.rounds(2), expected=True, warm_up=False, memory=size)


def _write_tables(folder: Path, size: int) -> int:
    from savedflow import publish
    from savedflow.serializer.formats.names import SAVED_MODEL_MANIFEST
    from suite.large_models import ROW_BYTES, write_model

    options = {"layout": "savedmodel", "durable": False}
    write_model(folder / "old", size, **options)
    publish(folder / "old", folder / "live", durable=False)
    shutil.rmtree(folder / "old")
    write_model(folder / "new", size, shift=_SHIFT, **options)
    (folder / "new" / SAVED_MODEL_MANIFEST).unlink()
    return size // ROW_BYTES


def _same_weights(folder: Path, copy: Path) -> bool:
    from savedflow import diff

    return not diff(folder / "new", copy).tensors


def _gating(folder: Path, rows: int) -> Trial:
    base = folder / "base"

    def restart() -> None:
        shutil.rmtree(base, ignore_errors=True)
        shutil.copytree(folder / "live", base, copy_function=os.link)
        os.sync()

    restart()
    run = partial(execute, sys.executable, "-c", _GATED, folder / "new", base, str(rows))
    return Trial(run, lambda _: _same_weights(folder, base / "2"), restart)


def _copying(folder: Path) -> Trial:
    copy = folder / "copy"

    def run() -> Finished:
        finished = execute("cp", "-r", "--reflink=never", folder / "new", copy)
        sync(copy)
        return finished

    def remove() -> None:
        shutil.rmtree(copy)
        os.sync()

    return Trial(run, lambda _: True, remove)


def upload(settings: Settings) -> dict[str, Result]:
    source = settings.scratch / "model"
    digest = apart(_write_source, source, settings.size(_UPLOAD_SIZE))
    contenders = {"savedflow": partial(_uploading, source, remote_folder("large"))}
    return race(contenders, 1, digest, warm_up=False)


def _write_source(source: Path, size: int) -> str | None:
    from savedflow.serializer.sources import open_source
    from savedflow.serializer.storage.location import Location
    from suite.large_models import write_model

    write_model(source, size // 2, others=64, durable=False)
    return open_source(Location(source)).digest


def _uploading(source: Path, remote: Remote) -> Trial:
    os.environ.pop("MALLOC_ARENA_MAX", None)
    arguments = (source, remote.url, json.dumps(remote.options))
    run = partial(execute, sys.executable, "-c", _UPLOAD, *arguments)
    return Trial(run, lambda finished: finished.text.strip(), remote.remove)
