import json

import h5py
import numpy as np
import pytest

import savedflow as sf
from support import models
from support.pages import ROOT


def test_inspection_agrees_with_tensorflow_on_the_corpus(corpus):
    for file in sorted(corpus.glob("*/expected.json")):
        expected, model = json.loads(file.read_text()), file.parent / "model"
        found = sf.inspect(model)
        assert [graph.tags for graph in found.graphs] == expected["tag_sets"]
        assert {v.key: (v.dtype, v.shape) for v in found.variables} == {
            key: (tensor["dtype"], tensor["shape"]) for key, tensor in expected["tensors"].items()
        }
        assert found.kind.startswith("TF1 Saved") == (expected["kind"] == "savedmodel-v1")
        assert bool(found.layers) >= expected["has_keras_metadata"]
        for call in expected["calls"]:
            for graph in found.graphs:
                if graph.tags == call["tags"] and "fetch" not in call:
                    (signature,) = [s for s in graph.signatures if s.name == call["signature"]]
                    assert (signature.runs_here, set(signature.outputs)) == (
                        True,
                        {*call["outputs"]},
                    )
        assert sf.verify(model).tensors == len(expected["tensors"])


def test_inspection_names_missing_ops_layers_and_roles(corpus):
    (forest,) = sf.inspect(corpus / "tfdf-adult-forest/model").graphs[0].signatures
    assert not forest.runs_here
    assert "SimpleMLInferenceOpWithHandle" in forest.missing_ops
    old = sf.inspect(corpus / "tfx-trainer-keras/model")  # its metadata is in the object graph
    assert old.kind == "Keras 2 SavedModel"
    assert [layer.class_name for layer in old.layers].count("Dense") == 3
    assert (old.bytes["weights"], old.bytes["optimizer"]) == (139 * 4, 2 * 139 * 4 + 24)


@pytest.mark.parametrize("name", ["w.keras", "w.h5", "w.npz", "W.NPZ"])
def test_verify_goes_by_what_a_weight_file_holds_and_not_by_its_name(tmp_path, name):
    path, is_zip = tmp_path / name, name.lower().endswith(".npz")
    if is_zip:
        with path.open("wb") as file:
            np.savez(file, w=np.ones(2))
    else:
        with h5py.File(path, "w") as file:
            file["w"] = np.ones(2)
    assert sf.verify(path).unchecked == ([] if is_zip else [str(path)])


def test_verify_says_what_it_could_not_check(tmp_path):
    foreign = models.foreign_model(tmp_path / "foreign")
    assert sf.verify(foreign).unchecked == [
        f"{foreign}/saved_model.pb",
        f"{foreign}/assets/vocab.txt",
    ]
    sf.convert(foreign, tmp_path / "ours", layout="savedmodel")
    assert sf.verify(tmp_path / "ours").unchecked == []
    (tmp_path / "ours/assets.extra/added").write_text("later")
    assert sf.verify(tmp_path / "ours").unchecked == [f"{tmp_path}/ours/assets.extra/added"]
    models.flip(foreign / "variables/variables.data-00000-of-00001")
    with pytest.raises(sf.SavedflowError, match="data-00000-of-00001 is damaged"):
        sf.verify(foreign)


def test_verify_notices_another_models_variables(tmp_path):
    model = models.foreign_model(tmp_path / "m")
    (model / "saved_model.pb").write_bytes(
        (ROOT / "examples/sentiment/saved_model.pb").read_bytes()
    )
    (model / "assets/words.txt").touch()
    with pytest.raises(sf.SavedflowError, match=r"variables\.index lacks 2 tensors"):
        sf.verify(model)


@pytest.mark.parametrize(
    ("before", "after", "detail", "largest"),
    [
        (np.float32([1, 2, 3]), np.float32([1, 2.5, 1]), "2 of 3 values", 2.0),
        (np.int8([-128]), np.int8([127]), "1 of 1 values", 255.0),
        (np.int64([2**62]), np.int64([2**62 + 1]), "1 of 1 values", 1.0),
        (np.array([3j, 1]), np.array([4, 1 + 0j]), "1 of 2 values", 5.0),
        (np.array(True), np.array(False), "1 of 1 values", 1.0),
        (np.array([0.0, np.nan]), np.array([-0.0, np.nan]), "1 of 2 values", 0.0),
        (
            np.array([1.0]),
            np.array([np.nan]),
            "1 of 1 values, some to or from NaN or infinity",
            None,
        ),
        (np.array([b"a", b"b"], object), np.array([b"a", b"c"], object), "1 of 2 values", None),
        (np.zeros(2), np.zeros((2, 1), "float32"), "float64 [2] -> float32 [2, 1]", None),
    ],
)
def test_diff_gives_each_tensors_largest_change(tmp_path, before, after, detail, largest):
    models.store_model(tmp_path / "a", {"w": before, "same": before, "empty": np.zeros((0, 2))})
    values = {"w": after, "same": before, "empty": np.zeros((0, 2))}
    models.store_model(tmp_path / "b", values, layout="savedmodel")
    found = sf.diff(tmp_path / "a", tmp_path / "b")
    assert [(c.name, c.detail, c.largest) for c in found.tensors] == [("w", detail, largest)]
    assert (found.same, found.equal_tensors) == (False, 2)


def test_diff_compares_signatures_graphs_and_assets(tmp_path):
    def save(name, size, function, words):
        (tmp_path / "words.txt").write_text(words)
        model = sf.Module()
        model.words = sf.Asset(tmp_path / "words.txt")
        serve = sf.function(lambda x: {"y": function(x)}, input_signature=[sf.TensorSpec([size])])
        return sf.save(model, tmp_path / name, signatures=serve).destination

    found = sf.diff(save("a", 2, np.exp, "ab"), save("b", 3, np.tanh, "ba"))
    assert [(c.name, c.detail) for c in found.signatures] == [
        (f"serving_default: {side}", "float32 [2] -> float32 [3]")
        for side in ("input x", "output y")
    ]
    assert [(c.name, c.change) for c in found.graph] == [
        ("Exp nodes", "removed"),
        ("Tanh nodes", "added"),
    ]
    assert [c.name for c in found.files] == ["assets/words.txt"]
