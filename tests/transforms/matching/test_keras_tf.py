"""Train in Keras, publish into an earlier export, and ask the C++ loader."""

import json
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import savedflow as sf
from support.keras_checkpoints import KINDS, WORDS, X, export, small, train, write


def deep(k):
    """Twelve layers of one shape, two nested models, batch normalization and dropout."""
    dense = lambda: k.layers.Dense(3, activation="tanh")  # noqa: E731
    inner = k.Sequential([k.Input((3,)), dense(), k.layers.BatchNormalization(), dense()])
    start = k.Input((3,))
    tower = k.Model(start, dense()(start))
    x = inputs = k.Input((3,), name="x")
    for _ in range(11):
        x = k.layers.Add()([x, dense()(x)])
    return k.Model(inputs, k.layers.Dense(1)(tower(k.layers.Dropout(0.1)(inner(x)))))


def subclassed(k):
    class Net(k.Model):
        def __init__(self):
            super().__init__()
            self.second, self.first = k.layers.Dense(3, "tanh"), k.layers.Dense(3, "tanh")
            self.norm, self.top = k.layers.BatchNormalization(), k.layers.Dense(3)

        def call(self, x):
            return self.top(self.norm(self.second(self.first(x))))

    model = Net()
    model(X)
    return model


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """A template, and a model trained apart from it: its layers' numbers differ."""
    templates, models = {}, {}

    def prepare(kind, build):
        k = KINDS[kind]
        if (kind, build) not in templates:
            templates[kind, build] = export(kind, build(k), str(tmp_path_factory.mktemp("t") / "t"))
        if (k, build) not in models:
            models[k, build] = train(k, build(k))
        return templates[kind, build], models[k, build]

    return prepare


@pytest.mark.parametrize(
    ("kind", "build", "form"),
    [
        *(("ours", deep, f) for f in ("checkpoint", "m.weights.h5", "m.keras", "m.h5", "ours")),
        *(("ours", subclassed, f) for f in ("checkpoint", "m.weights.h5", "m.keras")),
        ("ours", deep, "stock"),
        ("tf-keras", subclassed, "m.keras"),
        ("tf-keras export", small, "m.weights.h5"),
        *(("stock", deep, f) for f in ("checkpoint", "m.weights.h5", "m.keras", "m.h5", "stock")),
        *(("tf-keras", deep, f) for f in ("checkpoint", "w", "m.weights.h5", "m.keras", "m.h5")),
        *(("tf-keras", deep, f) for f in ("w.h5", "tf-keras")),
        *(("tf-keras", subclassed, f) for f in ("checkpoint", "w", "m.weights.h5", "w.h5")),
        *(("tf-keras export", deep, f) for f in ("checkpoint", "m.h5")),
    ],
)
def test_serving_gives_the_trained_models_answers(desk, prepared, kind, build, form):
    template, model = prepared(kind, build)
    match = desk.serves(write(form, model, desk.folder), template, X, model(X))
    assert not match.unused
    if form == "checkpoint":
        assert match.step == 7
        assert {"optimizer", "counter"} <= {item.purpose for item in match.leftovers}


@pytest.mark.parametrize("form", ["checkpoint", "m.weights.h5"])
def test_a_stock_export_of_a_subclassed_model_is_refused(desk, prepared, form):
    template, model = prepared("stock", subclassed)
    desk.refuses(write(form, model, desk.folder), template, "(?s)ambiguous.*savedflow export")


@pytest.mark.parametrize("kind", ["ours", "stock"])
def test_arrays_by_variable_path(desk, kind):
    model = small(keras)
    template = export(kind, model, desk.path("t"))
    desk.serves(write("m.npz", train(keras, model), desk.folder), template, X, model(X))


@pytest.mark.parametrize("kind", ["ours", "stock", "tf-keras"])
def test_another_architecture_is_refused(desk, prepared, kind):
    template, k = prepared(kind, small)[0], KINDS[kind]
    for form in ("m.keras", "m.h5"):
        other = write(form, small(k, activation="sigmoid"), desk.folder)
        desk.refuses(other, template, "(?i)activation.*sigmoid")
        for activation in ("linear", "tanh"):  # these need no op that the template lacks
            other = write(form, small(k, activation=activation), desk.folder)
            desk.refuses(other, template, "different: .*activation")
    for form in ("checkpoint", "m.weights.h5", "m.h5"):
        longer = write(form, small(k, k.layers.Dense(3)), desk.folder)
        desk.refuses(longer, template, "unused: .*no place")
    wider = k.Sequential([k.Input((3,)), k.layers.Dense(3), k.layers.Dense(4)])
    desk.refuses(write("m.weights.h5", wider, desk.folder), template, r"float32\[3, 4\]")


