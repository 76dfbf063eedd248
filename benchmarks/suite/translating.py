"""ResNet50 from a SavedModel to ONNX, and the two results in onnxruntime."""

import sys
from functools import partial
from pathlib import Path

import numpy as np

from suite.measuring import Result, Settings, Trial, execute, race
from suite.models import model_folder


def resnet50(settings: Settings) -> dict[str, Result]:
    """Each translates once, since tf2onnx takes so long. The files' answers are checked."""
    folder, out = model_folder(settings, "resnet50"), settings.scratch
    ours, theirs = out / "ours" / "model.onnx", out / "theirs.onnx"
    options = ("--layout", "onnx", "--direct", "--no-sync")
    peer = (sys.executable, "-m", "tf2onnx.convert", "--signature_def", "serving_default")
    commands = {
        "savedflow": ("savedflow", "convert", folder / "export", ours.parent, *options),
        "tf2onnx": (*peer, "--opset", "18", "--saved-model", folder / "export", "--output", theirs),
    }
    translators = {
        name: partial(Trial, partial(execute, *command), bool) for name, command in commands.items()
    }
    files = {"our file": ours, "tf2onnx's file": theirs}
    sessions = {name: partial(_running, file, folder) for name, file in files.items()}
    results = race(translators, 1, True, warm_up=False)
    return results | race(sessions, settings.rounds(7), np.load(folder / "export.npy"))


def _running(file: Path, folder: Path) -> Trial:
    import onnxruntime

    session, image = onnxruntime.InferenceSession(file), np.load(folder / "input.npy")
    return Trial(lambda: session.run(None, {"keras_tensor": image})[0], calls=5)
