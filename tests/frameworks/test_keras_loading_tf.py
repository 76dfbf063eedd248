"""Revived models train on, keep their state, and run nothing from the file."""

import json
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import savedflow as sf
from savedflow.serializer.errors import NotAModelError, UnsupportedError
from savedflow.serializer.formats.savedmodel.keras_metadata import METADATA_FILE
from support import faults
from support.corpus import checker
from support.stores import mount

X = np.random.default_rng(0).normal(size=(8, 3)).astype("float32")
Y = X[:, :2] * 2
IDS = np.array([[1, 2, 3], [4, 0, 0]], "int32")

both = pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras3", "keras2"])


@pytest.fixture
def revive(tmp_path):
    def run(model, custom_objects=None, **options):
        sf.save(model, tmp_path / "model", overwrite=True, **options)
        return sf.load(tmp_path / "model", runtime="keras", custom_objects=custom_objects)

    return run


def close(got, want):
    for ours, theirs in zip(tf.nest.flatten(got), tf.nest.flatten(want), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)


def stack(k, *layers):
    return k.Sequential([k.Input((3,), name="x"), *layers])


def scale_class(k):
    class Scale(k.layers.Layer):
        def build(self, shape):
            self.gain = self.add_weight(
                name="gain", shape=shape[-1:], regularizer=k.regularizers.L2()
            )

        def call(self, x, training=False):
            self.add_loss(tf.reduce_mean(x**2))
            return x * self.gain * (2.0 if training else 1.0)

        def get_config(self):
            return super().get_config()

    return Scale


def edit_metadata(folder, old, new):
    data = (folder / METADATA_FILE).read_bytes()
    assert old in data
    assert len(old) == len(new)
    (folder / METADATA_FILE).write_bytes(data.replace(old, new))


@pytest.mark.parametrize(
    ("k", "adam"),
    [
        (keras, keras.optimizers.Adam),
        (tf_keras, tf_keras.optimizers.Adam),
        (tf_keras, tf_keras.optimizers.legacy.Adam),
    ],
    ids=["keras3", "keras2", "keras2-legacy"],
)
def test_one_more_adam_step_equals_an_uninterrupted_run(k, adam, revive):
    model = stack(k, k.layers.Dense(4, "tanh"), k.layers.Dense(2))
    model.compile(adam(0.05), "mse", metrics=["mae"])
    model.fit(X, Y, batch_size=4, epochs=2, verbose=0)
    revived = revive(model)
    model.reset_metrics()
    close(revived.train_on_batch(X, Y), model.train_on_batch(X, Y))
    close(revived.get_weights(), model.get_weights())
    assert int(revived.optimizer.iterations) == 5


def test_the_optimizer_can_be_left_out(revive):
    model = stack(keras, keras.layers.Dense(2))
    model.compile("adam", "mse")
    assert not revive(model, include_optimizer=False).compiled


@both
def test_a_layer_whose_class_is_gone_predicts_and_trains_the_same(k, revive):
    model = stack(k, k.layers.Dense(2), scale_class(k)(name="mine"))
    model.compile(k.optimizers.SGD(0.1), "mse")
    with pytest.warns(UserWarning, match=r"fell back(.|\n)*'mine'"):
        revived = revive(model)
    assert type(revived.layers[0]) is keras.layers.Dense
    close(revived.predict(X, verbose=0), model(X))
    close(revived.train_on_batch(X, Y), model.train_on_batch(X, Y))
    close(revived.get_weights(), model.get_weights())
    with pytest.warns(UserWarning, match="fell back"):
        close(revive(revived)(X), model(X))


@both
def test_custom_objects_give_the_class_back(k, revive):
    model, scale = stack(k, scale_class(k)()), scale_class(keras)
    revived = revive(model, {"Scale": scale})
    assert type(revived.layers[0]) is scale
    close(revived(X), model(X))


@both
def test_a_subclassed_model_without_its_class_trains(k, revive):
    class Net(k.Model):
        def __init__(self):
            super().__init__()
            self.dense = k.layers.Dense(2)

        def call(self, x):
            return self.dense(x) + 1

    model = Net()
    model.compile(k.optimizers.SGD(0.1), "mse")
    model.train_on_batch(X, Y)
    with pytest.warns(UserWarning, match="fell back"):
        revived = revive(model)
    for each in (model, revived):
        each.train_on_batch(X, Y)
    close(revived(X[:2]), model(X[:2]))


@both
def test_masks_pass_through_a_trace(k, revive):
    class Twice(k.layers.Layer):
        def __init__(self):
            super().__init__()
            self.supports_masking = True

        def call(self, x):
            return x * 2

    nn = k.layers
    layers = [nn.Embedding(5, 2, mask_zero=True), Twice(), nn.GlobalAveragePooling1D()]
    model = k.Sequential([k.Input((3,), dtype="int32"), *layers])
    with pytest.warns(UserWarning, match="fell back"):
        close(revive(model)(IDS), model(IDS))


