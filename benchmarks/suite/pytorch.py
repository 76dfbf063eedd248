"""From a PyTorch checkpoint to an ONNX version, and the two results in onnxruntime."""

import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np

from suite.measuring import Finished, Result, Settings, Trial, apart, execute, race, sync

_EXPORT = Path(__file__).with_name("torch_models.py")


def publish(name: str, settings: Settings) -> dict[str, Result]:
    """The files of the last round are then run, and must give PyTorch's answers."""
    folder = settings.scratch
    expected = apart(_train, name, folder)
    makers = {
        "savedflow": partial(_publishing, folder),
        "PyTorch": partial(_exporting, name, folder),
    }
    files = {"our file": folder / "last/2", "PyTorch's file": folder / "last-export"}
    sessions = {key: partial(_running, place, folder) for key, place in files.items()}
    results = race(makers, settings.rounds(2), True, warm_up=False)
    return results | race(sessions, settings.rounds(9), expected)


def _train(name: str, folder: Path) -> np.ndarray:
    """Leaves a template, a base where that is live, and a checkpoint in which all has changed."""
    import torch

    import savedflow as sf
    from suite.torch_models import MODELS

    torch.manual_seed(0)
    model, inputs = MODELS[name]()
    sf.save(model, folder / "template", layout="onnx", examples=inputs)
    for base in ("first", "base"):
        sf.publish(folder / "template", folder / base)
    for value in model.state_dict().values():
        if value.is_floating_point():
            value += 0.01 * torch.randn_like(value)
    with torch.no_grad():
        outputs = model(**inputs)
    sf.record_answers(folder / "checkpoint.pt", inputs, outputs)
    torch.save(model.state_dict(), folder / "checkpoint.pt")
    np.savez(folder / "inputs.npz", **inputs)
    return getattr(outputs, "last_hidden_state", outputs).numpy()


def _set_aside(made: Path, place: Path) -> None:
    shutil.rmtree(place, ignore_errors=True)
    made.rename(place)


def _publishing(folder: Path) -> Trial:
    def tidy() -> None:
        _set_aside(folder / "base", folder / "last")
        shutil.copytree(folder / "first", folder / "base")

    command = ["savedflow", "publish", folder / "checkpoint.pt", folder / "base", "--direct"]
    flags = ["--template", folder / "template", "--answers", "required"]
    return Trial(partial(execute, *command, *flags), lambda done: "It gives" in done.text, tidy)


def _exporting(name: str, folder: Path) -> Trial:
    def run() -> Finished:
        finished = execute(sys.executable, "-P", _EXPORT, name, folder / "checkpoint.pt", export)
        sync(export)
        return finished

    export = folder / "export"
    return Trial(run, bool, partial(_set_aside, export, folder / "last-export"))


def _running(place: Path, folder: Path) -> Trial:
    import onnxruntime

    session = onnxruntime.InferenceSession(place / "model.onnx")
    inputs = dict(np.load(folder / "inputs.npz"))
    return Trial(lambda: session.run(None, inputs)[0], calls=5)
