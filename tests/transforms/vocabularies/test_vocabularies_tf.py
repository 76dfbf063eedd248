"""Vocabularies from the checkpoint, against the trainer's model and TensorFlow's C++ loader."""

import re
import runpy
import shutil
import subprocess
import sys

import h5py
import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import savedflow as sf
from savedflow.deployments import UploadCheckpoint, callback
from savedflow.serializer.formats.answers import read_answers
from savedflow.serializer.storage.files import MemoryFile
from support.keras_adapting import shake
from support.pages import ROOT

FOLLOW = sf.Matching(vocabularies="checkpoint")
USERS = [b"ann", b"bob", b"cy"]  # with the unknown one, as many as an embedding is wide
DAYS = [
    [*USERS, b"dee", b"two\nlines", b"\xff\xfe", b"nul\0"],
    [b"nul\0", b"\xff\xfe", b"two\nlines", b"dee", *USERS],
    [b"eve", b"bob"],
]
PUBLISH = """
import sys
sys.modules.update(tensorflow=None, keras=None, tf_keras=None)
import savedflow as sf
for template in sys.argv[1:]:
    for day in range(3):
        options = {"template": template, "matching": {"vocabularies": "checkpoint"}}
        report = sf.publish(f"{day}/epoch-1.weights.h5", f"{template}-base", **options)
        assert report.answers == "passed", report
"""


@pytest.fixture(scope="module", params=[keras3, tf_keras], ids=["keras", "tf-keras"])
def keras(request):
    return request.param


@pytest.fixture(autouse=True)
def no_events(monkeypatch):
    monkeypatch.setattr(callback, "checkpoint_written", lambda *_, **__: None)


def lookup(keras, tokens, **settings):
    """Keras makes a list of bytes lose its zeros, and tf-keras cannot save an array."""
    given = np.array(tokens, object) if isinstance(tokens[0], bytes) else tokens
    return keras.layers.StringLookup(vocabulary=given, **settings)


def recommender(keras, users, shift=0):
    """Every kind of vocabulary, under names that Keras numbers anew for each model."""
    layers, n = keras.layers, len(users)
    kinds = {"age": "float32", "item": "int64", "text": "string", "user": "string"}
    x = {name: keras.Input((1,), dtype=kind, name=name) for name, kind in kinds.items()}
    who, items = lookup(keras, users), layers.IntegerLookup(num_oov_indices=2, mask_token=-5)
    items.adapt(np.arange(3 * n) + shift)
    words = layers.TextVectorization(output_mode="tf_idf")
    words.adapt([f"w{k + shift} w{k // 2}" for k in range(n + 9)])
    ages = layers.Discretization(num_bins=n + 2)
    ages.adapt(np.arange(50.0 + shift).reshape(-1, 1))
    hot = lookup(keras, users[::-1], output_mode="multi_hot")
    parts = [
        layers.Embedding(who.vocabulary_size(), 4)(who(x["user"])),
        layers.Embedding(items.vocabulary_size() + 1, 2)(items(x["item"])),
        layers.Embedding(n + 2, 3)(ages(x["age"])),
        words(x["text"]),
        hot(x["user"]),
    ]
    joined = layers.Concatenate()([layers.Flatten()(part) for part in parts])
    return keras.Model(x, layers.Dense(1, "tanh")(joined))


def requests():
    users = np.array([*DAYS[0], b"eve", b"nobody"], object)[:, None]
    rows = np.arange(len(users))[:, None]
    texts = np.array([[f"w{k} w{2 * k} w{k}"] for k in range(len(users))], object)
    return {"age": np.float32(rows * 6.5), "item": rows * 3 - 2, "text": texts, "user": users}


def tensors(inputs):
    return tf.nest.map_structure(tf.constant, inputs)


def checkpoint(model, folder, examples):
    """What the callback writes at the end of an epoch."""
    model.compile("sgd", "mse")
    writer = UploadCheckpoint(folder, examples=examples)
    writer.set_model(model)
    writer.on_train_begin()
    writer.on_epoch_end(0)
    return folder / "epoch-1.weights.h5"


