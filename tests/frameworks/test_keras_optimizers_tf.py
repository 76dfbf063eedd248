"""A revived Keras 2 model takes the training step that tf-keras would have taken."""

import keras
import numpy as np
import pytest
import tf_keras
from tf_keras import optimizers as new
from tf_keras.optimizers import legacy, schedules

import savedflow as sf
from savedflow.frameworks.keras_loading import open_keras_file
from savedflow.serializer.formats.checkpoints.contents import weight_file
from savedflow.serializer.sources import open_source
from savedflow.serializer.storage.location import Location

pytestmark = pytest.mark.filterwarnings("ignore:.*(could not be compared|as an HDF5 file)")

RANDOM = np.random.default_rng(0)
IDS = RANDOM.integers(0, 12, (3, 4, 2))
IDS[:, 0] = IDS[:, 1]  # each batch uses some rows of the embedding twice
Y = RANDOM.normal(size=(3, 4, 2)).astype("float32")
FALLING = schedules.ExponentialDecay(0.1, 1, 0.5)
STEPPED = schedules.PiecewiseConstantDecay([1], [0.1, 0.05])

OPTIMIZERS = {
    "sgd": lambda: new.SGD(FALLING),
    "sgd-nesterov": lambda: new.SGD(STEPPED, 0.9, nesterov=True),
    "rmsprop": lambda: new.RMSprop(0.05, momentum=0.5, centered=True),
    "adam": lambda: new.Adam(0.05, amsgrad=True, use_ema=True),
    "adamw": lambda: new.AdamW(schedules.CosineDecay(0.1, 5), weight_decay=0.2),
    "adagrad": lambda: new.Adagrad(schedules.PolynomialDecay(0.1, 4)),
    "legacy-sgd": lambda: legacy.SGD(0.1, 0.9, decay=0.5),
    "legacy-rmsprop": lambda: legacy.RMSprop(0.05, centered=True),
    "legacy-rmsprop-momentum": lambda: legacy.RMSprop(0.05, momentum=0.5, centered=True),
    "legacy-adam": lambda: legacy.Adam(FALLING, amsgrad=True),
    "legacy-adagrad": lambda: legacy.Adagrad(0.1, initial_accumulator_value=1e-6),
}
LAZY = ("legacy-sgd", "legacy-rmsprop-momentum")


def trained(optimizer, embeds=True):
    """Two branches of one shape, which Keras 3 lists in another order, and a frozen layer."""
    layers = tf_keras.layers
    x = tf_keras.Input((2,), name="x")
    hidden = layers.Flatten()(layers.Embedding(12, 2)(x)) if embeds else layers.Rescaling(0.1)(x)
    first, second = layers.Dense(2, "tanh", name="first"), layers.Dense(2, name="second")
    joined = layers.Subtract()([second(hidden), first(hidden)])
    model = tf_keras.Model(x, layers.Dense(2, trainable=False)(joined))
    model.compile(optimizer, "mse", run_eagerly=True)
    for x, y in zip(IDS[:2], Y, strict=False):
        model.train_on_batch(x, y)
    return model


def revive(model, path):
    if not path.suffix:
        model.save(path, save_traces=False)
        return sf.load(path, runtime="keras")
    model.save(path)
    stored = open_source(Location.of(path))  # sf.load would also save and revive the result
    return open_keras_file(stored.sources[0], weight_file(stored))


def assert_same_step(model, *revivals):
    model.train_on_batch(IDS[2], Y[2])
    for revived in revivals:
        assert isinstance(revived, keras.Model)
        revived.run_eagerly = True
        revived.train_on_batch(IDS[2], Y[2])
        assert int(revived.optimizer.iterations) == 3
        for layer in model.layers:
            ours = revived.get_layer(layer.name).get_weights()
            for got, want in zip(ours, layer.get_weights(), strict=True):
                np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, err_msg=layer.name)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_the_next_step_equals_tf_keras_own(name, tmp_path):
    model = trained(OPTIMIZERS[name](), embeds=name not in LAZY)
    files = ["m.h5"] if name.startswith("legacy") else ["m.h5", "m.keras"]
    assert_same_step(model, *(revive(model, tmp_path / file) for file in ["m", *files]))


def test_a_file_keeps_its_state_through_a_conversion(tmp_path):
    model = trained(new.Adam(0.05))
    model.save(tmp_path / "m.h5")
    sf.convert(tmp_path / "m.h5", tmp_path / "model")
    assert_same_step(model, sf.load(tmp_path / "model", runtime="keras"))


def test_slots_follow_their_names_when_other_layers_are_frozen_since(tmp_path):
    model = trained(legacy.Adam(0.05))
    model.get_layer("second").trainable = False
    model.compile(model.optimizer, "mse", run_eagerly=True)
    assert_same_step(model, revive(model, tmp_path / "m.h5"))


@pytest.mark.parametrize(
    ("optimizer", "reason"),
    [
        (lambda: legacy.RMSprop(epsilon=0.01), "RMSprop added its epsilon of 0.01 after"),
        (lambda: legacy.SGD(momentum=0.9), "only to the rows of an Embedding"),
        (lambda: legacy.Adam(FALLING, decay=0.1), "cannot decay a learning rate"),
        (new.Adadelta, "state is left out, because .* not of Adadelta"),
    ],
)
def test_what_keras_3_cannot_repeat_is_announced(optimizer, reason, tmp_path):
    model = trained(optimizer())
    with pytest.warns(UserWarning, match=reason):
        revive(model, tmp_path / "m.h5")


def test_exclusions_from_weight_decay_are_announced(tmp_path):
    optimizer = new.AdamW()
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    model = trained(optimizer)
    with pytest.warns(UserWarning, match="Every weight will decay"):
        revive(model, tmp_path / "m")
