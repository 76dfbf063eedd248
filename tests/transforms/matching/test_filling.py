"""Arrays and models into the template of a NumPy model, on the base install."""

import json
import pickle

import numpy as np
import pytest
from safetensors.numpy import save_file

import savedflow as sf
from savedflow.serializer.errors import InvalidArgumentError, MismatchError, NotAModelError
from savedflow.serializer.sources import open_source
from savedflow.steps.converting import match_checkpoint, open_snapshot
from savedflow.transforms.matching.filling import Match
from savedflow.transforms.matching.sides import Side, open_template

X = np.array([[1, 2], [3, -1]], "float32")


class Layer(sf.Module):
    def __init__(self, rng):
        self.w = sf.Variable(rng.standard_normal((2, 2), "float32"))


class Net(sf.Module):
    def __init__(self, seed, shift=0.5, rows=1):
        rng = np.random.default_rng(seed)
        self.layers = [Layer(rng), Layer(rng)]
        self.tied = self.layers[0].w
        self.spare = sf.Variable(rng.standard_normal(3, "float32"))
        self.shift = np.full((rows, 2), shift, "float32")

    @sf.function(input_signature=[sf.TensorSpec([None, 2], "float32")])
    def __call__(self, x):
        x = x - np.max(x[:1] * 0 + self.shift, axis=0)
        return {"y": np.tanh(x @ self.layers[0].w) @ self.layers[1].w}


NEW = Net(1)
FIRST, SECOND = (layer.w.numpy() for layer in NEW.layers)
GOOD = {"layers/0/w": FIRST, "layers/1/w": SECOND}


@pytest.fixture
def template(tmp_path):
    sf.save(Net(0), tmp_path / "the template é", durable=False)
    return tmp_path / "the template é"


@pytest.fixture
def fill(tmp_path, template):
    def convert(source, **choices):
        if isinstance(source, dict):
            np.savez(tmp_path / "c.npz", **source)
            source = tmp_path / "c.npz"
        options = {"template": template, "matching": sf.Matching(**choices), "overwrite": True}
        report = sf.convert(source, tmp_path / "out", layout="savedmodel", **options)
        return sf.load(tmp_path / "out")(X)["y"], report.match

    return convert


@pytest.mark.parametrize(
    ("arrays", "choices"),
    [
        (GOOD, {}),
        ({"layers.0.w": FIRST, "layers.1.w": SECOND}, {}),
        ({"tied": FIRST, "layers/1/w": SECOND}, {}),
        ({**GOOD, "tied": FIRST}, {}),
        ({"ema/" + k: v for k, v in GOOD.items()} | dict.fromkeys(GOOD, X), {"root": "ema"}),
        ({"a": FIRST, "b": SECOND}, {"mapping": {"tied": "a", "layers/1/w": "b"}}),
        ({**GOOD, "notes/x": X}, {"ignore": ["notes/*"]}),
        (
            {k + "/ExponentialMovingAverage": v for k, v in GOOD.items()} | dict.fromkeys(GOOD, X),
            {"moving_averages": True},
        ),
    ],
)
def test_arrays_by_variable_path(fill, arrays, choices):
    np.testing.assert_allclose(fill(arrays, **choices)[0], NEW(X)["y"], rtol=1e-6)


def test_safetensors_and_models_are_sources(fill, tmp_path):
    save_file(GOOD, tmp_path / "c.safetensors")
    sf.save(NEW, tmp_path / "archive")
    sf.save(NEW, tmp_path / "model", layout="savedmodel")
    for name in ("c.safetensors", "archive", "model"):
        np.testing.assert_allclose(fill(tmp_path / name)[0], NEW(X)["y"], rtol=1e-6)


@pytest.mark.parametrize("rows", [1, 5000])
def test_a_model_with_other_constants_is_refused(fill, tmp_path, template, rows):
    sf.save(Net(0, rows=rows), template, overwrite=True)
    np.testing.assert_allclose(fill(GOOD)[0], NEW(X)["y"], rtol=1e-6)
    sf.save(Net(1, shift=0.75, rows=rows), tmp_path / "other")
    with pytest.raises(MismatchError, match=r"stale: graph\.constants"):
        fill(tmp_path / "other")


def test_a_model_with_another_vocabulary_is_refused(tmp_path):
    class Words(sf.Module):
        def __init__(self, words):
            self.table = sf.LookupTable({word: n for n, word in enumerate(words)}, 0)
            self.scores = sf.Variable(np.random.default_rng().random(2))

        @sf.function(input_signature=[sf.TensorSpec([None], "string")])
        def __call__(self, x):
            return {"y": self.scores[self.table.lookup(x)]}

    for name, words in {"t": ["a", "b"], "same": ["a", "b"], "other": ["b", "a"]}.items():
        sf.save(Words(words), tmp_path / name)
    assert not match_checkpoint(tmp_path / "same", tmp_path / "t").problems
    [problem] = match_checkpoint(tmp_path / "other", tmp_path / "t").problems
    assert problem.startswith("stale: graph.vocabularies")