@pytest.mark.parametrize("kind", ["ours", "stock", "tf-keras export"])
def test_other_windows_and_scales_are_refused(desk, kind):
    k, images = KINDS[kind], X.reshape(1, 4, 2, 3)

    def build(scale=0.5, padding="same", pool=k.layers.MaxPooling2D):
        layers = [k.layers.Rescaling(scale), k.layers.Conv2D(2, 1, (2, 1), padding), pool(2)]
        return k.Sequential([k.Input((4, 2, 3)), *layers])

    template, same = export(kind, build(), desk.path("t")), build()
    desk.serves(write("m.keras", same, desk.folder), template, images, same(images))
    for other in (build(scale=2.0), build(padding="valid"), build(pool=k.layers.AveragePooling2D)):
        desk.refuses(write("m.keras", other, desk.folder), template, "(different|stale): ")


@pytest.mark.parametrize("kind", ["ours", "tf-keras"])
def test_other_connections_are_refused(desk, kind):
    k = KINDS[kind]

    def build(skip=True, scale=2.0):
        x = k.Input((3,))
        first = k.layers.Lambda(lambda t: t + 1, (3,))(k.layers.Dense(3)(x) * scale)
        return k.Model(x, k.layers.Add()([x if skip else first, k.layers.Dense(3)(first)]))

    template, same = export(kind, build(), desk.path("t")), build()
    for form in ("m.keras", "m.h5")[: 1 if k is keras else 2]:
        desk.serves(write(form, same, desk.folder), template, X, same(X))
        for other in (build(skip=False), build(scale=3.0)):
            desk.refuses(write(form, other, desk.folder), template, "called in another way")


@pytest.mark.parametrize("kind", ["ours", "stock", "tf-keras"])
def test_layers_in_another_order_are_never_crossed(desk, kind):
    k = KINDS[kind]

    def build(names):
        return k.Sequential([k.Input((3,)), *(k.layers.Dense(3, name=name) for name in names)])

    template = export(kind, build(["a_1", "a_2"]), desk.path("t"))
    for form in ("checkpoint", "m.weights.h5", "m.h5")[:: 2 if k is tf_keras else 1]:
        desk.refuses(write(form, build(["a_2", "a_1"]), desk.folder), template, "ambiguous")


def test_freezing_a_nested_layer_does_not_cross_a_legacy_files_weights(desk):
    build = lambda: tf_keras.Sequential([tf_keras.Input((3,)), small(tf_keras)])  # noqa: E731
    model = build()
    template = export("tf-keras", model, desk.path("t"))
    model.layers[0].layers[0].trainable = False
    for form in ("m.h5", "w"):
        desk.serves(write(form, train(tf_keras, model), desk.folder), template, X, model(X))
    # Without a config, this is just how layers that were created in another order look.
    desk.refuses(write("w.h5", model, desk.folder), template, "(?s)ambiguous.*Freezing")


def around(k, order):
    """Equal layers before, inside and after a nested model, created in this order."""
    made = {place: k.layers.Dense(3, activation="tanh") for place in order}
    x, start = k.Input((3,), name="x"), k.Input((3,))
    inner = k.Model(start, made["c"](made["b"](start)))
    return k.Model(x, made["d"](inner(made["a"](x))))


@pytest.mark.parametrize(
    ("kind", "form"),
    [
        *(("stock", f) for f in ("checkpoint", "m.weights.h5", "m.keras", "m.h5")),
        ("tf-keras export", "m.h5"),
    ],
)
def test_layers_that_were_created_in_another_order_are_never_crossed(desk, kind, form):
    k = KINDS[kind]
    template, same = export(kind, around(k, "bacd"), desk.path("t")), around(k, "bacd")
    desk.serves(write(form, same, desk.folder), template, X, same(X))
    for order in ("abcd", "badc", "cabd"):
        other = write(form, around(k, order), desk.folder)
        desk.refuses(other, template, "(?s)ambiguous.*savedflow export")


def test_a_legacy_files_nested_layers_are_not_paired_by_name_alone(desk):
    def build(order):
        tf_keras.backend.clear_session()  # as in a new process
        return around(tf_keras, order)

    template = export("tf-keras", build("abcd"), desk.path("t"))
    for form in ("m.h5", "w.h5"):
        desk.refuses(write(form, build("acbd"), desk.folder), template, "ambiguous")


