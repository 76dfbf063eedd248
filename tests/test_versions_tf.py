"""What must work beside every supported TensorFlow. CI runs this on the oldest and the newest."""

import runpy

import keras
import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import savedflow as sf
from savedflow import flows
from savedflow.deployments import UploadCheckpoint
from savedflow.frameworks import keras_internals
from savedflow.frameworks.private_names import FrameworkVersionError
from savedflow.serializer.dtypes import DType
from savedflow.serializer.errors import UnsupportedError
from support.command import savedflow

RANDOM = np.random.default_rng(0)
BATCH = {
    "image": RANDOM.random((8, 4, 4, 1), "float32"),
    "word": np.array([[b"good"], [b"bad"], [b"new"], [b"good"]] * 2, object),
}
FACTORY = """
import keras
from keras import layers

def build():
    image = keras.Input((4, 4, 1), name="image")
    word = keras.Input((1,), dtype="string", name="word")
    seen = layers.Conv2D(2, 3, activation="relu")(layers.RandomFlip()(image))
    read = layers.Embedding(3, 5)(layers.StringLookup(vocabulary=["good", "bad"])(word))
    both = layers.Concatenate()([layers.Flatten()(seen), layers.Flatten()(read)])
    hidden = layers.Dropout(0.5)(layers.Dense(3)(layers.BatchNormalization()(both)))
    return keras.Model([image, word], {"score": layers.Dense(1, name="score")(hidden)})
"""


def tensors():
    return {name: tf.constant(value) for name, value in BATCH.items()}


def scores(model):
    return model(list(tensors().values()), training=False)["score"].numpy()


def assert_serves(place, expected):
    for runtime, inputs in (("numpy", BATCH), ("tensorflow", tensors())):
        loaded = sf.load(place, runtime=runtime)
        got = loaded.signatures["serving_default"](**inputs)["score"]
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6)


@pytest.fixture
def factory(tmp_path):
    keras.utils.set_random_seed(0)
    (tmp_path / "model.py").write_text(FACTORY)
    return tmp_path / "model.py"


@pytest.fixture
def model(factory):
    return runpy.run_path(str(factory))["build"]()


def test_a_trained_checkpoint_is_published_with_the_trainers_answers(
    factory, model, tmp_path, prefect_server
):
    template, base, runs = tmp_path / "template", tmp_path / "base", tmp_path / "runs"
    savedflow("export", f"{factory}:build", template)

    untrained = scores(model)
    model.compile("adam", {"score": "mse"}, jit_compile=False)
    data = tf.data.Dataset.from_tensors((tuple(BATCH.values()), {"score": np.ones((8, 1), "f4")}))
    model.fit(data, epochs=2, callbacks=[UploadCheckpoint(runs, examples=BATCH)], verbose=0)
    assert not np.allclose(scores(model), untrained)

    options = {"template": str(template), "gates": sf.Gates(answers="required")}
    last = runs / "epoch-2.weights.h5"
    flows.publish_model(str(last), str(base), **options)
    assert_serves(base, scores(model))

    sf.record_answers(last, tensors(), {"score": untrained})
    with pytest.raises(sf.RefusedError, match="answers"):
        sf.publish(last, tmp_path / "other", **options)
    sf.record_answers(last, tensors(), {"score": scores(model)})
    sf.publish(last, tmp_path / "other", **options)
    assert_serves(tmp_path / "other", scores(model))


@pytest.mark.parametrize("layout", ["zarr", "savedmodel"])
def test_a_keras_model_is_saved_in_inference_mode(model, layout, tmp_path):
    sf.save(model, tmp_path / "saved", layout=layout)
    assert_serves(tmp_path / "saved", scores(model))


def test_keras_exports_the_model_if_a_private_name_is_missing(model, tmp_path, monkeypatch):
    monkeypatch.delattr("keras.src.saving.saving_lib._save_state")
    before = dict(vars(model))
    with pytest.warns(match="Keras' own export"):
        sf.save(model, tmp_path / "saved")
    assert vars(model).keys() == before.keys()
    assert_serves(tmp_path / "saved", scores(model))
    with pytest.raises(UnsupportedError, match=r"3\.\d+.* Or leave out `signatures`"):
        sf.save(model, tmp_path / "other", options=tf.saved_model.SaveOptions())


def test_a_private_function_with_other_parameters_counts_as_missing(monkeypatch):
    monkeypatch.setattr("keras.src.saving.saving_lib._save_state", lambda model: None)
    with pytest.raises(FrameworkVersionError, match="_save_state that takes 5 arguments"):
        keras_internals.weights_file_groups(keras.layers.Dense(1))
    monkeypatch.setattr("keras.src.utils.naming.to_snake_case", lambda name: name + 1)
    with pytest.raises(TypeError, match="concatenate"):
        keras_internals.snake_case("Dense")


class Difference(keras.Model):
    def __init__(self):
        super().__init__()
        self.left, self.right = keras.layers.Dense(1), keras.layers.Dense(1)

    def call(self, inputs):
        return self.left(inputs["left"]) - self.right(inputs["right"])


PAIR = {"left": RANDOM.random((2, 3), "float32"), "right": RANDOM.random((2, 3), "float32")}