def served(serving, version, inputs):
    names = sf.load(version).signatures["serving_default"].inputs
    if not isinstance(inputs, dict):
        inputs = dict.fromkeys(names, inputs)
    [output] = serving.run(version, "serving_default", inputs).values()
    return output


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@pytest.fixture(scope="module")
def exports(keras, tmp_path_factory):
    """A folder with the first recommender, as we export it and as Keras does."""
    first, folder = recommender(keras, USERS), tmp_path_factory.mktemp("exports")
    first.compile("adam", "mse")
    first.optimizer.build(first.trainable_variables)
    sf.save(first, folder / "ours")
    first.export(str(folder / "theirs"))
    return folder


def test_vocabularies_grow_are_reordered_and_shrink(keras, exports, tmp_path, serving):
    shutil.copytree(exports, tmp_path, dirs_exist_ok=True)
    x = requests()
    models = [recommender(keras, users, day + 1) for day, users in enumerate(DAYS)]
    for day, model in enumerate(models):
        checkpoint(model, tmp_path / str(day), {name: rows[:2] for name, rows in x.items()})
    command = [sys.executable, "-c", PUBLISH, "ours", "theirs"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for number, model in enumerate(models, 1):
        expected, ours = model(tensors(x)), tmp_path / f"ours-base/{number}"
        assert_close(served(serving, ours, x), expected)
        assert_close(served(serving, tmp_path / f"theirs-base/{number}", x), expected)
        revived = sf.load(ours, runtime="keras")
        assert_close(revived(tensors(x)), expected)
        embeddings = [layer for layer in revived.layers if type(layer) is keras3.layers.Embedding]
        sizes = [layer.input_dim for layer in model.layers if hasattr(layer, "input_dim")]
        assert sorted(layer.input_dim for layer in embeddings) == sorted(sizes)
    [found] = (
        tf.saved_model.load(tmp_path / "theirs-base/3").signatures["serve"](**tensors(x)).values()
    )
    assert_close(found, expected)
    if keras is tf_keras:
        assert_close(tf_keras.models.load_model(ours)(tensors(x)), expected)


def test_whole_models_have_vocabularies_too(keras, exports, tmp_path, serving):
    x, model = requests(), recommender(keras, ["dee", "thé", "ann", "eve", "cy"], 2)
    model.save(tmp_path / "day.keras")
    sf.save(model, tmp_path / "day", save_traces=False)
    for name in ("day.keras", "day"):
        sf.record_answers(tmp_path / name, x, model(tensors(x)))
        base = tmp_path / f"{name}-base"
        sf.publish(tmp_path / name, base, template=exports / "ours", matching=FOLLOW)
        assert_close(served(serving, base / "1", x), model(tensors(x)))


def embedder(tokens, rows=None, between=lambda ids, size: ids):
    users, x = lookup(keras3, tokens, name="users"), keras3.Input((), dtype="string")
    ids = between(users(x), users.vocabulary_size())
    return keras3.Model(x, keras3.layers.Embedding(rows or len(tokens) + 1, 2, name="vectors")(ids))


def names(count):
    return [f"user {number}" for number in range(count)]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vocabularies") / "template"
    sf.save(embedder(names(20)), folder)
    return folder


def test_the_report_counts_tokens_and_warns_of_lost_rows(template, tmp_path):
    source = checkpoint(embedder(["user 0", "new", "user 7", "user 3"]), tmp_path, ["user 0"])
    report = sf.publish(source, tmp_path / "base", template=template, matching=FOLLOW)
    [change], [variable] = report.match.vocabularies, report.match.resized
    assert str(change) == "users has 4 tokens: 1 added, 17 removed, 1 renumbered"
    assert str(variable) == "vectors/embeddings goes from [21, 2] to [5, 2]"
    assert any("has 5 rows, and 21 in the template" in text for text in report.warnings)


def test_the_answers_include_the_newest_tokens_and_keras_still_loads_the_file(tmp_path):
    model, twin = embedder(names(30)), embedder(names(30))
    source = checkpoint(model, tmp_path, ["user 1"])
    file = MemoryFile("answers", source.with_suffix(".h5.answers").read_bytes())
    [asked] = read_answers(file).inputs.values()
    assert asked[0] == b"user 1"
    assert {b"user 28", b"user 29"} < set(asked)
    twin.load_weights(source)
    assert_close(twin.get_weights()[0], model.get_weights()[0])


def test_bad_checkpoints_are_refused_by_layer_and_leave_the_base(template, tmp_path):
    def refuses(source, reason, matching=FOLLOW, error=sf.MismatchError):
        with pytest.raises(error, match=reason):
            sf.publish(source, tmp_path / "base", template=template, matching=matching)
        assert sf.history(tmp_path / "base").live == 1

    sf.publish(template, tmp_path / "base")
    for rows in (21, 25, 40):
        source = checkpoint(embedder(names(25), rows), tmp_path / f"rows-{rows}", None)
        refuses(
            source, rf"(?s)'users' has 26 ids .* 'vectors/embeddings' has {rows} rows.*one model"
        )
    refuses(checkpoint(embedder(names(9), 21), tmp_path / "few", None), "'users' has 10 ids")

    model = embedder(names(25))
    model.save_weights(tmp_path / "bare.weights.h5")
    refuses(
        tmp_path / "bare.weights.h5", "(?s)no vocabulary for the layer 'users'.*UploadCheckpoint"
    )
    source = checkpoint(model, tmp_path / "unanswered", None)
    refuses(source, "has no answers, and they are required", error=sf.RefusedError)
    refuses(source, "--vocabularies checkpoint", matching=None)
    source.write_bytes(source.read_bytes().replace(b"user 11", b"user 12"))
    refuses(source, "(?s)'users' has the token b'user 12' 2 times.*Mend")

    swapped = names(20)
    swapped[1:3] = swapped[2], swapped[1]
    refuses(checkpoint(embedder(swapped), tmp_path / "stale", None), "stale: users", matching=None)
    source = checkpoint(embedder(swapped), tmp_path / "unseen", ["user 0"])
    refuses(source, "other tokens for 'users'", matching=None, error=sf.RefusedError)


@pytest.mark.parametrize(
    "between",
    [
        lambda ids, size: keras3.ops.minimum(ids, size - 1),
        lambda ids, size: ids % size,
        lambda ids, size: keras3.layers.Lambda(lambda x: tf.range(size), (size,))(ids),
        lambda ids, size: keras3.layers.Lambda(
            lambda x: tf.sparse.bincount(x, maxlength=size).indices[:, 0], ()
        )(ids),
    ],
    ids=["clipped", "wrapped", "all candidates", "sparse counts"],
)
def test_a_size_that_is_built_into_the_graph_is_refused(between, tmp_path):
    embedder(names(20), between=between).export(str(tmp_path / "template"))
    source = checkpoint(embedder(names(25), between=between), tmp_path, None)
    with pytest.raises(sf.MismatchError, match="'users' goes from 21 to 26 ids, but its size is"):
        sf.convert(source, tmp_path / "out", template=tmp_path / "template", matching=FOLLOW)


def test_a_vocabulary_in_an_asset_and_its_inverse(keras, tmp_path, serving):
    def classifier(tokens):
        (file := tmp_path / f"{len(tokens)}.txt").write_text("\n".join(tokens))
        layers, x = keras.layers, keras.Input((), dtype="string")
        ids = layers.StringLookup(vocabulary=str(file))(x)
        scores = layers.Dense(len(tokens) + 1)(layers.Embedding(len(tokens) + 1, 3)(ids))
        best = keras3.ops.argmax(scores, -1) if keras is keras3 else tf.argmax(scores, -1)
        return keras.Model(x, layers.StringLookup(vocabulary=str(file), invert=True)(best))

    sf.save(classifier(names(5)), tmp_path / "template")
    model, x = classifier(names(9)[::-1]), np.array(names(11), object)
    source = checkpoint(model, tmp_path, x[:4])
    sf.publish(source, tmp_path / "base", template=tmp_path / "template", matching=FOLLOW)
    assert (
        served(serving, tmp_path / "base/1", x).tolist() == model(tf.constant(x)).numpy().tolist()
    )


def encoder(keras, tokens):
    """The cross and the hashes are as wide as the first vocabulary, and stay so."""
    layers, x = keras.layers, keras.Input((1,), dtype="string")
    users = lookup(keras, tokens)
    ids, hashes = users(x), layers.Hashing(6)(x)
    widths = [(ids, len(tokens) + 1), (hashes, 6), (layers.HashedCrossing(6)((ids, hashes)), 6)]
    parts = [layers.CategoryEncoding(width, "multi_hot")(part) for part, width in widths]
    return keras.Model(x, layers.Dense(6)(layers.Concatenate()(parts)))


def test_only_the_encoding_of_the_ids_widens(keras, tmp_path, serving):
    sf.save(encoder(keras, names(5)), tmp_path / "template")
    model, x = encoder(keras, names(8)), np.array(names(10), object)[:, None]
    source = checkpoint(model, tmp_path, x[:2])
    sf.publish(source, tmp_path / "base", template=tmp_path / "template", matching=FOLLOW)
    expected = model(tf.constant(x))
    assert_close(served(serving, tmp_path / "base/1", x), expected)
    assert_close(sf.load(tmp_path / "base/1", runtime="keras")(tf.constant(x)), expected)


def numbered_backwards(tokens):
    layers, x = tf_keras.layers, tf_keras.Input((1,), dtype="string")
    last, first = layers.Dense(2), layers.Dense(3)
    return tf_keras.Model(x, last(first(lookup(tf_keras, tokens, output_mode="count")(x))))


def misnamed(tokens):
    """Keras 3 may name a weight after the layer that is being built around its own."""

    class Tower(keras3.layers.Layer):
        def __init__(self):
            super().__init__()
            self.ids = lookup(keras3, tokens)
            self.vectors = keras3.layers.Embedding(len(tokens) + 1, 2)

        def call(self, x):
            return self.vectors(self.ids(x))

    x = keras3.Input((1,), dtype="string")
    return keras3.Model(x, keras3.layers.Dense(2)(Tower()(x)))


def weightless(tokens):
    return keras3.Sequential([keras3.Input((1,), dtype="string"), lookup(keras3, tokens)])


@pytest.mark.parametrize("build", [numbered_backwards, misnamed, weightless])
def test_keras_own_exports_follow_where_no_name_pairs_a_weight(build, tmp_path, serving):
    build(names(5)).export(str(tmp_path / "template"))
    model, x = build(names(8)[::-1]), np.array(names(10), object)[:, None]
    source = checkpoint(model, tmp_path, x[:2])
    sf.publish(source, tmp_path / "base", template=tmp_path / "template", matching=FOLLOW)
    assert_close(served(serving, tmp_path / "base/1", x), model(tf.constant(x)))


class Towers(tf_keras.Model):
    """Its files list the items first, and name no layer."""

    def __init__(self, users, items):
        super().__init__()
        self.user_ids, self.item_ids = (lookup(tf_keras, names(n)) for n in (users, items))
        self.users, self.items = (tf_keras.layers.Embedding(n + 1, 2) for n in (users, items))
        self(tf.constant(names(1)))

    def call(self, x):
        return self.users(self.user_ids(x)) - self.items(self.item_ids(x))


def test_two_embeddings_of_one_shape_follow_their_own_vocabularies(tmp_path, serving):
    Towers(5, 5).export(str(tmp_path / "template"))
    options, x = (
        {"template": tmp_path / "template", "matching": FOLLOW},
        np.array(names(10), object),
    )
    for number, model in enumerate([Towers(7, 7), Towers(7, 9)], 1):
        source = checkpoint(model, tmp_path / str(number), x[:2])
        sf.publish(source, tmp_path / "base", **options)
        assert_close(served(serving, tmp_path / f"base/{number}", x), model(tf.constant(x)))
    model.load_weights(source)
    with h5py.File(source, "r+") as file:  # as an earlier release wrote it
        file.visititems(lambda _, item: item.attrs.clear())
    with pytest.raises(sf.MismatchError, match=r"(?s)Names do not show which .*--map"):
        sf.publish(source, tmp_path / "base", **options)


def test_the_templates_lora_factors_grow_too(tmp_path, serving):
    first, model, x = embedder(names(5)), embedder(names(8)), np.array(names(10), object)
    for each in (first, model):
        each.get_layer("vectors").enable_lora(2, lora_alpha=6)
        shake(each.weights)
    sf.save(first, tmp_path / "template")
    source = checkpoint(model, tmp_path, x[:2])
    sf.publish(source, tmp_path / "base", template=tmp_path / "template", matching=FOLLOW)
    expected = model(tf.constant(x))
    assert_close(served(serving, tmp_path / "base/1", x), expected)
    assert_close(sf.load(tmp_path / "base/1", runtime="keras")(tf.constant(x)), expected)


def test_a_legacy_file_has_the_idf_weights_that_a_layer_was_given(tmp_path, serving):
    def weigher(count):
        idf = np.arange(count, dtype=np.float32) + 1
        words = keras3.layers.StringLookup(
            vocabulary=names(count), idf_weights=idf, output_mode="tf_idf"
        )
        return keras3.Sequential(
            [keras3.Input((1,), dtype="string"), words, keras3.layers.Dense(2)]
        )

    sf.save(weigher(5), tmp_path / "template")
    model, source, x = weigher(8), tmp_path / "day.h5", np.array(names(10), object)[:, None]
    model.save(source)
    sf.record_answers(source, x[:2], model(tf.constant(x[:2])))
    sf.publish(source, tmp_path / "base", template=tmp_path / "template", matching=FOLLOW)
    expected = model(tf.constant(x))
    assert_close(served(serving, tmp_path / "base/1", x), expected)
    assert_close(sf.load(tmp_path / "base/1", runtime="keras")(tf.constant(x)), expected)


class Embedder(sf.Module):
    def __init__(self, entries, rows, **unknown):
        self.ids = sf.LookupTable(entries, **unknown)
        self.vectors = sf.Variable(np.random.default_rng(rows).normal(size=(rows, 2)), "float32")

    @sf.function(input_signature=[sf.TensorSpec([None], "string")])
    def __call__(self, words):
        return self.vectors[self.ids[words]]


@pytest.mark.parametrize("held", ["constants", "variables", "asset", "default"])
def test_a_numpy_model_hashes_unknown_tokens_past_the_new_ones(held, tmp_path, serving):
    def embed(tokens):
        (file := tmp_path / f"{len(tokens)}.txt").write_text("\n".join(tokens))
        entries = sf.Asset(file) if held == "asset" else {t: n for n, t in enumerate(tokens)}
        if held == "default":
            return Embedder(entries, len(tokens) + 1, default=len(tokens))
        return Embedder(entries, len(tokens) + 3, oov_buckets=3)

    sf.save(embed(names(600 if held == "variables" else 5)), tmp_path / "template")
    tokens, x = names(700)[::-1], np.array(names(720), object)
    model = embed(tokens)
    sf.save(model, tmp_path / "model")
    np.savez(tmp_path / "day.npz", ids=tokens, vectors=np.asarray(model.vectors))
    for name in ("model", "day.npz"):
        sf.record_answers(tmp_path / name, x[:3], model(x[:3]))
        base = tmp_path / f"{name}-base"
        sf.publish(tmp_path / name, base, template=tmp_path / "template", matching=FOLLOW)
        assert_close(served(serving, base / "1", x), model(x))
        assert_close(tf.saved_model.load(base / "1")(tf.constant(x)), model(x))


def test_the_example_prints_what_the_manual_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/two_tower.py"), run_name="__main__")
    page = (ROOT / "docs/how-to/follow-a-vocabulary.md").read_text("utf-8")
    assert f"```text\n{capsys.readouterr().out}```" in page
    [command] = re.findall("```sh\nsavedflow (.*)\n```", page)
    done = subprocess.run(
        [sys.executable, "-m", "savedflow", *command.split(), "--direct"], capture_output=True
    )
    assert b"user_ids has 30 tokens: 5 added" in done.stdout, done.stderr
