"""What is stored for a Keras 3 model, as TensorFlow and the other loaders see it."""

import os
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import savedflow as sf
from savedflow.engine.objects.protocol import Description, register_saver
from savedflow.serializer.errors import ConflictError, InvalidArgumentError, TracingError
from savedflow.serializer.formats.savedmodel.keras_keys import KEY_TABLE_FILE, read_key_table
from savedflow.serializer.formats.savedmodel.keras_metadata import (
    METADATA_FILE,
    read_keras_metadata,
)
from savedflow.serializer.storage.files import MemoryFile

X = np.random.default_rng(0).normal(size=(4, 3)).astype("float32")


class Saved:
    def __init__(self, model, folder, **options):
        self.folder = folder / "model"
        sf.save(model, self.folder, layout="savedmodel", **options)
        self.root = tf.saved_model.load(str(self.folder))
        self.nodes = read_keras_metadata(self.file(METADATA_FILE))
        self.metadata = {node.metadata["name"]: node.metadata for node in self.nodes}

    def file(self, name):
        return MemoryFile(name, (self.folder / name).read_bytes())

    def layer(self, name):
        [node] = [node for node in self.nodes if node.metadata["name"] == name]
        found = self.root
        for child in node.path.split(".")[1:]:
            found = getattr(found, child)
        return found

    def check(self, serving, inputs, expected, key="serving_default"):
        tensors = {name: tf.constant(value) for name, value in inputs.items()}
        for answer in (
            self.root.signatures[key](**tensors),
            sf.load(self.folder).signatures[key](**inputs),
            serving.run(self.folder, key, inputs),
        ):
            np.testing.assert_allclose(answer["output_0"], expected, rtol=1e-4, atol=1e-6)


class Penalty(layers.Layer):
    """Has no usable config."""

    def __init__(self, helper, **kwargs):
        super().__init__(**kwargs)
        self.supports_masking, self.fail = True, False

    def call(self, x, mask=None, training=False):
        self.last_input = x
        if self.fail:
            raise RuntimeError("broken on purpose")
        self.add_loss(tf.reduce_sum(x))
        x = x if mask is None else x * tf.cast(mask, x.dtype)[..., None]
        return x * (2.0 if training else 1.0)


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense = layers.Dense(2)

    def call(self, inputs):
        return self.dense(inputs["a"] + inputs["b"])


def masked_model():
    return keras.Sequential(
        [
            keras.Input((None,), dtype="int32", name="ids"),
            layers.Embedding(5, 2, mask_zero=True, name="embed"),
            Penalty(object(), name="penalty"),
            layers.Dense(1, activity_regularizer="l2", name="head"),
        ],
        name="masked",
    )


def compiled_model():
    model = keras.Sequential(
        [keras.Input((3,), name="x"), layers.Dense(2, name="dense"), layers.Dropout(0.5)]
    )
    model.compile("adam", "mse", metrics=["mae"])
    model.train_on_batch(X, X[:, :2])
    return model


def interface(folder):
    return {
        key: (function.structured_input_signature, function.structured_outputs)
        for key, function in tf.saved_model.load(str(folder)).signatures.items()
    }


def functional():
    keras.utils.clear_session()
    a, b = keras.Input((3,), batch_size=2), keras.Input((3,), name="Named")
    return keras.Model([a, b], {"sum": layers.Dense(1)(a + b), "same": b})


def subclassed():
    model = Subclassed()
    model({"a": X, "b": X})
    return model


@pytest.mark.parametrize("factory", [functional, subclassed, masked_model])
def test_default_signatures_are_those_of_export(factory, tmp_path):
    model = factory()
    sf.save(model, tmp_path / "ours", layout="savedmodel")
    model.export(tmp_path / "theirs", verbose=False)
    assert interface(tmp_path / "ours") == interface(tmp_path / "theirs")


def test_unnamed_inputs_keep_one_name(tmp_path, serving):
    layers.Dense(1)(keras.Input((3,)))
    a, b = keras.Input((3,)), keras.Input((3,))
    saved = Saved(keras.Model([a, b], layers.Subtract()([a, b])), tmp_path)
    saved.check(serving, {"keras_tensor": 3 * X, "keras_tensor_1": X}, 2 * X)


