"""Real trainers and factories."""

import subprocess
import sys
import threading
import time

import keras
import numpy as np
import pytest
import tensorflow as tf

import savedflow as sf
from savedflow.deployments import UploadCheckpoint
from savedflow.serializer.errors import AccessDeniedError
from savedflow.serializer.storage.location import Location
from support.command import savedflow
from support.prefect_server import eventually
from support.training import served, sources
from support.unattended import PATIENCE, events, running

X = np.linspace(-1, 1, 32, dtype="float32").reshape(8, 4)
FACTORY = """
import os

import keras
import numpy as np

def build():
    if os.environ["WARM"]:  # moves the counters behind generated names
        keras.Sequential([keras.Input((2,)), keras.layers.Dense(1), keras.layers.Dropout(0.1)])
    x = keras.Input((4,), name="x")
    hidden = keras.layers.Dropout(0.5)(keras.layers.Dense(3)(x))
    model = keras.Model(x, {"y": keras.layers.Dense(1)(hidden)})
    model.set_weights([np.full(w.shape, 0.5) for w in model.weights])
    return model
"""
WITHOUT_TENSORFLOW = """
import runpy, sys
sys.modules.update(tensorflow=None, keras=None, tf_keras=None)
runpy.run_module("savedflow", run_name="__main__")
"""


class Scaler(tf.Module):
    def __init__(self):
        self.w = tf.Variable(tf.zeros(3))
        self.ballast = tf.Variable(tf.zeros(1 << 20))

    @tf.function(input_signature=[tf.TensorSpec([None, 3], tf.float32)])
    def __call__(self, x):
        return {"y": x * self.w + self.ballast[-1] - self.w}


def compiled():
    model = keras.Sequential([keras.Input((4,), name="x"), keras.layers.Dense(1)])
    model.compile("sgd", "mse", run_eagerly=True)
    return model


def test_a_keras_factory_with_dropout_is_unchanged_in_a_fresh_process(
    tmp_path, tag, prefect_server, monkeypatch
):
    (tmp_path / "model.py").write_text(FACTORY)
    file = tmp_path / "pipelines.toml"
    file.write_text('[pipelines.a]\nfactory = "model.py:build"\ndestination = "base"')
    script = (
        "import sys, savedflow.deployments as d; print(d.run_pipeline(sys.argv[1], 'a').outcome)"
    )
    outcomes = []
    for warm in ("", "yes"):
        monkeypatch.setenv("WARM", warm)
        printed = subprocess.check_output([sys.executable, "-c", script, file], text=True)
        outcomes.append(printed.split()[-1])
    assert outcomes == ["published", "unchanged"]


def test_a_checkpoint_manager_races_a_watcher_that_is_killed(tmp_path, serving):
    model, base = Scaler(), tmp_path / "base"
    tf.saved_model.save(model, str(tmp_path / "template"), signatures=model.__call__)
    manager = tf.train.CheckpointManager(
        tf.train.Checkpoint(model=model), tmp_path / "run", max_to_keep=1
    )
    stop = threading.Event()

    def train():
        step = 0
        while not stop.wait(0.15):
            step += 1
            model.w.assign(tf.fill([3], float(step)))
            model.ballast.assign(tf.fill([1 << 20], float(step)))
            manager.save(step)

    def count():
        return sum(path.name.isdigit() for path in base.glob("*"))

    watch = [
        "watch",
        tmp_path / "run",
        base,
        "--template",
        tmp_path / "template",
        "--direct",
        "--interval=0.02",
    ]
    trainer = threading.Thread(target=train)
    trainer.start()
    try:
        for delay in (0.0, 0.07, 0.16):
            with running("savedflow", *watch) as watcher:
                wanted = count() + 2
                eventually(
                    lambda w=watcher, n=wanted: count() >= n or w.poll() is not None, PATIENCE
                )
                time.sleep(delay)
                assert watcher.poll() is None
                watcher.kill()
    finally:
        stop.set()
        trainer.join()
    savedflow(*watch, "--once")
    steps = [int(name.removeprefix("ckpt-")) for name in sources(base)]
    assert steps == sorted(set(steps))
    assert manager.latest_checkpoint.endswith(f"ckpt-{steps[-1]}")
    assert [served(base / str(n)) for n in range(1, len(steps) + 1)] == steps
    answer = serving.run(
        str(base / str(len(steps))), "serving_default", {"x": np.ones((1, 3), "float32")}
    )
    assert answer["y"].tolist() == [[steps[-1]] * 3]


