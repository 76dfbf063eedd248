import runpy
import sys

import pytest

import savedflow as sf
from support.numpy_models import EXAMPLES, MODELS, saved
from support.tracing import assert_agree


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_answers_as_the_live_one(name, tmp_path):
    build, batches = MODELS[name]
    model, folder = saved(build, tmp_path)
    loaded = sf.load(folder)
    for batch in batches:
        got = loaded(**batch)
        for key, want in model(**batch).items():
            assert_agree(got[key], want, key)


@pytest.mark.parametrize("name", MODELS)
def test_saving_twice_gives_the_same_graph(name, tmp_path):
    model = MODELS[name][0](tmp_path / "sources")
    for copy in "ab":
        sf.save(model, tmp_path / copy, layout="savedmodel")
    first, second = ((tmp_path / copy / "saved_model.pb").read_bytes() for copy in "ab")
    assert first == second


@pytest.mark.parametrize(
    ("name", "printed"),
    [("sentence_classifier", "[b'positive', b'negative']"), ("recurrent", "[[")],
)
def test_the_examples_run_as_scripts(name, printed, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, str(tmp_path / "model")])
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert printed in capsys.readouterr().out
