"""Calls to a model that is loaded and has been called before."""

from functools import partial
from pathlib import Path

import numpy as np

from suite.measuring import Result, Settings, Trial, race
from suite.models import model_folder


def warm(name: str, settings: Settings) -> dict[str, Result]:
    folder = model_folder(settings, name)
    contenders = {
        library: partial(_calling, library, folder) for library in ("savedflow", "TensorFlow")
    }
    return race(contenders, settings.rounds(20), np.load(folder / "export.npy"))


def _calling(library: str, folder: Path) -> Trial:
    if library == "savedflow":
        from savedflow import load
    else:
        import tensorflow as tf

        load = tf.saved_model.load
    model, example = load(str(folder / "export")), np.load(folder / "input.npy")

    def run() -> np.ndarray:
        (answer,) = model.signatures["serving_default"](keras_tensor=example).values()
        return np.asarray(answer)

    return Trial(run, calls=5)