def test_the_callback_uploads_weights_that_a_watcher_publishes(tmp_path, store, prefect_server):
    model = compiled()
    sf.save(model, tmp_path / "template")
    model.fit(X, X[:, :1], epochs=3, verbose=0, callbacks=[UploadCheckpoint(store, every=2)])
    assert sorted(store.list()) == ["epoch-2.weights.h5", "epoch-3.weights.h5"]
    sent = events(
        prefect_server, "savedflow.checkpoint.written", f"savedflow.checkpoint.{store}/", 2
    )
    assert [event["payload"]["checkpoint"] for event in sent] == [
        f"{store}/{name}" for name in sorted(store.list())
    ]
    savedflow(
        "watch",
        store,
        tmp_path / "base",
        "--template",
        tmp_path / "template",
        "--once",
        "--direct",
        "--settle=0",
    )
    (answer,) = sf.load(tmp_path / "base").signatures["serving_default"](x=X).values()
    np.testing.assert_allclose(answer, model(X), atol=1e-6)


def recommender(items, activation="relu"):
    lookup = keras.layers.StringLookup()
    lookup.adapt(items)
    item = keras.Input((), dtype="string", name="item")
    hidden = keras.layers.Embedding(4, 4)(lookup(item))
    for name in ("first", "second"):
        hidden = keras.layers.Dense(4, activation, bias_initializer="ones", name=name)(hidden)
    model = keras.Model(item, keras.layers.Dense(1)(hidden))
    model.compile("sgd", "mse", run_eagerly=True)
    return model


def test_a_watcher_without_tensorflow_publishes_each_epoch_and_no_other_model(
    tmp_path, prefect_server
):
    items = ["tea"] * 4 + ["milk"] * 3 + ["jam"]
    run, base, template = tmp_path / "run", tmp_path / "base", tmp_path / "template"

    def train(model, first, last):
        upload = UploadCheckpoint(run, examples=["tea", "milk", "jam"])
        options = {"initial_epoch": first - 1, "epochs": last, "callbacks": [upload]}
        model.fit(tf.constant(items), X[:, :1], verbose=0, **options)

    model = recommender(items)
    sf.save(model, template, save_traces=False)
    train(model, 1, 3)
    train(recommender(["jam", "jam", "jam", "tea", "tea", "milk"]), 4, 4)
    train(recommender(items, "tanh"), 5, 5)
    train(model, 6, 6)
    first, second = model.get_layer("first"), model.get_layer("second")
    for layer, weights in [(first, second.get_weights()), (second, first.get_weights())]:
        layer.set_weights(weights)
    model.save_weights(run / "epoch-6.weights.h5")

    watch = ["watch", run, base, "--template", template, "--once", "--direct", "--settle=0"]
    command = [sys.executable, "-c", WITHOUT_TENSORFLOW, *watch, "--policy=all"]
    done = subprocess.run(command, capture_output=True, text=True)
    printed = " ".join((done.stdout + done.stderr).split())
    assert sources(base) == [f"epoch-{epoch}.weights.h5" for epoch in (1, 2, 3)], printed
    assert {version.answers for version in sf.history(base).versions} == {"passed"}
    assert done.returncode == 1
    for epoch in (4, 5, 6):
        assert f"is not as in {run}/epoch-{epoch}.weights.h5.answers: it is off by" in printed
    for cause in ("vocabulary was adapted again", "code changed", "swapped", "savedflow export"):
        assert cause in printed


@pytest.mark.parametrize("fails", ["event", "upload"])
def test_a_failed_send_never_stops_training(tmp_path, monkeypatch, caplog, fails):
    def refuse(*_, **__):
        raise AccessDeniedError("The storage refused.")

    if fails == "upload":
        monkeypatch.setattr(Location, "copy_from", refuse)
    callback = UploadCheckpoint(tmp_path)
    assert compiled().fit(X, X[:, :1], epochs=2, verbose=0, callbacks=[callback]).epoch == [0, 1]
    assert ("was not sent" if fails == "event" else "The storage refused.") in caplog.text
    assert len(list(tmp_path.iterdir())) == (2 if fails == "event" else 0)