@both
def test_a_stateful_lstm_continues(k, revive):
    x = X.reshape(2, 4, 3)
    model = k.Sequential([k.Input((4, 3), batch_size=2), k.layers.LSTM(2, stateful=True)])
    first = model(x)
    revived = revive(model)
    for _ in range(2):
        want = model(x)
        assert not np.allclose(want, first)
        close(revived(x), want)


@both
def test_a_layer_shared_with_a_submodel_stays_shared(k, revive):
    shared, x = k.layers.Dense(3, name="shared"), k.Input((3,))
    inner = k.Sequential([k.Input((3,)), shared], name="inner")
    model = k.Model(x, inner(shared(x)))
    revived = revive(model)
    assert revived.get_layer("shared") is revived.get_layer("inner").get_layer("shared")
    assert len(revived.weights) == 2
    close(revived(X), model(X))


def test_a_model_that_falls_back_wholly_keeps_the_order_of_its_outputs(revive):
    k = tf_keras
    shared, x, start = k.layers.Dense(3, name="shared"), k.Input((3,)), k.Input((3,))
    y = k.Model(start, shared(start))(shared(x))
    model = k.Model(x, [k.layers.Dense(2, name=name)(y) for name in "zam"])
    with pytest.warns(UserWarning, match="does not give the inputs of 'shared'"):
        revived = revive(model)
    assert type(revived.get_layer("shared")) is keras.layers.Dense
    close(revived(X), model(X))


def test_masked_inputs_merge_as_in_keras_2(tmp_path):
    nn, x = tf_keras.layers, tf_keras.Input((3,), dtype="int32")
    masked, bare = nn.Embedding(5, 2, mask_zero=True)(x), nn.Embedding(5, 2)(x)
    merged = [kind()([masked, bare]) for kind in (nn.Add, nn.Concatenate, nn.Maximum, nn.Multiply)]
    pooled = map(nn.GlobalAveragePooling1D(), [*merged, nn.Identity()(masked)])
    model = tf_keras.Model(x, nn.Concatenate()([*pooled, nn.Flatten()(merged[-1])]))
    model.save(tmp_path / "old.h5")
    sf.convert(tmp_path / "old.h5", tmp_path / "model")
    close(sf.load(tmp_path / "model").serve(IDS), model(IDS))
    close(sf.load(tmp_path / "model", runtime="keras")(IDS), model(IDS))


def test_keras_2s_random_crop_needs_its_trace(tmp_path):
    layers = [tf_keras.Input((4, 4, 1)), tf_keras.layers.RandomCrop(2, 2)]
    tf_keras.Sequential(layers).save(tmp_path / "old.h5")
    with pytest.raises(UnsupportedError, match=r"RandomCrop.*resized"):
        sf.convert(tmp_path / "old.h5", tmp_path / "model")


@both
def test_a_vocabulary_survives_byte_for_byte(k, revive, tmp_path):
    words = ["tea ", "tea", " tea", "thé", "茶", "a\u2028b"]
    lookup = k.layers.StringLookup(vocabulary=words)
    revived = revive(k.Sequential([k.Input((1,), dtype="string"), lookup]))
    sf.convert(tmp_path / "model", tmp_path / "new.keras")
    for model in (revived, keras.saving.load_model(tmp_path / "new.keras")):
        assert model.layers[0].get_vocabulary() == ["[UNK]", *words]
        assert model(tf.constant(words)[:, None]).numpy().ravel().tolist() == [1, 2, 3, 4, 5, 6]


@both
def test_a_lambda_uses_its_trace_and_cannot_go_into_a_keras_file(k, revive, tmp_path):
    with pytest.warns(UserWarning, match="bytecode"):
        close(revive(stack(k, k.layers.Lambda(lambda x: x * 3, name="thrice")))(X), X * 3)
    with pytest.raises(UnsupportedError, match=r"need their classes:\n.*'thrice'"):
        sf.convert(tmp_path / "model", tmp_path / "new.keras")


@both
@pytest.mark.parametrize("name", ["old.keras", "old.h5"])
def test_a_keras_file_becomes_a_model_unless_it_holds_bytecode(k, name, tmp_path):
    model = stack(k, k.layers.Dense(2, "hard_sigmoid"))
    model.compile("adam", k.losses.MeanSquaredError())
    model.save(tmp_path / name)
    sf.convert(tmp_path / name, tmp_path / "model")
    close(sf.load(tmp_path / "model").serve(X), model(X))
    revived = sf.load(tmp_path / "model", runtime="keras")
    close(revived(X), model(X))
    assert revived.compiled
    stack(k, k.layers.Lambda(lambda x: x, name="code")).save(tmp_path / name)
    with pytest.raises(UnsupportedError, match=r"'code'.*bytecode"):
        sf.convert(tmp_path / name, tmp_path / "other")


