"""Real models give TensorFlow's recorded answers after being saved again, without TensorFlow."""

import copy
import json
import pickle
import runpy

import numpy as np
import pytest

import savedflow as sf
from savedflow.serializer.errors import ExecutionError, TracingError, UnsupportedError

TF1 = ["half-plus-two-main-op", "half-plus-two-pbtxt", "bqml-dnn-classifier", "sts-estimator"]
TF2 = [
    "bqml-transform",
    "cartpole-policy",
    "detext-bert",
    "keras-loss-scale-tf22",
    "mly-string-lookups",
    "mly-text-vectorization",
    "tfnet-lstm",
    "tfx-trainer-keras",
]


@pytest.fixture(scope="module")
def check(shared):
    same_outputs = runpy.run_path(str(shared / "tools/check_corpus.py"))["same_outputs"]

    def check(path, name):
        case = shared / "corpus" / name
        same_outputs(path, case, json.loads((case / "expected.json").read_text()), "numpy")

    return check


@pytest.mark.parametrize("name", TF1 + TF2)
def test_saved_again(corpus, check, saved, name):
    path = saved(sf.load(corpus / name / "model"))
    check(path, name)
    assert set(sf.read_variables(path)) == set(sf.read_variables(corpus / name / "model"))


@pytest.mark.parametrize("name", TF2)
def test_saved_inside_a_new_module(corpus, check, saved, name):
    outer = sf.Module()
    outer.inner = sf.load(corpus / name / "model")
    check(saved(outer, signatures=outer.inner.signatures), name)


def test_a_mutable_table_that_was_not_restored_is_not_taken_for_empty(corpus):
    loaded = sf.load(corpus / "mly-string-lookups/model", restore_variables=False)
    for variable in loaded.variables:
        variable.assign(np.zeros(variable.shape, variable.dtype))
    signature = loaded.signatures["serving_default"]
    with pytest.raises(ExecutionError, match="A mutable table has no entries"):
        signature(**{k: [["a" if v.dtype == object else 1]] for k, v in signature.inputs.items()})


def test_a_tf1_model_cannot_be_part_of_another(corpus, saved):
    outer = sf.Module()
    outer.inner = sf.load(corpus / TF1[0] / "model")
    with pytest.raises(TracingError, match=r"root\.inner is from a TF1 model"):
        saved(outer)


def test_a_model_with_custom_ops_loads_and_saves_but_does_not_run(corpus, saved):
    loaded = sf.load(corpus / "tfdf-adult-forest/model")
    loaded.extra = sf.Variable(1)
    for model in (loaded, sf.load(saved(loaded))):
        signature = model.signatures["serving_default"]
        inputs = {k: ["a" if v.dtype == object else 1] for k, v in signature.inputs.items()}
        with pytest.raises(UnsupportedError, match='runtime="tensorflow"') as caught:
            signature(**inputs)
        assert "SimpleMLInferenceOpWithHandle" in str(caught.value)
        assert "SimpleMLCreateModelResource" in str(caught.value)


def test_a_pruned_function_says_that_its_model_must_be_loaded_again(corpus):
    pruned = sf.load(corpus / TF1[0] / "model").prune([], [])
    with pytest.raises(UnsupportedError, match=r"call savedflow\.load again"):
        pickle.dumps(pruned)
    assert copy.deepcopy(pruned)() == []


def test_a_type_spec_that_is_unknown_fails_only_its_call(corpus):
    policy = sf.load(corpus / "cartpole-policy/model")
    assert policy.get_initial_state(1) == ()
    with pytest.raises(UnsupportedError, match="cannot be passed or returned"):
        policy.distribution.traces[0]([])


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.deepcopy])
def test_a_tf1_model_says_that_it_must_be_loaded_again(corpus, duplicate):
    model = sf.load(corpus / TF1[0] / "model")
    for part in [model, *model.signatures.values()]:
        with pytest.raises(UnsupportedError, match=r"call savedflow\.load again"):
            duplicate(part)
