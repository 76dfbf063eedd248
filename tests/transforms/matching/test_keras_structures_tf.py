"""Frozen, shared and held layers, and the guesses that answers confirm.

All layers have one shape, so that only the right pairing gives the trained model's answers.
"""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import savedflow as sf
from savedflow.steps.converting import match_checkpoint
from support.keras_checkpoints import KINDS, WORDS, X, export, write


def dense(k, **options):
    return k.layers.Dense(3, "tanh", **options)


def frozen(k, at=0):
    model = k.Sequential([k.Input((3,)), dense(k), dense(k), dense(k)])
    model.layers[at].trainable = False
    return model


def equal_names(k):
    starts = {name: k.Input((3,)) for name in ("first", "second")}
    blocks = [k.Model(x, dense(k, name="fc")(x), name=name) for name, x in starts.items()]
    return k.Sequential([k.Input((3,)), *blocks])


def shared(k):
    layer, x = dense(k), k.Input((3,))
    return k.Model(x, dense(k)(layer(k.Sequential([k.Input((3,)), layer, dense(k)])(x))))


def held(k):
    """tf-keras stores ``towers`` under its name in its own order, and ``heads`` by sorted keys."""

    class Net(k.Model):
        def __init__(self):
            super().__init__()
            self.out, self.hidden = dense(k), [dense(k), dense(k)]
            self.towers = {"z": dense(k), "a": dense(k)}
            self.heads = {"9": dense(k), "10": dense(k)}

        def call(self, x):
            for layer in (*self.hidden, *self.towers.values(), *self.heads.values(), self.out):
                x = layer(x)
            return x

    model = Net()
    model(X)
    return model


def trained(k, model, optimizer="Adam", **options):
    model.compile(getattr(k.optimizers, optimizer)(0.02, **options), "mse", run_eagerly=True)
    for _ in range(2):
        model.train_on_batch(X, np.ones_like(X))
    return model


def averaged(k, model, optimizer="Adam"):
    return trained(k, model, optimizer, use_ema=True, ema_momentum=0.6)


@pytest.mark.parametrize(
    ("kind", "build", "optimizer", "forms"),
    [
        ("ours", frozen, "Adam", ["checkpoint", "m.weights.h5", "m.keras", "m.h5"]),
        ("ours", equal_names, "SGD", ["m.weights.h5"]),
        ("stock", frozen, "RMSprop", ["m.weights.h5"]),
        ("stock", equal_names, "Adam", ["m.weights.h5"]),
        ("tf-keras", frozen, "Adam", ["checkpoint", "m.weights.h5", "m.h5"]),
        ("tf-keras", equal_names, "Adagrad", ["checkpoint", "m.keras"]),
    ],
)
def test_moving_averages_need_no_optimizer_in_the_template(desk, kind, build, optimizer, forms):
    k = KINDS[kind]
    template, model = export(kind, build(k), desk.path("t")), averaged(k, build(k), optimizer)
    sources, last = [write(form, model, desk.folder) for form in forms], model(X)
    model.optimizer.finalize_variable_values(model.trainable_variables)
    assert not np.allclose(last, model(X), atol=1e-4)
    for source in sources:
        desk.serves(source, template, X, model(X), moving_averages=True)


def test_what_only_lies_where_averages_would_is_refused(desk):
    template = export("ours", frozen(keras), desk.path("t"))
    for model, reason in (
        (trained(keras, frozen(keras), "SGD", momentum=0.9), "nothing shows that"),
        (averaged(keras, frozen(keras, at=1)), "train other layers"),
    ):
        source = write("m.weights.h5", model, desk.folder)
        desk.refuses(source, template, f"ambiguous: .*{reason}", moving_averages=True)


@pytest.mark.parametrize(
    ("kind", "build", "forms"),
    [
        ("tf-keras", shared, ["m.h5", "w.h5", "m.weights.h5"]),
        ("tf-keras export", shared, ["m.h5"]),
        ("ours", shared, ["m.h5"]),
        ("tf-keras", held, ["w.h5", "m.weights.h5"]),
    ],
)
def test_layers_that_are_shared_or_in_lists_and_dicts(desk, kind, build, forms):
    k = KINDS[kind]
    template, model = export(kind, build(k), desk.path("t")), build(k)
    for form in forms:
        assert not desk.serves(write(form, model, desk.folder), template, X, model(X)).guessed