def test_a_stock_export_refuses_the_same_layers_in_another_order_or_with_another_epsilon(desk):
    def build(step=1, epsilon=0.001):
        layers = [keras.layers.Dense(3), keras.layers.BatchNormalization(epsilon=epsilon)]
        return keras.Sequential([keras.Input((3,)), *layers[::step]])

    template = export("stock", build(), desk.path("t"))
    for form in ("checkpoint", "m.keras", "m.h5", "stock"):
        desk.refuses(write(form, build(-1), desk.folder), template, "in the other order")
    desk.refuses(write("m.keras", build(epsilon=0.5), desk.folder), template, "epsilon")


@pytest.mark.parametrize("kind", ["stock", "tf-keras export"])
def test_a_stock_export_refuses_another_skip_connection_or_activation(desk, kind):
    k, tokens = KINDS[kind], np.float32([[1, 2, 0], [3, 0, 0]])

    def build(skip, activation="tanh"):
        x = k.Input((3,))
        y = [k.layers.Embedding(4, 2, mask_zero=True)(x)]
        y.append(k.layers.BatchNormalization()(y[0]))
        y.append(k.layers.GRU(2, return_sequences=True, unroll=True)(y[1]))
        joined = k.layers.Add()([y[2], y[skip]])
        return k.Model(x, k.layers.Dense(1, activation)(k.layers.GlobalMaxPooling1D()(joined)))

    template, same = export(kind, build(0), desk.path("t")), build(0)
    form = "m.keras" if k is keras else "m.h5"
    desk.serves(write(form, same, desk.folder), template, tokens, same(tokens))
    for skip in (1, 2):
        desk.refuses(write(form, build(skip), desk.folder), template, "connections: only the")
    desk.refuses(write(form, build(0, None), desk.folder), template, "activation: .* has none")


def test_unnamed_weights_of_one_shape_are_not_paired_by_their_numbers(desk):
    class Affine(keras.layers.Layer):
        def __init__(self, order):
            super().__init__()
            for name in order:
                setattr(self, name, self.add_weight((3,), "normal"))

        def call(self, x):
            return x * self.a + self.b

    build = lambda order: keras.Sequential([keras.Input((3,)), Affine(order)])  # noqa: E731
    template, same = export("stock", build("ab"), desk.path("t")), build("ab")
    desk.serves(write("m.weights.h5", same, desk.folder), template, X, same(X))
    for form in ("checkpoint", "stock"):
        desk.refuses(write(form, build("ba"), desk.folder), template, "ambiguous")


@pytest.mark.parametrize("kind", KINDS)
def test_new_normalization_is_right_or_refused(desk, kind):
    k = KINDS[kind]

    def build(data):
        normalization = k.layers.Normalization()
        normalization.adapt(data)
        return small(k, normalization)

    template = export(kind, build(X), desk.path("t"))
    same, other = build(X), build(X * 2)
    for form in ("checkpoint", "m.h5" if kind == "tf-keras export" else "m.weights.h5"):
        desk.serves(write(form, same, desk.folder), template, X, same(X))
        if kind == "ours":
            desk.serves(write(form, other, desk.folder), template, X, other(X))
        else:
            desk.refuses(write(form, other, desk.folder), template, "stale: .*mean")


@pytest.mark.parametrize("kind", ["ours", "stock", "tf-keras"])
def test_statistics_in_the_config_are_compared(desk, kind):
    k = KINDS[kind]
    build = lambda mean: small(k, k.layers.Normalization(mean=mean, variance=4.0))  # noqa: E731
    template, same = export(kind, build(1.5), desk.path("t")), build(1.5)
    desk.serves(write("m.keras", same, desk.folder), template, X, same(X))
    desk.refuses(write("m.keras", build(2.5), desk.folder), template, r"\.mean")


