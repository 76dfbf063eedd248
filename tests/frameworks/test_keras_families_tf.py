"""Every family of built-in layers, in both Keras versions, gives the same outputs everywhere."""

import pickle
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import savedflow as sf
from savedflow.serializer.errors import UnsupportedError
from support.corpus import check_corpus
from support.keras_families import FAMILIES, build

CASES = {f"{k.__name__}-{f.__name__}": (k, f) for k in (keras, tf_keras) for f in FAMILIES}

REVIVE = """
import pathlib, pickle, sys, warnings
import savedflow as sf, tensorflow as tf

folder, answers = pathlib.Path(sys.argv[1]), {}
for name, inputs in pickle.loads((folder / "inputs").read_bytes()).items():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", module="savedflow")  # no layer may need its trace
        try:
            model = sf.load(folder / name, runtime="keras")
        except Exception as error:
            answers[name] = repr(error)
            continue
    outputs = model(tf.nest.map_structure(tf.constant, inputs), training=False)
    answers[name] = {key: value.numpy() for key, value in outputs.items()}
(folder / "answers").write_bytes(pickle.dumps(answers))
"""


def predict(model, inputs):
    outputs = model(tf.nest.map_structure(tf.constant, inputs), training=False)
    return {key: value.numpy() for key, value in outputs.items()}


def assert_same(got, want):
    assert not isinstance(got, str), got
    assert got.keys() == want.keys()
    for key, value in want.items():
        assert (got[key].dtype, got[key].shape) == (value.dtype, value.shape), key
        if value.dtype.kind == "f":
            np.testing.assert_allclose(got[key], value, rtol=1e-4, atol=1e-5, err_msg=key)
        else:
            np.testing.assert_array_equal(got[key], value, err_msg=key)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("families")


@pytest.fixture(scope="module")
def models(folder):
    built = {name: build(*case) for name, case in CASES.items()}
    for name, model in built.items():
        sf.save(model, folder / name, layout="savedmodel")
    return built


@pytest.fixture(scope="module")
def inputs():
    return {name: FAMILIES[family] for name, (_, family) in CASES.items()}


@pytest.fixture(scope="module")
def expected(models, inputs):
    return {name: predict(model, inputs[name]) for name, model in models.items()}


@pytest.fixture(scope="module")
def revived(folder, models, inputs):
    (folder / "inputs").write_bytes(pickle.dumps(inputs))
    subprocess.run([sys.executable, "-c", REVIVE, folder], check=True)
    return pickle.loads((folder / "answers").read_bytes())


@pytest.mark.parametrize("name", CASES)
def test_revived_from_configs_in_a_fresh_process(name, revived, expected):
    assert_same(revived[name], expected[name])


@pytest.mark.parametrize("name", CASES)
def test_our_runtime_and_the_cpp_loader_agree(name, folder, models, inputs, expected, serving):
    want = expected[name]
    if name.startswith("tf_keras"):  # its signatures name outputs after their layers
        want = dict(zip(models[name].output_names, tf.nest.flatten(want), strict=True))
    assert_same(sf.load(folder / name).signatures["serving_default"](**inputs[name]), want)
    assert_same(serving.run(folder / name, "serving_default", inputs[name]), want)


@pytest.mark.parametrize("family", ["activations", "categories", "operations", "recurrent"])
def test_stock_keras_loads_a_converted_keras2_model(family, folder, inputs, expected, tmp_path):
    name = f"tf_keras-{family}"
    sf.convert(folder / name, tmp_path / "new.keras")
    assert_same(
        predict(keras.saving.load_model(tmp_path / "new.keras"), inputs[name]), expected[name]
    )


def test_attention_that_keras3_would_change_is_named(folder, models, tmp_path):
    with pytest.raises(UnsupportedError, match=r"multi_head_attention.*treats masks differently"):
        sf.convert(folder / "tf_keras-attention", tmp_path / "new.keras")
    assert not (tmp_path / "new.keras").exists()


@pytest.mark.parametrize(
    "file",
    [
        *(f"{family}.h5" for family in ["activations", "attention", "nesting", "operations"]),
        *(f"{family}.keras" for family in ["attention", "categories", "recurrent"]),
        *("normalization.h5", "normalization.keras", "images.h5", "recurrent.h5"),
    ],
)
def test_keras2_files_keep_their_meaning(file, models, inputs, expected, tmp_path):
    name = f"tf_keras-{file.partition('.')[0]}"
    models[name].save(tmp_path / file)
    model = sf.load(tmp_path / file, runtime="keras")
    assert_same(predict(model, inputs[name]), expected[name])


def test_the_corpus(shared):
    result = check_corpus(shared, "keras", tensorflow=True)
    assert result.returncode == 0, result.stdout
