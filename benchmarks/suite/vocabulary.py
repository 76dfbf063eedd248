"""A recommender's next checkpoint, with more users than its template knows."""

import inspect
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np

from suite.measuring import Finished, Result, Settings, Trial, apart, execute, race, sync

_TOKENS, _WIDTH = 1 << 20, 64  # 256 MiB of float32


def _build(tokens):
    import keras

    user = keras.Input((), dtype="string", name="user")
    ids = keras.layers.StringLookup(vocabulary=tokens)(user)
    return keras.Model(user, keras.layers.Embedding(len(tokens) + 1, _WIDTH)(ids))


_EXPORT = f"""
import sys, numpy as np
_WIDTH = {_WIDTH}
{inspect.getsource(_build)}
model = _build(np.load(sys.argv[1] + "/tokens.npy"))
model.load_weights(sys.argv[1] + "/epoch-1.weights.h5")
model.export(sys.argv[2], verbose=False)
"""


def publish(settings: Settings) -> dict[str, Result]:
    folder = settings.scratch
    users, expected = apart(_train, folder, settings.size(_TOKENS))
    contenders = {
        "savedflow": partial(_publishing, folder, users),
        "TensorFlow": partial(_exporting, folder, users),
    }
    return race(contenders, settings.rounds(2), expected, warm_up=False)


def _train(folder: Path, count: int) -> tuple[list[str], np.ndarray]:
    """The template lacks a tenth of the users, and has the others in another order."""
    import tensorflow as tf

    from savedflow.deployments import UploadCheckpoint

    tokens = np.char.add("user-", np.arange(count - 1).astype(str))
    np.save(folder / "tokens.npy", tokens)
    known = np.random.default_rng(0).permutation(tokens[: count * 9 // 10])
    _build(known).export(str(folder / "template"), verbose=False)
    model, users = _build(tokens), [str(tokens[0]), str(tokens[-1]), "unknown"]
    model.compile("sgd", "mse")
    callback = UploadCheckpoint(folder, examples=users)
    callback.set_model(model)
    callback.on_train_begin()
    callback.on_epoch_end(0)
    return users, model(tf.constant(users)).numpy()


def _publishing(folder: Path, users: list[str]) -> Trial:
    base = folder / "base"
    command = ["savedflow", "publish", folder / "epoch-1.weights.h5", base, "--direct"]
    flags = ["--template", folder / "template", "--vocabularies", "checkpoint"]
    run = partial(execute, *command, *flags)
    return Trial(run, lambda _: apart(_served, base / "1", users), partial(shutil.rmtree, base))


def _exporting(folder: Path, users: list[str]) -> Trial:
    version = folder / "exported"

    def run() -> Finished:
        finished = execute(sys.executable, "-c", _EXPORT, folder, version)
        sync(version)
        return finished

    return Trial(run, lambda _: apart(_served, version, users), partial(shutil.rmtree, version))


def _served(version: Path, users: list[str]) -> np.ndarray:
    import tensorflow as tf

    model = tf.saved_model.load(str(version))  # its variables live only as long as it does
    return model.serve(tf.constant(users)).numpy()
