"""Whole-model Keras files, opened by themselves. The live model that wrote one is the oracle."""

import zipfile

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import savedflow as sf
from savedflow.serializer.errors import UnsupportedError
from savedflow.steps.converting import open_snapshot
from support.keras_checkpoints import X, small

both = pytest.mark.parametrize("k", [keras, tf_keras], ids=["keras", "tf-keras"])
ODD = ["a\rb", "a", "b\r", "c\x0cd", "e\u2028f", "\x85", "red", ""]


def adapted(k, tokens, layer="StringLookup", **options):
    """A model that gives the ids of ``tokens``, which are in this order."""
    if layer == "TextVectorization":
        options |= {"standardize": None, "split": None}
    lookup = getattr(k.layers, layer)(**options)
    lookup.adapt([token for n, token in enumerate(tokens) for _ in range(len(tokens) - n)])
    words = k.Input((1,), dtype="string")
    return k.Model(words, lookup(words))


@both
@pytest.mark.parametrize(
    ("layer", "mode"), [("StringLookup", "int"), ("TextVectorization", "tf_idf")]
)
def test_tokens_that_keras_would_split_keep_their_ids(tmp_path, k, layer, mode):
    tokens = ODD if layer == "StringLookup" else ODD[:-1]
    model, words = adapted(k, tokens, layer, output_mode=mode), tf.constant([[t] for t in ODD])
    model.save(tmp_path / "m.keras")
    loaded = sf.load(tmp_path / "m.keras", runtime="keras")
    np.testing.assert_allclose(loaded(words), model(words))


@both
@pytest.mark.parametrize(
    ("layer", "token"), [("StringLookup", "two\nlines"), ("TextVectorization", "end\r\n")]
)
def test_a_line_feed_in_a_token_is_refused(tmp_path, k, layer, token):
    adapted(k, [token, "red"], layer).save(tmp_path / "m.keras")
    with pytest.raises(UnsupportedError, match=r"m\.keras.*a token holds a line break"):
        sf.convert(tmp_path / "m.keras", tmp_path / "out")


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, change(name, data))


def test_a_vocabulary_that_was_written_on_windows(tmp_path):
    model, words = adapted(keras, ["red", "blue"]), tf.constant([["blue"], ["red"], ["?"]])
    model.save(path := tmp_path / "m.keras")
    rewrite(path, lambda name, data: data.replace(b"\n", b"\r\n") if ".txt" in name else data)
    np.testing.assert_array_equal(sf.load(path, runtime="keras")(words), model(words))


def test_a_vocabulary_whose_size_is_not_recorded_gets_a_warning(tmp_path):
    adapted(keras, ["red", "blue"]).save(path := tmp_path / "m.keras")
    rewrite(path, lambda _, data: data.replace(b'"vocabulary_size": 3', b'"vocabulary_size": null'))
    with pytest.warns(UserWarning, match="how many tokens"):
        sf.load(path, runtime="keras")


@pytest.mark.parametrize("name", ["m.keras", "m.h5"])
def test_a_name_that_keras_has_changed_since(tmp_path, name):
    model = keras.Sequential([keras.Input((3, 1)), keras.layers.SimpleRNN(2)])
    model.save(path := tmp_path / name)
    now, then = b'"Orthogonal"', b'"OrthogonalInitializer"'  # as in Keras 3.4
    if name == "m.keras":
        rewrite(path, lambda _, data: data.replace(now, then))
    else:
        with h5py.File(path, "r+") as file:
            file.attrs["model_config"] = file.attrs["model_config"].encode().replace(now, then)
    assert b"OrthogonalInitializer" in path.read_bytes()
    np.testing.assert_allclose(sf.load(path, runtime="keras")(X[..., None]), model(X[..., None]))


@pytest.mark.parametrize(("k", "name"), [(keras, "m.keras"), (tf_keras, "m.h5")])
def test_a_whole_model_file_loads_on_each_runtime(tmp_path, k, name):
    model = small(k)
    model.save(path := tmp_path / name)
    np.testing.assert_allclose(sf.load(path, runtime="keras")(X), model(X), atol=1e-6)
    for runtime, x in (("numpy", X), ("tensorflow", tf.constant(X))):
        [answer] = sf.load(path, runtime=runtime).signatures["serving_default"](x=x).values()
        np.testing.assert_allclose(answer, model(X), atol=1e-6)
    found = sf.inspect(path)
    assert found.kind == "Keras model file"
    assert found.how_to_load[0].startswith("savedflow.load(")


def test_a_file_that_has_filled_a_template_keeps_the_templates_signatures(tmp_path):
    form, model = small(keras), small(keras)
    double = tf.function(lambda x: {"y": form(x) * 2}, input_signature=[tf.TensorSpec([None, 3])])
    sf.save(form, tmp_path / "t", signatures={"double": double}, save_traces=False, durable=False)
    model.save(tmp_path / "m.keras")
    filled = open_snapshot(tmp_path / "m.keras", template=tmp_path / "t")
    sf.convert(filled, tmp_path / "out", durable=False)
    answer = sf.load(tmp_path / "out").signatures["double"](x=X)["y"]
    np.testing.assert_allclose(answer, model(X) * 2, atol=1e-5)
