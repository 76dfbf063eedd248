"""tf.Module and tf-keras models."""

import gc
import shutil

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import savedflow as sf
from savedflow.serializer.errors import InvalidArgumentError, NotFoundError, TracingError

X = np.arange(6, dtype="float32").reshape(2, 3)


class Reader(tf.Module):
    def __init__(self, *paths):
        self.assets = [tf.saved_model.Asset(str(path)) for path in paths]
        self.table = tf.lookup.StaticHashTable(
            tf.lookup.TextFileInitializer(str(paths[0]), tf.string, -2, tf.int64, -1), -1
        )
        self.scale = tf.Variable(10, dtype=tf.int64)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def __call__(self, words):
        texts = tf.stack([tf.io.read_file(asset) for asset in self.assets])
        return {"ids": self.table.lookup(words) * self.scale, "texts": texts}


@pytest.fixture
def reader(tmp_path):
    paths = []
    for number, text in enumerate(["a\nb\n", "other", "other", "a\nb\n"]):
        paths.append(tmp_path / "sources" / str(number) / "vocab é.txt")
        paths[-1].parent.mkdir(parents=True)
        paths[-1].write_text(text)
    return Reader(*paths)


@pytest.mark.parametrize("layout", ["zarr", "savedmodel"])
def test_module_is_hermetic(reader, tmp_path, layout, serving):
    words = np.array([b"b", b"z"], object)
    expected = reader(words)
    sf.save(reader, tmp_path / "first", layout=layout)
    shutil.rmtree(tmp_path / "sources")
    moved = (tmp_path / "first").rename(tmp_path / "moved")

    signature = sf.load(moved, runtime="tensorflow").signatures["serving_default"]
    gc.collect()
    answers = [
        signature(words=tf.constant(words)),
        sf.load(moved).signatures["serving_default"](words=words),
    ]
    if layout == "savedmodel":
        answers.append(serving.run(moved, "serving_default", {"words": words}))
        assert len(list((moved / "assets").iterdir())) == 2
    for answer in answers:
        np.testing.assert_equal(
            {key: np.asarray(answer[key]) for key in expected},
            {key: value.numpy() for key, value in expected.items()},
        )


@pytest.mark.parametrize("alone", [False, True])
def test_missing_asset_fails_the_save(reader, tmp_path, alone):
    if alone:  # TensorFlow notices only when it compares two assets of one name
        reader = tf.Module()
        reader.asset = tf.saved_model.Asset(str(tmp_path / "sources/1/vocab é.txt"))
    shutil.rmtree(tmp_path / "sources" / "1")
    with pytest.raises(NotFoundError, match=r"vocab é\.txt"):
        sf.save(reader, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_signatures_and_options_reach_tensorflow(reader, tmp_path):
    options = tf.saved_model.SaveOptions(save_debug_info=True)
    signatures = {"lookup": reader.__call__}
    sf.save(reader, tmp_path / "m", layout="savedmodel", signatures=signatures, options=options)
    assert list(tf.saved_model.load(str(tmp_path / "m")).signatures) == ["lookup"]
    assert (tmp_path / "m/debug/saved_model_debug_info.pb").is_file()
    with pytest.raises(InvalidArgumentError, match="SaveOptions"):
        sf.save(reader, tmp_path / "other", options={"save_debug_info": True})
    with pytest.raises(InvalidArgumentError, match="tags"):
        sf.load(tmp_path / "m", runtime="tensorflow", tags="train")


@pytest.fixture(scope="module")
def trained():
    layers = [tf_keras.layers.Dense(2, input_shape=(3,)), tf_keras.layers.Dropout(0.5)]
    model = tf_keras.Sequential(layers)
    model.compile("adam", "mse")
    model.train_on_batch(X, X[:, :2])
    return model


@pytest.mark.parametrize("keep", [True, False])
def test_tf_keras_opens_what_we_write(trained, tmp_path, keep, serving):
    folder = tmp_path / "m"
    sf.save(trained, folder, layout="savedmodel", include_optimizer=keep, save_traces=keep)
    loaded = tf_keras.models.load_model(folder)
    np.testing.assert_array_equal(loaded(X), trained(X))
    [served] = serving.run(folder, "serving_default", {trained.input_names[0]: X}).values()
    np.testing.assert_allclose(served, trained(X), rtol=1e-5)
    assert (
        hasattr(tf.saved_model.load(str(folder)), "call_and_return_all_conditional_losses") == keep
    )
    assert (loaded.optimizer is not None) == keep
    stored = sf.read_variables(folder)
    steps = [stored[key][...] for key in stored if key.startswith("optimizer/_iterations")]
    assert steps == ([1] if keep else [])


def test_failed_tf_keras_save_leaves_the_model_as_it_was(trained, tmp_path):
    before = [dict(vars(layer)) for layer in (trained, *trained.layers)]
    with pytest.raises(TracingError):
        sf.save(trained, tmp_path / "m", include_optimizer=False, signatures={"bad": len})
    for layer, held in zip((trained, *trained.layers), before, strict=True):
        assert vars(layer).keys() == held.keys()
        assert all(vars(layer)[name] is value for name, value in held.items())
    assert trained.optimizer is not None


def test_tf_keras_model_that_could_not_come_back_is_refused(tmp_path):
    class Opaque(tf_keras.layers.Layer):
        def __init__(self, helper):
            super().__init__(name="opaque")

    model = tf_keras.Sequential([tf_keras.Input((1,)), Opaque(object())])
    with pytest.raises(TracingError, match="'opaque' has no usable config"):
        sf.save(model, tmp_path / "m", save_traces=False)
    with pytest.raises(TracingError, match="Call the model on a batch"):
        sf.save(tf_keras.Sequential([tf_keras.layers.Dense(1)]), tmp_path / "m")
