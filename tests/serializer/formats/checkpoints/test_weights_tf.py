"""Weight files as Keras 3, tf-keras and safetensors write them."""

import json

import keras
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import tf_keras

from support.sources import assert_holds, open_weights

WORDS = ["größe", "模型", "plain"]


def dense_stack(library, dtype="float32"):
    layers = [library.layers.Dense(8, name=name, dtype=dtype) for name in ("first", "second")]
    model = library.Sequential([library.Input((8,)), *layers])
    model.set_weights([np.random.default_rng(0).normal(size=w.shape) for w in model.weights])
    return model


def assert_stack(tensors, model):
    keys = [f"layers/{layer}/vars/{n}" for layer in ("dense", "dense_1") for n in (0, 1)]
    assert sorted(tensors) == keys
    for key, weight in zip(keys, model.get_weights(), strict=True):
        assert_holds(tensors[key], weight)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_keras_3_archives_and_weights(tmp_path, dtype):
    model = dense_stack(keras, dtype)
    model.save(tmp_path / "m.keras")
    model.save_weights(tmp_path / "m.weights.h5")
    archive, alone = open_weights(tmp_path / "m.keras"), open_weights(tmp_path / "m.weights.h5")
    for file in (archive, alone):
        assert_stack(file.tensors, model)
        assert file.attributes["layers/dense_1/vars"] == {"name": "second"}
    assert (archive.config["class_name"], alone.config) == ("Sequential", None)
    assert archive.metadata["keras_version"] == keras.__version__


@pytest.mark.parametrize("shard_bytes", [260, 290])
def test_keras_3_shards(tmp_path, shard_bytes):
    model = dense_stack(keras)
    model.save_weights(tmp_path / "m.weights.json", max_shard_size=shard_bytes / 2**30)
    assert len(list(tmp_path.glob("*.h5"))) > 1
    assert_stack(open_weights(tmp_path / "m.weights.json").tensors, model)


def test_a_keras_3_vocabulary_is_an_asset(tmp_path):
    lookup = keras.layers.StringLookup()
    lookup.adapt(WORDS)
    keras.Sequential([keras.Input((1,), dtype="string"), lookup]).save(tmp_path / "m.keras")
    ((path, file),) = open_weights(tmp_path / "m.keras").assets.items()
    assert path == "layers/string_lookup/vocabulary.txt"
    assert file.read().decode().splitlines() == lookup.get_vocabulary()


def test_tf_keras_archives(tmp_path):
    model = dense_stack(tf_keras)
    model.save(tmp_path / "m.keras")
    assert_stack(open_weights(tmp_path / "m.keras").tensors, model)


@pytest.mark.parametrize("library", [keras, tf_keras])
def test_legacy_models(tmp_path, library):
    model = dense_stack(library)
    model.save(tmp_path / "m.h5")
    file = open_weights(tmp_path / "m.h5")
    layers = [f"model_weights/{name}" for name in file.attributes["model_weights"]["layer_names"]]
    keys = [f"{at}/{name}" for at in layers for name in file.attributes[at]["weight_names"]]
    for key, weight in zip(keys, model.get_weights(), strict=True):
        assert_holds(file.tensors[key], weight)
    assert file.config["class_name"] == "Sequential"


def test_safetensors_whole_and_sharded(tmp_path):
    dtypes = [*"?bBhHiIlLefdF", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
    first = {np.dtype(t).name: np.arange(6).reshape(3, 2).astype(t) for t in dtypes}
    shards = {"a.safetensors": first, "b.safetensors": {"空": np.ones((0, 2)), "s": np.array(7)}}
    for name, arrays in shards.items():
        safetensors.numpy.save_file(arrays, tmp_path / name, {"format": "np"})
    weight_map = {key: name for name, arrays in shards.items() for key in arrays}
    (tmp_path / "m.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    assert open_weights(tmp_path / "a.safetensors").tensors.keys() == first.keys()
    tensors = open_weights(tmp_path / "m.safetensors.index.json").tensors
    assert tensors.keys() == weight_map.keys()
    for key, name in weight_map.items():
        assert_holds(tensors[key], shards[name][key])
