"""The jobs that are whole processes, from the command line to the exit."""

import json
import os
import re
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np

from suite.measuring import Finished, Result, Settings, Trial, execute, race, sync
from suite.models import model_folder

_EXPORT = """
import sys, keras, tensorflow as tf
model = keras.applications.ResNet50(weights=None)
tf.train.Checkpoint(model=model).read(sys.argv[1]).assert_existing_objects_matched()
model.export(sys.argv[2], verbose=False)
"""
_PREDICT = """
import sys, numpy as np, {library}
serve = {load}(sys.argv[1]).signatures["serving_default"]
(answer,) = serve(keras_tensor=np.load(sys.argv[2])).values()
print(np.asarray(answer).tolist())
"""
_PREDICTORS = {
    "savedflow": _PREDICT.format(library="savedflow", load="savedflow.load"),
    "TensorFlow": _PREDICT.format(library="tensorflow", load="tensorflow.saved_model.load"),
}


def publish(settings: Settings) -> dict[str, Result]:
    """A checkpoint becomes version 2 under a base where the template is live as version 1."""
    from support.prefect_server import running_server

    folder, base = model_folder(settings, "resnet50"), settings.scratch / "base"
    os.environ.update(running_server().environment)
    execute("savedflow", "publish", folder / "export", base)
    plain, answered = folder / "checkpoint", _with_answers(folder, settings.scratch / "answered")
    checking = ("--direct", "--answers", "required")
    contenders = {
        "savedflow --direct": partial(_publishing, folder, plain, base, "direct", "--direct"),
        "savedflow with answers": partial(
            _publishing, folder, answered, base, "checked", *checking
        ),
        "savedflow": partial(_publishing, folder, plain, base, "flow"),
        "TensorFlow": partial(_exporting, folder, settings.scratch / "exported"),
    }
    return race(contenders, settings.rounds(3), np.load(folder / "checkpoint.npy"), warm_up=False)


def _with_answers(folder: Path, copy: Path) -> Path:
    from savedflow import record_answers

    copy.mkdir()
    for file in [*folder.glob("checkpoint.data-*"), folder / "checkpoint.index"]:
        os.link(file, copy / file.name)
    image, answer = np.load(folder / "input.npy"), np.load(folder / "checkpoint.npy")
    record_answers(copy / "checkpoint", image, answer)
    return copy / "checkpoint"


def _publishing(folder: Path, checkpoint: Path, original: Path, name: str, *flags: str) -> Trial:
    base = original.with_name(name)

    def restart() -> None:
        shutil.rmtree(base, ignore_errors=True)
        shutil.copytree(original, base, copy_function=os.link)
        os.sync()

    def run() -> Finished:
        finished = execute(*command, *flags)
        if not re.search(r" (\d+) of \1 tensors changed", finished.text):
            raise RuntimeError(f"Every weight must be new, but:\n{finished.text}")
        return finished

    restart()
    command = ["savedflow", "publish", checkpoint, base, "--template", folder / "export"]
    return Trial(run, lambda _: _served(base / "2", folder), restart)


def _exporting(folder: Path, version: Path) -> Trial:
    def run() -> Finished:
        finished = execute(sys.executable, "-c", _EXPORT, folder / "checkpoint", version)
        sync(version)
        return finished

    return Trial(run, lambda _: _served(version, folder), partial(shutil.rmtree, version))


def _served(version: Path, folder: Path) -> np.ndarray:
    return _answer(_predict("TensorFlow", version, folder))


def first_prediction(settings: Settings) -> dict[str, Result]:
    folder = model_folder(settings, "resnet50")
    contenders = {
        name: partial(Trial, partial(_predict, name, folder / "export", folder), _answer)
        for name in _PREDICTORS
    }
    return race(contenders, settings.rounds(3), np.load(folder / "export.npy"), warm_up=False)


def _predict(library: str, model: Path, folder: Path) -> Finished:
    return execute(sys.executable, "-c", _PREDICTORS[library], model, folder / "input.npy")


def _answer(finished: Finished) -> np.ndarray:
    return np.array(json.loads(finished.text))


def show(settings: Settings) -> dict[str, Result]:
    """Both must list the same signatures, inputs and outputs."""
    export = model_folder(settings, "resnet50") / "export"
    ours = partial(execute, "savedflow", "show", export, "--all")
    theirs = partial(execute, "saved_model_cli", "show", "--dir", export, "--all")
    contenders = {
        "savedflow": partial(Trial, ours, _our_signatures),
        "saved_model_cli": partial(Trial, theirs, _their_signatures),
    }
    both = ["keras_tensor", "output_0"]
    expected = {"serve": both, "serving_default": both}
    return race(contenders, settings.rounds(3), expected, warm_up=False)


def _our_signatures(finished: Finished) -> dict[str, list[str]]:
    return _signatures(finished.text, r"Signature (\w+):", r"(?m)^ +(?:in|out)put +(\w+)")


def _their_signatures(finished: Finished) -> dict[str, list[str]]:
    return _signatures(finished.text, r"signature_def\['([a-z]\w*)'\]", r"(?:in|out)puts\['(\w+)'")


def _signatures(text: str, heading: str, tensor: str) -> dict[str, list[str]]:
    _, *parts = re.split(heading, text)
    sections = zip(parts[::2], parts[1::2], strict=True)
    return {name: re.findall(tensor, body) for name, body in sections}
