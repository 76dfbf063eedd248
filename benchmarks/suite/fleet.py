"""Many small models at once, where the time goes to overhead and not to their weights."""

import contextlib
import os
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil

from suite.bucket import Remote, remote_folder
from suite.measuring import Finished, Result, Settings, Trial, execute, race

_PIPELINES = 30
_BASES = 200
_VERSIONS = 3
_PATIENCE = 900.0
_DEFAULTS = '[defaults]\ntemplate = "../template"\nsettle = 0\ncron = "0 0 29 2 *"\n'
_PIPELINE = '[pipelines.{0}]\ncheckpoints = "runs/{0}"\ndestination = "serving/{0}"\n'
_LOOP = """cd "$1" && for model in $(ls runs); do
    savedflow watch runs/$model serving/$model --template ../template --settle 0 --once --direct
done"""


def burst(settings: Settings) -> dict[str, Result]:
    """Every pipeline gets a checkpoint at once. Neither contender waits for files to settle."""
    from support.prefect_server import running_server
    from support.training import export, write_checkpoint

    os.environ.update(running_server().environment)
    values = {f"model-{number}": number + 1 for number in range(max(2, settings.size(_PIPELINES)))}
    export(settings.scratch / "template", 0)
    served, looped = settings.scratch / "served", settings.scratch / "looped"
    for name, value in values.items():
        for folder in (served, looped):
            write_checkpoint(folder / "runs" / name / "ckpt-1.npz", value)
    contenders = {"savedflow": partial(_serving, served), "shell loop": partial(_looping, looped)}
    return race(contenders, 1, values, warm_up=False)


def _live_values(folder: Path) -> dict[str, float]:
    from support.training import served

    return {base.name: served(base) for base in (folder / "serving").iterdir()}


def _looping(folder: Path) -> Trial:
    return Trial(partial(execute, "sh", "-ec", _LOOP, "sh", folder), lambda _: _live_values(folder))


def _serving(folder: Path) -> Trial:
    """Timed from the first event until the server has every run as published."""
    from prefect import get_client

    from savedflow.deployments import checkpoint_written

    checkpoints, file = sorted(folder.glob("runs/*/*")), folder / "pipelines.toml"
    file.write_text(_DEFAULTS + "".join(_PIPELINE.format(c.parent.name) for c in checkpoints))
    with (folder / "log").open("w") as log:
        serve = psutil.Popen(["savedflow", "serve", file], stdout=subprocess.PIPE, stderr=log)
    if not serve.stdout.readline():
        raise RuntimeError(f"savedflow serve failed:\n{(folder / 'log').read_text()}")
    client = get_client(sync_client=True)
    names = {"any_": [checkpoint.parent.name for checkpoint in checkpoints]}
    done = {
        "deployments": {"name": names},
        "flow_runs": {"state": {"name": {"any_": ["Published"]}}},
    }

    def run() -> Finished:
        peak, deadline, before = 0, time.monotonic() + _PATIENCE, _cpu(serve)
        try:
            for checkpoint in checkpoints:
                checkpoint_written(checkpoint)
                peak = max(peak, _memory(serve))
            while client.request("POST", "/flow_runs/count", json=done).json() < len(checkpoints):
                if time.monotonic() > deadline:
                    raise RuntimeError(f"Not all were published:\n{(folder / 'log').read_text()}")
                peak = max(peak, _memory(serve))
                time.sleep(0.5)
        except BaseException:
            serve.terminate()
            raise
        return Finished("", peak, _cpu(serve) - before)

    def stop() -> None:
        serve.terminate()
        serve.wait()

    return Trial(run, lambda _: _live_values(folder), stop)


def _memory(root: psutil.Process) -> int:
    """Of all its processes together. A page that several of them share is counted once."""
    return int(_total(root, lambda process: process.memory_full_info().pss))


def _cpu(root: psutil.Process) -> float:
    return _total(root, lambda process: sum(process.cpu_times()[:4]))


def _total(root: psutil.Process, measure: Callable[[psutil.Process], float]) -> float:
    total = 0.0
    for process in [root, *root.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += measure(process)
    return total


def status(settings: Settings) -> dict[str, Result]:
    """Copies of one base with labels. The peer neither decodes a record nor looks for refusals."""
    import savedflow
    from support.training import Scaler

    base, remote = settings.scratch / "base", remote_folder("bases")
    for value in range(_VERSIONS):
        savedflow.publish(Scaler(value), base, label="prod", durable=False)
    files = {f.relative_to(base): f.read_bytes() for f in base.rglob("*") if f.is_file()}
    names = [f"model-{number}" for number in range(settings.size(_BASES))]
    for name in names:
        remote.connect().pipe({f"{remote.url}/{name}/{path}": data for path, data in files.items()})
    contenders = {
        "savedflow": partial(_surveying, remote),
        "s3fs": partial(_reading_logs, remote, max(base.glob("_log/*.pb")).read_bytes()),
    }
    return race(contenders, settings.rounds(5), dict.fromkeys(names, True))


def _surveying(remote: Remote) -> Trial:
    from savedflow import status

    run = partial(status, remote.url, storage_options=remote.options)
    return Trial(run, lambda found: {m.name: m.labels == {"prod": _VERSIONS} for m in found.models})


def _reading_logs(remote: Remote, newest: bytes) -> Trial:
    from savedflow.releases.status import AT_ONCE

    wide = {"config_kwargs": {"max_pool_connections": AT_ONCE}}
    fs = Remote(remote.url, remote.options | wide).connect()

    def read(base: str) -> tuple[str, bytes]:
        return base.rpartition("/")[2], fs.cat_file(max(fs.ls(f"{base}/_log")))

    def run() -> dict[str, bytes]:
        with ThreadPoolExecutor(AT_ONCE) as pool:
            return dict(pool.map(read, fs.ls(remote.url)))

    return Trial(run, lambda found: {name: record == newest for name, record in found.items()})