@pytest.mark.parametrize(
    ("arrays", "choices", "reason"),
    [
        ({"layers/0/w": FIRST}, {}, "missing: layers/1/w"),
        ({"a": FIRST, "b": SECOND}, {}, r"(?s)missing: .*unused: a float32\[2, 2\], b"),
        ({**GOOD, "layers/2/w": X}, {}, "unused: layers/2/w"),
        ({**GOOD, "temperature": np.float32(2)}, {}, "unused: temperature"),
        ({**GOOD, "layers/1/w": X[:1]}, {}, r"float32\[2, 2\], but .* float32\[1, 2\]"),
        ({**GOOD, "layers/1/w": X.astype(float)}, {}, "float64"),
        ({**GOOD, "tied": X}, {}, "both name it, and differ"),
        (GOOD, {"mapping": {"tied": "layers/1/w"}}, "missing: layers/1/w"),
        (GOOD, {"moving_averages": True}, "no moving averages"),
        (GOOD, {"keep": ["*"]}, "None of its values"),
        (
            {**GOOD, "layers/0/w/ExponentialMovingAverage": X},
            {"moving_averages": True},
            "layers/1/w: the checkpoint has no moving average",
        ),
    ],
)
def test_refusals_say_why_and_write_nothing(fill, tmp_path, arrays, choices, reason):
    with pytest.raises(MismatchError, match=reason):
        fill(arrays, **choices)
    assert not (tmp_path / "out").exists()


def test_a_kept_variable_has_the_templates_value(fill):
    expected = Net(1)
    expected.layers[1].w.assign(Net(0).layers[1].w.numpy())
    for arrays in (GOOD, {"layers/0/w": FIRST}):
        answer, match = fill(arrays, keep=["layers/1/*", "typo"])
        np.testing.assert_allclose(answer, expected(X)["y"], rtol=1e-6)
        assert "'typo'" in match.warnings[0]


def test_the_report_sets_leftovers_apart(fill, template):
    extra = {"step": np.int64(40), "seed": np.int64(1), "optimizer/m/layers/0/w": X}
    match = fill(GOOD | extra)[1]
    assert {item.name: item.purpose for item in match.leftovers} == {
        "step": "counter",
        "seed": "seed",
        "optimizer/m/layers/0/w": "optimizer",
    }
    assert (match.step, match.template, match.unused) == (40, str(template), ())
    assert {row.variable: row.status for row in match.variables}["spare"] == "kept"
    assert json.loads(match.to_json())["variables"][0]["spec"].startswith("float32[")


def test_the_snapshot_is_lazy_and_depends_on_both_sides(tmp_path, template):
    np.savez(tmp_path / "c.npz", **GOOD)
    held = open_source(sf.Location(tmp_path / "c.npz"))
    (tmp_path / "c.npz").rename(tmp_path / "moved")
    snapshot = open_snapshot(held, template=template)
    assert (snapshot.digest, snapshot.manifest) == (None, None)
    assert {"c.npz", "graph.pb"} <= {file.location.name for file in snapshot.sources}
    assert FIRST.tobytes() not in pickle.dumps(snapshot.tensors)


def test_a_filled_template_loses_the_digest_that_its_report_names(tmp_path, template):
    np.savez(tmp_path / "c.npz", **GOOD)
    sides = Side(open_source(sf.Location(tmp_path / "c.npz"))), open_template(sf.Location(template))
    filled = Match(*sides, sf.Matching()).snapshot()
    assert (filled.digest, filled.manifest, filled.place) == (None, None, None)
    assert filled.match.template_digest == sf.inspect(template).digest is not None


def test_bad_arguments_name_the_remedy(fill, tmp_path, template):
    with pytest.raises(InvalidArgumentError, match="has no values of that name"):
        fill(GOOD, mapping={"tied": "typo"})
    with pytest.raises(InvalidArgumentError, match="They begin with: layers"):
        fill(GOOD, root="model")
    source, out = tmp_path / "c.npz", tmp_path / "out"
    with pytest.raises(NotAModelError, match=r"no graph.*savedflow export"):
        sf.convert(source, out)
    with pytest.raises(NotAModelError, match=r"The template .* holds no graph"):
        sf.convert(template, out, template=source)
    with pytest.raises(InvalidArgumentError, match="need a `template`"):
        sf.convert(template, out, matching=sf.Matching(root="a"))


def test_repairs_leave_a_model_that_needs_none_as_it_is(tmp_path, template):
    plain = sf.convert(template, tmp_path / "a")
    repaired = sf.convert(template, tmp_path / "b", drop_optimizer=True, clear_devices=True)
    assert repaired.digest == plain.digest


def guess(source, template, **choices):
    sides = Side(open_source(sf.Location(source))), open_template(sf.Location(template))
    return Match(*sides, sf.Matching(**choices), guess=True).report


def test_a_guess_pairs_values_of_equal_shapes_in_their_order(tmp_path):
    untied, template = Net(0), tmp_path / "template"
    del untied.tied
    sf.save(untied, template, durable=False)
    np.savez(tmp_path / "c.npz", **{"block10/w": SECOND, "block9/w": FIRST})
    assert "likeliest pairing" in match_checkpoint(tmp_path / "c.npz", template).remedy
    report = guess(tmp_path / "c.npz", template)
    assert not report.problems
    sources = {row.variable: row.source for row in report.variables}
    assert sorted(sources[name] for name in report.guessed) == ["block10/w", "block9/w"]
    assert sources["layers/1/w"] == "block10/w"


def test_a_guess_leaves_no_value_over_and_takes_none_that_is_ignored(tmp_path, template):
    np.savez(tmp_path / "c.npz", **{"layers/0/w": FIRST, "old": FIRST, "new": SECOND})
    assert guess(tmp_path / "c.npz", template).problems
    report = guess(tmp_path / "c.npz", template, ignore=["old"])
    assert (report.problems, report.guessed) == ((), ("layers/1/w",))
    assert {row.variable: row.source for row in report.variables}["layers/1/w"] == "new"
