"""The bytes that a new head on a frozen backbone costs, beside those of copying the model."""

import shutil
import socket
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from suite.bucket import Remote, remote_folder
from suite.measuring import Result, Settings, Trial, apart, race, sync
from suite.stores import digest, random_arrays

_BACKBONE_SIZE, _LAYER_SIZE, _HEAD_SIZE = 512 << 20, 4 << 20, 160 << 10


def on_disk(settings: Settings) -> dict[str, Result]:
    folder = settings.scratch
    expected = apart(_prepare, settings, folder / "base")
    contenders = {
        "savedflow": partial(_publishing, folder, folder / "base"),
        "synced cp": partial(_copying, folder),
    }
    return race(contenders, 1, expected, warm_up=False)


def in_bucket(settings: Settings) -> dict[str, Result]:
    """Contenders go in order, so ``sync`` finds the version that ``publish`` has just made."""
    folder, base, copy = settings.scratch, remote_folder("tuned"), remote_folder("copied")
    expected = apart(_prepare, settings, *base)
    contenders = {
        "savedflow": partial(_publishing, folder, *base),
        "s3fs": partial(_putting, folder, copy),
        "savedflow sync": partial(_mirroring, folder, base),
        "s3fs get": partial(_getting, folder, copy),
    }
    return race(contenders, 1, expected, warm_up=False)


def _prepare(settings: Settings, base: Path | str, options: dict[str, Any] | None = None) -> Any:
    """Version 1 is live, and mirrored from a bucket. Gives the digest of the tuned weights."""
    import savedflow as sf

    class Network(sf.Module):
        def __init__(self) -> None:
            kernels = random_arrays(settings.size(_BACKBONE_SIZE) // _LAYER_SIZE, _LAYER_SIZE)
            self.kernels = [sf.Variable(kernel) for kernel in kernels]
            self.biases = [sf.Variable(kernel[0]) for kernel in kernels]
            self.head = sf.Variable(random_arrays(1, _HEAD_SIZE)[0].T)

        @sf.function(input_signature=[sf.TensorSpec([None, 1024], "float32")])
        def __call__(self, x: Any) -> Any:
            for kernel, bias in zip(self.kernels, self.biases, strict=True):
                x = np.tanh(x @ kernel + bias)
            return {"scores": x @ self.head}

    model, tuned = Network(), settings.scratch / "tuned"
    sf.publish(model, base, storage_options=options)
    if options:
        sf.sync(base, settings.scratch / "mirror", storage_options=options)
    model.head.assign(model.head.numpy() + 1)
    sf.save(model, tuned, layout="savedmodel", durable=False)
    (tuned / "assets.extra/savedflow_manifest.pb").unlink()  # as TensorFlow would leave it
    return _weights(tuned)


def _weights(model: Path | str, options: dict[str, Any] | None = None) -> list[str]:
    from savedflow import read_variables

    found = read_variables(model, storage_options=options)
    return digest(found[key][...] for key in sorted(found) if found[key].dtype == np.float32)


def _written() -> int:
    return psutil.Process().io_counters().write_chars


def _network() -> Callable[[], int]:
    """Counts what this process sends and receives. The interface would count other programs too."""
    sizes: list[int] = []

    def counting(call: Callable[..., Any]) -> Callable[..., Any]:
        def counted(*arguments: Any) -> Any:
            result = call(*arguments)
            sizes.append(len(result) if isinstance(result, bytes) else result)
            return result

        return counted

    for name in ("send", "sendmsg", "recv", "recv_into"):
        setattr(socket.socket, name, counting(getattr(socket.socket, name)))
    return lambda: sum(sizes)


def _publishing(folder: Path, base: Path | str, options: dict[str, Any] | None = None) -> Trial:
    from savedflow import publish

    run = partial(publish, folder / "tuned", base, link=not options, storage_options=options)
    counter = _network() if options else _written
    return Trial(run, lambda _: _weights(f"{base}/2", options), bytes_read=counter)


def _copying(folder: Path) -> Trial:
    def run() -> None:
        sync(shutil.copytree(folder / "tuned", folder / "copy"))

    return Trial(run, lambda _: _weights(folder / "copy"), bytes_read=_written)


def _putting(folder: Path, copy: Remote) -> Trial:
    run = partial(copy.connect().put, str(folder / "tuned"), copy.url, recursive=True)
    return Trial(run, lambda _: _weights(*copy), bytes_read=_network())


def _mirroring(folder: Path, base: Remote) -> Trial:
    import savedflow as sf

    run = partial(sf.sync, base.url, folder / "mirror", storage_options=base.options)
    return Trial(run, lambda _: _weights(folder / "mirror/2"), bytes_read=_network())


def _getting(folder: Path, copy: Remote) -> Trial:
    run = partial(copy.connect().get, copy.url, str(folder / "copy"), recursive=True)
    return Trial(run, lambda _: _weights(folder / "copy"), bytes_read=_network())