def test_a_feature_space_in_keras_own_export(desk):
    feeds = {"pay": X[:, :1], "age": X[:, 1:2]}

    def build(data):
        kind = keras.utils.FeatureSpace
        space = kind({name: kind.float_normalized() for name in feeds})
        space.adapt(tf.data.Dataset.from_tensors(data))
        model = keras.Model(space.get_inputs(), dense(keras)(space.get_encoded_features()))
        model(feeds)
        return model

    template, model = export("stock", build(feeds), desk.path("t")), build(feeds)
    desk.serves(write("m.weights.h5", model, desk.folder), template, feeds, model(feeds))
    swapped = build({"pay": feeds["age"], "age": feeds["pay"]})
    desk.refuses(write("m.weights.h5", swapped, desk.folder), template, "stale: .*mean")


def in_turn(order):
    made = {place: dense(keras) for place in order}
    return keras.Sequential([keras.Input((3,)), *(made[place] for place in sorted(made))])


@pytest.mark.parametrize(
    ("form", "model"),
    [(lambda: held(keras), lambda: held(keras)), (lambda: in_turn("abc"), lambda: in_turn("cab"))],
    ids=["subclassed", "created in another order"],
)
def test_answers_let_a_doubt_be_guessed(desk, form, model):
    template, model = export("stock", form(), desk.path("t")), model()
    source = write(
        "m.keras" if model.name.startswith("net") else "m.weights.h5", model, desk.folder
    )
    desk.refuses(source, template, "(?s)ambiguous.*likeliest pairing")
    sf.record_answers(source, inputs={"x": X}, outputs={"y": np.asarray(model(X))})
    match = desk.serves(source, template, X, model(X))
    notes = {row.variable: row.note for row in match.variables}
    assert match.guessed
    assert all(notes[name].startswith("guessed, because") for name in match.guessed)


def worded(k, *tokens):
    lookup, words = k.layers.StringLookup(), k.Input((1,), dtype="string", name="words")
    lookup.adapt([token for n, token in enumerate(tokens) for _ in range(len(tokens) - n)])
    return k.Model(words, k.layers.Embedding(len(tokens) + 1, 2)(lookup(words)))


@pytest.mark.parametrize("kind", ["ours", "stock", "tf-keras"])
def test_line_breaks_in_tokens_are_compared_as_they_are(desk, kind):
    k, tokens = KINDS[kind], ["two\nlines", "a\r", "b", ""]
    template, same = export(kind, worded(k, *tokens), desk.path("t")), worded(k, *tokens)
    source = write("m.keras", same, desk.folder)
    match = desk.serves(source, template, WORDS, same(tf.constant(WORDS)))
    assert not any("vocabular" in warning for warning in match.warnings)
    other = worded(k, "two\nlines", "a", "b", "")
    desk.refuses(write("m.keras", other, desk.folder), template, "stale: .*vocabulary")


@pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras", "tf-keras"])
def test_a_table_that_no_keras_file_holds_is_warned_of(desk, k):
    class Ids(k.layers.Layer):
        def __init__(self, **options):
            super().__init__(**options)
            entries = tf.lookup.KeyValueTensorInitializer(["a", "b"], tf.constant([1, 2], "int64"))
            self.table = tf.lookup.StaticHashTable(entries, 0)

        def call(self, words):
            return self.table.lookup(words)

    model = k.Sequential([k.Input((1,), dtype="string"), Ids(), k.layers.Embedding(3, 2)])
    sf.save(model, desk.path("t"), durable=False)
    for form in ("m.keras", "m.weights.h5", "m.h5", "checkpoint"):
        match = match_checkpoint(write(form, model, desk.folder), desk.path("t"))
        assert any("vocabularies" in warning for warning in match.warnings), form