def test_numbers_that_changed_places_are_refused(desk):
    kind, k, feeds = "stock", keras, {"z": X, "a": X * 2}
    usual = {"z": 1.0, "a": [2.0, 3.0, 4.0], "last": 5.0, "variance": 4.0, "scale": 2.0}
    usual |= {"offset": 0, "low": [0.0], "high": [1.0], "first": 0.1, "second": 0.2}

    def build(*swapped):
        v, nn = usual | {a: usual[b] for a, b in zip(swapped, swapped[::-1], strict=True)}, k.layers
        z, a = (k.Input((3,), name=name) for name in feeds)
        left = nn.Dense(3)(nn.Normalization(mean=v["z"], variance=v["variance"])(z))
        right = nn.Dense(3)(nn.Normalization(mean=v["a"], variance=np.full_like(v["a"], 4.0))(a))
        inner = [
            nn.Normalization(mean=v["last"], variance=4.0),
            nn.Rescaling(v["scale"], v["offset"]),
        ]
        inner += [nn.BatchNormalization(epsilon=v[name]) for name in ("first", "second")]
        y = k.Sequential([k.Input((3,)), *inner])(nn.Add()([left, right]))
        bins = [nn.Rescaling(1.0)(nn.Discretization(v[n])(x)) for n, x in (("low", z), ("high", a))]
        return k.Model([z, a], nn.Concatenate()([y, *bins]))

    template, same = export(kind, build(), desk.path("t")), build()
    form = "m.keras"
    for each in (form, kind):
        desk.serves(write(each, same, desk.folder), template, feeds, same([X, X * 2]))
    for pair in ("z last", "z variance", "scale offset", "low high", "first second"):
        desk.refuses(write(form, build(*pair.split()), desk.folder), template, "stale|epsilon")
    desk.refuses(write(kind, build("z", "last"), desk.folder), template, "stale: graph.constants")


@pytest.mark.parametrize("chained", [True, False])
def test_swapped_statistics_are_refused_on_one_input_too(desk, chained):
    def build(*means):
        x = keras.Input((3,))
        first, second = (keras.layers.Normalization(mean=m, variance=m * 4) for m in means)
        y = second(first(x)) if chained else keras.layers.Concatenate()([first(x), second(x)])
        return keras.Model(x, keras.layers.Dense(1)(y))

    template = export("stock", build(1.0, 2.0), desk.path("t"))
    for means in ((2.0, 1.0), (1.0, 1.0)):
        desk.refuses(write("m.keras", build(*means), desk.folder), template, r"stale: .*\.mean")


@pytest.mark.parametrize(("kind", "adapted"), [("stock", True), ("tf-keras", False)])
def test_vocabularies_that_changed_places_are_refused(desk, kind, adapted):
    k, feeds = KINDS[kind], {"z": WORDS, "a": WORDS}

    def build(*words):
        inputs = [k.Input((1,), dtype="string", name=name) for name in feeds]
        lookups = [k.layers.StringLookup(vocabulary=None if adapted else [w]) for w in words]
        for lookup, word in zip(lookups, words, strict=True) if adapted else ():
            lookup.adapt([word])
        ids = [lookup(x) for lookup, x in zip(lookups, inputs, strict=True)]
        return k.Model(inputs, k.layers.Embedding(2, 2)(k.layers.Concatenate()(ids)))

    template, same = export(kind, build("a", "b"), desk.path("t")), build("a", "b")
    desk.serves(
        write("m.keras", same, desk.folder), template, feeds, same([tf.constant(WORDS)] * 2)
    )
    desk.refuses(write("m.keras", build("b", "a"), desk.folder), template, "stale: .*vocabulary")


@pytest.mark.parametrize("adapted", [True, False])
@pytest.mark.parametrize("kind", ["ours", "stock", "tf-keras"])
def test_another_vocabulary_is_refused(desk, kind, adapted):
    k = KINDS[kind]

    def build(tokens):
        lookup = k.layers.StringLookup(vocabulary=None if adapted else list(tokens))
        if adapted:
            lookup.adapt([token for n, token in enumerate(tokens) for _ in range(3 - n)])
        words = k.Input((1,), dtype="string", name="words")
        return k.Model(words, k.layers.Embedding(4, 2)(lookup(words)))

    template, same = export(kind, build("abc"), desk.path("t")), build("abc")
    expected = same(tf.constant(WORDS))
    desk.serves(write("m.keras", same, desk.folder), template, WORDS, expected)
    match = desk.serves(write("checkpoint", same, desk.folder), template, WORDS, expected)
    assert "could not be compared" in match.warnings[0]
    for form in ("m.keras", kind):
        desk.refuses(write(form, build("cab"), desk.folder), template, "stale: .*vocabular")


@pytest.mark.parametrize("kind", ["ours", "stock", "tf-keras"])
def test_recurrent_and_attention_layers(desk, kind):
    k, sequences = KINDS[kind], X.reshape(2, 4, 3)

    def build():
        x = k.Input((4, 3), batch_size=2)
        y = k.layers.Bidirectional(k.layers.GRU(2, return_sequences=True, unroll=True))(x)
        y = k.layers.MultiHeadAttention(1, 4)(y, y)
        return k.Model(x, k.layers.LSTM(2, stateful=True, unroll=True)(y))

    template, model = export(kind, build(), desk.path("t")), build()
    sources = [write(form, model, desk.folder) for form in ("checkpoint", "m.keras", "m.h5")]
    expected = model(sequences)
    for source in sources:
        desk.serves(source, template, sequences, expected)