def test_a_subclass_that_takes_a_dict_is_saved_or_names_the_keras_it_needs(tmp_path, monkeypatch):
    model = Difference()
    expected = model(PAIR)
    sf.save(model, tmp_path / "saved")
    serve = sf.load(tmp_path / "saved").signatures["serving_default"]
    got = serve(args_0=PAIR["left"], args_0_1=PAIR["right"])["output_0"]
    np.testing.assert_allclose(got, expected, atol=1e-6)

    monkeypatch.setattr(keras, "__version__", "3.2.1")
    monkeypatch.setattr(Difference, "export", lambda *_: {}[:1])  # as that release fails
    with pytest.raises(UnsupportedError, match=r"Keras 3\.3 or newer.* cannot save this Diff"):
        sf.save(model, tmp_path / "other")
    assert not (tmp_path / "other").exists()


def test_the_callback_records_answers_on_a_keras_too_old_to_trace(tmp_path, monkeypatch):
    monkeypatch.setattr(keras, "__version__", "3.0.5")
    monkeypatch.delattr(keras, "tree")
    monkeypatch.setattr(f"{UploadCheckpoint.__module__}.checkpoint_written", lambda *_, **__: None)
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    callback = UploadCheckpoint(tmp_path, examples=PAIR["left"])
    callback.set_model(model)
    callback.on_train_begin()
    callback.on_epoch_end(0)
    with np.load(tmp_path / "epoch-1.weights.h5.answers") as answers:
        outputs = [answers[key] for key in answers if key.startswith("outputs/")]
    np.testing.assert_allclose(outputs[0], model(PAIR["left"]), atol=1e-6)


def test_a_tf_keras_model_is_saved(tmp_path):
    image = tf_keras.Input((4, 4, 1), name="image")
    word = tf_keras.Input((1,), dtype="string", name="word")
    known = tf_keras.layers.StringLookup(vocabulary=["good"], output_mode="multi_hot")(word)
    both = tf_keras.layers.Concatenate()([tf_keras.layers.Flatten()(image), known])
    model = tf_keras.Model([image, word], {"score": tf_keras.layers.Dense(1, name="score")(both)})
    sf.save(model, tmp_path / "saved")
    assert_serves(tmp_path / "saved", scores(model))


def test_results_that_numpy_1_would_widen_are_tensorflows(tmp_path):
    def compute(x, levels):
        ends = tf.constant([[0.1, 0.2, 1.0, 1.0]])
        image = tf.reshape(levels[:49], [1, 7, 7, 1])
        return {
            "scalar": tf.nn.relu6(tf.math.rsqrt(x)),
            "mean": tf.reduce_mean(levels),
            "shift": tf.bitwise.left_shift(tf.cast(x, tf.uint64), 61),
            "sign": tf.sign(tf.complex(x, -x)),
            "fourier": tf.signal.fft(tf.complex(levels[:4], levels[4:8])),
            "levels": tf.quantization.fake_quant_with_min_max_vars(levels, -x / 30, x / 7),
            "crop": tf.image.crop_and_resize(image, ends, [0], [12, 14], extrapolation_value=9),
            "resized": tf.image.resize(image, [3, 9]),
            "words": tf.strings.split(tf.strings.as_string(levels[:3]), ".").row_splits,
        }

    inputs = {"x": np.array(3, "f4"), "levels": np.linspace(-0.2, 0.5, 500, dtype="f4")}
    module = tf.Module()
    specs = [tf.TensorSpec(value.shape, name=name) for name, value in inputs.items()]
    module.compute = tf.function(compute, input_signature=specs, autograph=False)
    sf.save(module, tmp_path / "saved", signatures=module.compute)
    ours = sf.load(tmp_path / "saved").signatures["serving_default"](**inputs)
    for name, theirs in module.compute(**inputs).items():
        assert ours[name].dtype == theirs.numpy().dtype, name
        np.testing.assert_allclose(ours[name], theirs, rtol=1e-5, atol=1e-6, err_msg=name)


def test_a_loaded_variable_acts_as_an_array(tmp_path):
    module = tf.Module()
    module.w = tf.Variable([[1.5, 2.5]])
    sf.save(module, tmp_path / "saved")
    variable = sf.load(tmp_path / "saved").w
    assert np.asarray(variable).tolist() == [[1.5, 2.5]]
    assert (variable.mT.tolist(), variable.astype("int8").tolist()) == ([[1.5], [2.5]], [[1, 2]])


def test_tracing_numpy_code_asks_for_numpy_2(tmp_path, monkeypatch):
    class Doubler(sf.Module):
        @sf.function(input_signature=[sf.TensorSpec([2], "float32")])
        def __call__(self, x):
            return x * 2

    monkeypatch.setattr(np, "__version__", "1.26.4")
    with pytest.raises(UnsupportedError, match=r"needs NumPy 2\.1 or newer, and this is 1\.26\.4"):
        sf.save(Doubler(), tmp_path / "saved")
    assert not (tmp_path / "saved").exists()


def test_a_type_that_ml_dtypes_lacks_is_refused_by_name(monkeypatch):
    monkeypatch.delattr(ml_dtypes, "float4_e2m1fn", raising=False)
    monkeypatch.delitem(np.sctypeDict, "float4_e2m1fn", raising=False)
    monkeypatch.delitem(vars(DType.float4_e2m1fn), "numpy", raising=False)
    with pytest.raises(UnsupportedError, match="float4_e2m1fn is not in ml-dtypes"):
        sf.TensorSpec([1], "float4_e2m1fn").dtype  # noqa: B018