def test_signatures_run_in_inference_mode(tmp_path, serving):
    parts = [keras.Input((4, 4, 1), name="x"), layers.RandomFlip(), layers.Dropout(0.5)]
    model = keras.Sequential(parts)
    images = np.arange(320, dtype="float32").reshape(20, 4, 4, 1)
    Saved(model, tmp_path / "default").check(serving, {"x": images}, images)

    own = tf.function(lambda x: model(x), input_signature=[tf.TensorSpec([None, 4, 4, 1])])
    assert not np.array_equal(own(images), images)
    saved = Saved(model, tmp_path / "own", signatures={"own": own})
    saved.check(serving, {"x": images}, images, "own")
    assert list(saved.root.signatures) == ["own"]
    with pytest.warns(UserWarning, match="random augmentation on"):
        sf.save(model, tmp_path / "concrete", signatures=own.get_concrete_function())
    with pytest.raises(InvalidArgumentError, match="input_signature"):
        sf.save(model, tmp_path / "plain", signatures=lambda x: x)


def test_traces_keep_masks_losses_and_training(tmp_path, serving):
    model, ids = masked_model(), np.array([[1, 2, 0]], "int32")
    saved = Saved(model, tmp_path)
    saved.check(serving, {"ids": ids}, model(ids))
    for training in (False, True):
        expected = model(ids, training=training)
        result = saved.root.traced_call([ids], {}, [None], training)
        np.testing.assert_allclose(result["outputs"], expected, rtol=1e-5)
        np.testing.assert_allclose(sorted(result["losses"]), sorted(model.losses), rtol=1e-5)
        np.testing.assert_array_equal(result["masks"][0], ids != 0)
    ones, mask = tf.ones((1, 2, 2)), tf.constant([[True, False]])
    call = saved.layer("penalty").traced_call
    np.testing.assert_array_equal(call([ones], {}, [mask], True)["outputs"], [[[2, 2], [0, 0]]])
    np.testing.assert_array_equal(call([ones], {}, [None], False)["outputs"], ones)

    assert saved.metadata["penalty"]["config"] is None
    assert saved.metadata["penalty"]["expects_training_arg"]
    names = [entry["config"]["name"] for entry in saved.metadata["masked"]["config"]["layers"]]
    assert names == ["ids", "embed", "penalty", "head"]
    assert saved.metadata["head"]["activity_regularizer"]["class_name"] == "L2"
    assert saved.metadata["head"]["build_config"] == {"input_shape": [None, None, 2]}
    assert saved.metadata["head"]["input_spec"]["min_ndim"] == 2


def test_without_traces_only_configs_and_the_signature_are_stored(tmp_path, serving):
    model = compiled_model()
    saved = Saved(model, tmp_path, save_traces=False, include_optimizer=False)
    saved.check(serving, {"x": X}, model(X))
    assert not hasattr(saved.layer("dense"), "traced_call")
    assert not hasattr(saved.root, "optimizer")
    assert saved.nodes[0].metadata["compile_config"] is None
    assert "adam" not in str(saved.nodes)
    with pytest.raises(TracingError, match="'penalty' has no usable config"):
        sf.save(masked_model(), tmp_path / "custom", save_traces=False)
    doubling = keras.Sequential([keras.Input((3,)), layers.Lambda(lambda x: 2 * x)])
    with pytest.raises(TracingError, match="lambda"):
        sf.save(doubling, tmp_path / "lambda", save_traces=False)