@pytest.mark.parametrize(
    ("kind", "form"),
    [("ours", "checkpoint"), ("ours", "m.weights.h5"), ("stock", "checkpoint"), ("tf-keras", "w")],
)
def test_moving_averages(desk, kind, form):
    k = KINDS[kind]
    build = lambda: small(k, k.layers.BatchNormalization())  # noqa: E731
    averaged = lambda: train(k, build(), use_ema=True, ema_momentum=0.5)  # noqa: E731
    template, model = export(kind, averaged(), desk.path("t")), averaged()
    source, last = write(form, model, desk.folder), model(X)
    model.optimizer.finalize_variable_values(model.trainable_variables)
    assert not np.allclose(last, model(X), atol=1e-3)
    desk.serves(source, template, X, last)
    desk.serves(source, template, X, model(X), moving_averages=True)
    plain = write(form, train(k, build()), desk.folder)
    desk.refuses(plain, template, "no moving averages", moving_averages=True)


def test_an_early_export_that_stores_each_weight_twice(desk):
    def twin():
        return [tf.Variable(v.numpy(), name=v.path) for v in model.weights]

    model, export = (
        keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)]),
        tf.train.Checkpoint(),
    )
    export.variables, export._all_variables = twin(), twin()
    kernel, bias = export._all_variables
    serve = tf.function(lambda x: x @ kernel + bias, input_signature=[tf.TensorSpec([None, 3])])
    tf.saved_model.save(export, desk.path("t"), signatures=serve)
    train(keras, model)
    for form in ("checkpoint", "m.weights.h5", "m.npz"):
        desk.serves(write(form, model, desk.folder), desk.path("t"), X, model(X))


def wrapped(k, path):
    """Saves a module around a model, and returns another such model, trained."""
    wrapper, build = tf.Module(), lambda: small(k, k.layers.BatchNormalization())
    wrapper.model = build()
    serve = tf.function(lambda x: wrapper.model(x) * 2, input_signature=[tf.TensorSpec([None, 3])])
    tf.saved_model.save(wrapper, path, signatures=serve)
    return train(k, build())


def test_a_template_that_wraps_the_model(desk):
    model = wrapped(tf_keras, desk.path("t"))
    for form in ("checkpoint", "m.weights.h5", "m.h5"):
        desk.serves(write(form, model, desk.folder), desk.path("t"), X, model(X) * 2)


def test_keras_3_layers_that_tensorflow_saved_itself(desk):
    """As TensorFlow writes it, the serving graph restores variables that it does not read."""
    template, out = desk.path("t"), desk.path("out")
    model = wrapped(keras, template)
    source = write("checkpoint", model, desk.folder)
    desk.serves(source, template, X, model(X) * 2)
    sf.convert(source, out, template=template, layout="savedmodel")
    np.testing.assert_allclose(desk.answer(out, X), model(X) * 2, rtol=1e-5)
    np.testing.assert_allclose(python_answer(out), model(X) * 2, rtol=1e-5)
    desk.refuses(write("checkpoint", small(keras), desk.folder), template, "missing")
    desk.serves(template, None, X, python_answer(template))
    live = tf.Module()
    live.model = model
    serve = tf.function(lambda x: model(x), input_signature=[tf.TensorSpec([None, 3])])
    sf.save(live, desk.path("live"), signatures=serve, layout="savedmodel")
    np.testing.assert_allclose(desk.answer(desk.path("live"), X), model(X), rtol=1e-5)


def python_answer(folder):
    loaded = tf.saved_model.load(folder)
    [answer] = loaded.signatures["serving_default"](x=X).values()
    return answer


def test_a_setting_of_the_template_can_be_kept(desk, prepared):
    template, model = prepared("ours", small)
    source = write("m.keras", model, desk.folder)
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(desk.path("e.keras"), "w") as new:
        config = json.loads(old.read("config.json"))
        config["config"]["layers"][-1]["config"]["activation"] = "linear"
        for name in old.namelist():
            new.writestr(name, json.dumps(config) if name == "config.json" else old.read(name))
    desk.refuses(desk.path("e.keras"), template, "has linear, the template tanh")
    desk.serves(desk.path("e.keras"), template, X, model(X), keep=["*.activation"])