def test_losing_a_trained_optimizer_is_announced(tmp_path):
    model = stack(keras, keras.layers.Dense(2))
    model.compile("adam", "mse")
    model.train_on_batch(X, Y)
    model.save(tmp_path / "old.h5")
    with pytest.warns(UserWarning, match="optimizer's state is left out"):
        sf.convert(tmp_path / "old.h5", tmp_path / "model")


def test_a_layer_that_disagrees_falls_back_and_without_a_trace_is_an_error(tmp_path):
    model = stack(tf_keras, tf_keras.layers.Dense(2, "tanh", name="odd"))
    model.save(tmp_path / "traced")
    signature = tf.function(lambda x: {"odd": model(x)}, input_signature=[tf.TensorSpec([None, 3])])
    model.save(tmp_path / "bare", save_traces=False, signatures=signature)
    for name in ("traced", "bare"):
        edit_metadata(tmp_path / name, b'"tanh"', b'"relu"')
    with pytest.warns(UserWarning, match=r"'odd'.*differs by"):
        close(sf.load(tmp_path / "traced", runtime="keras")(X), model(X))
    with pytest.raises(UnsupportedError, match="compared with its saved signature"):
        sf.load(tmp_path / "bare", runtime="keras")


def test_a_module_named_in_the_file_is_not_imported(tmp_path, monkeypatch):
    (tmp_path / "keras_hub.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    scale = scale_class(keras)
    scale.__module__ = "keras_hub"
    sf.save(stack(keras, scale()), tmp_path / "model")
    with pytest.warns(UserWarning, match="fell back"):
        sf.load(tmp_path / "model", runtime="keras")
    assert "keras_hub" not in sys.modules


def test_a_model_that_never_was_keras_is_refused_with_the_way_to_call_it(tmp_path):
    module = tf.Module()
    module.f = tf.function(lambda x: x, input_signature=[tf.TensorSpec([])])
    sf.save(module, tmp_path / "model", signatures=module.f)
    with pytest.raises(NotAModelError, match=r"signatures\['serving_default'\]"):
        sf.convert(tmp_path / "model", tmp_path / "new.keras")


def test_without_keras_the_error_names_the_extra_and_the_template():
    script = """
import sys
sys.modules.update(tensorflow=None, keras=None)
from savedflow.frameworks.keras_loading import open_keras_file
open_keras_file(None, None)
"""
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "--template" in error.splitlines()[-1]
    assert ".[tensorflow]" in error.splitlines()[-1]


@pytest.mark.filterwarnings("ignore:.*(fell back|optimizer's state is left out)")
@pytest.mark.parametrize(
    "name",
    [
        "keras-loss-scale-tf22",
        "mly-text-vectorization",
        "hand-gesture-h5",
        "network-filter-lstm-h5",
    ],
)
def test_real_models_from_before_keras_metadata(name, shared, corpus, tmp_path):
    case, tools = corpus / name, checker(shared)
    call = json.loads((case / "expected.json").read_text())["calls"][0]
    source = case / "model"
    if name.endswith("h5"):
        sf.convert(next(source.iterdir()), source := tmp_path / "model")
    inputs = tf.nest.map_structure(tf.constant, tools["feeds"](call, case))
    model = sf.load(source, runtime="keras")
    outputs = model(inputs if len(inputs) > 1 else inputs.popitem()[1], training=False)
    for got, (key, want) in zip(
        tf.nest.flatten(outputs), sorted(call["outputs"].items()), strict=True
    ):
        tools["compare"](key, got, tools["decode"](want, case))


def test_a_keras_file_that_fails_to_replace_another_on_a_mount_is_kept(tmp_path, monkeypatch):
    sf.save(stack(keras, keras.layers.Dense(2)), tmp_path / "model")
    old = sf.Location(tmp_path / "bucket/old.keras")
    old.write(b"old")
    mount(old.parent.url, monkeypatch)
    with faults.Fault().on(old.parent) as seen:
        sf.convert(tmp_path / "model", old, overwrite=True)
    assert [*old.parent.list()] == [old.name]
    full = faults.Fault(
        "full disk", [change[:2] for change in seen.changes].index(("open", old.url))
    )
    with full.on(old.parent), pytest.raises(sf.SavedflowError, match="is whole in") as caught:
        sf.convert(tmp_path / "model", old, overwrite=True)
    (draft,) = (tmp_path / "bucket").iterdir()
    assert str(draft) in str(caught.value)
    assert keras.saving.load_model(draft)(X).shape == (8, 2)