def test_optimizer_and_compile_settings_are_kept(tmp_path):
    model = compiled_model()
    saved = Saved(model, tmp_path)
    for ours, theirs in zip(saved.root.optimizer.variables, model.optimizer.variables, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert saved.nodes[0].metadata["compile_config"]["loss"] == "mse"
    assert len(read_key_table(saved.file(KEY_TABLE_FILE)).keys("optimizer")) == 6
    np.testing.assert_allclose(layers.TFSMLayer(str(saved.folder))(X), model(X), rtol=1e-5)


@pytest.mark.parametrize("fail", [False, True])
def test_live_model_is_unchanged(fail, tmp_path):
    model, ids = masked_model(), np.array([[1, 2, 0]], "int32")
    model.compile("adam", "mse")
    model(ids)
    model.get_layer("penalty").fail = fail
    parts = [model, *model.layers]
    before = [(type(part), dict(vars(part))) for part in parts]
    losses = [float(loss) for loss in model.losses]
    if fail:
        with pytest.raises(TracingError, match="broken on purpose"):
            sf.save(model, tmp_path / "model", include_optimizer=False)
    else:
        sf.save(model, tmp_path / "model", include_optimizer=False)
    for part, (cls, held) in zip(parts, before, strict=True):
        assert type(part) is cls
        assert vars(part).keys() == held.keys()
        assert all(vars(part)[name] is value for name, value in held.items())
    assert [float(loss) for loss in model.losses] == losses
    model.get_layer("penalty").fail = False
    assert np.isfinite(model.train_on_batch(ids, np.zeros((1, 3, 1))))


def test_stateful_model_continues(tmp_path, serving):
    rnn = layers.LSTM(2, stateful=True, dropout=0.1, name="rnn")
    model = keras.Sequential([keras.Input((3, 1), batch_size=4, name="x"), rnn])
    first = model(X[..., None])
    saved = Saved(model, tmp_path)
    np.testing.assert_array_equal(saved.layer("rnn").states[0], first)
    saved.check(serving, {"x": X[..., None]}, model(X[..., None]))
    assert saved.metadata["rnn"]["stateful"]
    assert len(read_key_table(saved.file(KEY_TABLE_FILE)).keys("state")) == 2


def test_shared_layer_is_stored_once(tmp_path):
    shared = layers.Dense(3, name="shared")
    inner = keras.Sequential([keras.Input((3,)), shared], name="inner")
    x = keras.Input((3,))
    saved = Saved(keras.Model(x, inner(shared(x))), tmp_path)
    assert getattr(saved.layer("inner"), "layer-1") is saved.layer("shared")
    assert len([key for key in sf.read_variables(saved.folder) if "VARIABLE_VALUE" in key]) == 2


def test_vocabulary_is_stored_once_byte_for_byte(tmp_path, serving):
    tokens = ["trailing  ", "naïve", "日本語", "line\nbreak"]
    x = keras.Input((), dtype="string", name="x")
    model = keras.Model(x, layers.StringLookup(vocabulary=tokens, name="lookup")(x))
    saved = Saved(model, tmp_path)
    words = np.array([word.encode() for word in [*tokens, "trailing"]], object)
    saved.check(serving, {"x": words}, [1, 2, 3, 4, 0])
    files = [path.read_bytes() for path in saved.folder.rglob("*") if path.is_file()]
    assert sum(data.count(b"trailing  ") for data in files) == 1
    assert saved.metadata["lookup"]["must_restore_from_config"]


def test_vocabulary_file_travels_with_the_model(tmp_path, serving):
    path = tmp_path / "words.txt"
    path.write_text("good\nbad\n")
    vectorizer = layers.TextVectorization(vocabulary=str(path), output_sequence_length=2)
    model = keras.Sequential([keras.Input((1,), dtype="string", name="x"), vectorizer])
    saved = Saved(model, tmp_path)
    path.write_text("bad\ngood\n")
    with pytest.raises(ConflictError, match="has changed"):
        sf.save(model, tmp_path / "changed")
    path.unlink()
    saved.check(serving, {"x": np.array([[b"Bad good"]], object)}, [[3, 2]])
    with pytest.raises(sf.SavedflowError, match=r"words\.txt"):
        sf.save(model, tmp_path / "missing")


def test_sparse_and_ragged_inputs_are_recorded_and_traced(tmp_path):
    sparse = keras.Input((3,), sparse=True, name="sparse")
    ragged = keras.Input((None,), ragged=True, dtype="int32", name="ragged")
    outputs = [layers.Dense(1, name="dense")(sparse), layers.Embedding(4, 2)(ragged)]
    model = keras.Model([sparse, ragged], outputs)
    saved = Saved(model, tmp_path)
    fields = ("dtype", "batch_input_shape", "sparse", "ragged")
    assert [saved.metadata["sparse"][f] for f in fields] == ["float32", [None, 3], True, False]
    assert [saved.metadata["ragged"][f] for f in fields] == ["int32", [None, None], False, True]
    result = saved.layer("dense").traced_call([tf.sparse.from_dense(X)], {}, [None], False)
    np.testing.assert_allclose(result["outputs"], model.get_layer("dense")(X), rtol=1e-5)


def test_unbuilt_model_says_how_to_build_it(tmp_path):
    hollow = Subclassed()
    with pytest.warns(UserWarning, match="unbuilt state"):
        hollow.build({"a": (None, 3), "b": (None, 3)})
    for model in (keras.Sequential([layers.Dense(1)]), Subclassed(), hollow):
        with pytest.raises(TracingError, match="Call the model on a batch"):
            sf.save(model, tmp_path / "model")
        assert not model.weights


def test_custom_class_with_a_builtin_name_warns(tmp_path):
    class Dense(layers.Layer):
        def call(self, x):
            return x

    with pytest.warns(UserWarning, match="name of a built-in"):
        sf.save(keras.Sequential([keras.Input((3,)), Dense()]), tmp_path / "model")


def test_users_saver_adds_to_a_layer(tmp_path):
    class Tagged(layers.Dense):
        pass

    register_saver(Tagged)(lambda layer, _: Description("tagged", 7, {"extra": tf.Variable(2.0)}))
    saved = Saved(keras.Sequential([keras.Input((3,)), Tagged(1, name="tagged")]), tmp_path)
    assert saved.metadata["tagged"]["saver_metadata"] == 7
    assert float(saved.layer("tagged").extra) == 2
    assert len(saved.layer("tagged").weights) == 2


def test_tf_keras_refuses_clearly(tmp_path):
    import tf_keras

    x = keras.Input((3,))
    saved = Saved(keras.Model(x, layers.Reshape((3, 1))(x)[:, :2]), tmp_path)
    with pytest.raises(ValueError, match="Keras 3 model, which tf-keras cannot load"):
        tf_keras.models.load_model(saved.folder)


FACTORY = """
import sys, keras, numpy as np, savedflow as sf
from keras import layers
words = layers.TextVectorization(output_sequence_length=3)
words.adapt(["a b c", "b c"])
model = keras.Sequential([
    keras.Input((1,), dtype="string"), words, layers.Embedding(5, 2, mask_zero=True),
    layers.GRU(2), layers.Dropout(0.5), layers.Dense(2, activation="swish"),
])
model.set_weights([np.full(weight.shape, 0.5) for weight in model.weights])
model.compile("adam", "mse")
sf.save(model, sys.argv[1], layout="savedmodel")
"""


def test_fresh_processes_differ_only_in_seed_state(tmp_path):
    folders = [tmp_path / "1", tmp_path / "2"]
    for folder in folders:
        environment = {**os.environ, "PYTHONHASHSEED": folder.name}
        subprocess.run([sys.executable, "-c", FACTORY, folder], check=True, env=environment)
    for name in ("saved_model.pb", METADATA_FILE, KEY_TABLE_FILE):
        assert (folders[0] / name).read_bytes() == (folders[1] / name).read_bytes(), name
    first, second = (sf.read_variables(folder) for folder in folders)
    changed = {key for key in first if not np.array_equal(first[key][...], second[key][...])}
    table = read_key_table(MemoryFile("keys", (folders[0] / KEY_TABLE_FILE).read_bytes()))
    assert changed == table.keys("seed")


class Text(keras.Model):
    def __init__(self, lookup):
        super().__init__()
        self.lookup = lookup
        self(tf.constant(["b"]))

    def call(self, words):
        return self.lookup(words)


@pytest.mark.parametrize("nested", [False, True])
def test_subclassed_text_model_is_served_strings(nested, tmp_path, serving):
    lookup = layers.StringLookup(vocabulary=["a", "b"])
    model = Text(keras.Sequential([keras.Input((), dtype="string"), lookup]) if nested else lookup)
    Saved(model, tmp_path).check(serving, {"args_0": np.array([b"b", b"z"], object)}, [2, 0])


def test_subclassed_model_that_may_take_strings_says_that_it_takes_floats(tmp_path):
    with pytest.warns(UserWarning, match="saved to take floats. If buckets should get strings"):
        sf.save(Text(layers.Hashing(4, name="buckets")), tmp_path / "model")


def test_tensorflow_objects_and_global_randomness_in_a_layer(tmp_path, serving):
    class Noisy(layers.Layer):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.module = tf.Module()
            self.module.scale = tf.Variable(2.0)
            initializer = tf.lookup.KeyValueTensorInitializer([0], [10.0])
            self.module.table = tf.lookup.StaticHashTable(initializer, 0.0)

        def call(self, x, training=False):
            x = x * self.module.scale + self.module.table.lookup(tf.cast(x, tf.int32))
            return x + keras.random.normal((3,)) if training else x

    keras.utils.clear_session()
    model = keras.Sequential([keras.Input((3,), name="x"), Noisy(name="noisy")])
    saved = Saved(model, tmp_path)
    saved.check(serving, {"x": X}, model(X))
    assert saved.metadata["noisy"]["traced_training"] == [False, True]
    assert len(read_key_table(saved.file(KEY_TABLE_FILE)).keys("seed")) == 1


def test_lookup_without_a_vocabulary_warns(tmp_path):
    model = keras.Sequential([keras.Input((1,), dtype="string"), layers.StringLookup()])
    with pytest.warns(UserWarning, match="has no vocabulary"):
        sf.save(model, tmp_path / "model")
