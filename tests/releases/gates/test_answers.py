import io
import json
import pickle
import subprocess
import sys
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import savedflow as sf
from savedflow.serializer import errors
from savedflow.serializer.formats import names
from savedflow.serializer.formats.answers import Answers, encode_answers, read_answers
from savedflow.serializer.formats.serving.warmup import decode_warmup
from savedflow.serializer.sources.answers import misnamed
from savedflow.serializer.storage.files import MemoryFile
from support import models
from support.versions import EXAMPLES, Scorer, children, publish, score

X = np.float32([[1, 0, 0], [1, 2, 0], [0.5, 0.25, 4]])


def truth(value):
    return X.sum(1, keepdims=True) * value


class Run:
    """A trainer's folder, a template and a base."""

    def __init__(self, root):
        self.root, self.base, self.template = root, root / "base", root / "template"
        sf.save(Scorer(0), self.template, durable=False)

    def save(self, step, value, answered=None):
        path = self.root / f"step-{step}.npz"
        np.savez(path, w=np.full((3, 1), value, "float32"), frozen=np.zeros(2, "float32"))
        if answered is not None:
            sf.record_answers(path, X, truth(answered))
        return path

    def publish(self, path, **options):
        return sf.publish(path, self.base, template=self.template, durable=False, **options)

    def refusal(self, path, **options):
        before = models.tree(self.base)
        with pytest.raises(sf.RefusedError) as caught:
            self.publish(path, **options)
        assert models.tree(self.base) == before
        return str(caught.value)

    def statuses(self):
        return [version.answers for version in reversed(sf.history(self.base).versions)]


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def npz(**values):
    np.savez(stream := io.BytesIO(), **values)
    return stream.getvalue()


def warmup_rows(folder):
    requests = decode_warmup((folder / names.WARMUP).read_bytes(), "warmup")
    return [row for request in requests for row in request.values["x"].tolist()]


def test_a_version_gives_the_trainers_answers_or_says_that_nobody_checked(run):
    assert run.publish(run.save(1, 2)).answers == "unchecked"
    report = run.publish(run.save(2, 3, answered=3))
    assert (report.answers, report.warnings) == ("passed", ())
    message = run.refusal(run.save(3, 4, answered=5))
    for words in (
        "'score'",
        "off by up to 4.75",
        "25.3% of its spread",
        "vocabulary",
        "--waive answers",
    ):
        assert words in message
    run.publish(run.save(3, 4, answered=5), gates=sf.Gates(waive="answers"))
    assert run.statuses() == ["unchecked", "passed", "waived"]


def test_answers_can_be_required(run):
    required = sf.Gates(answers="required")
    assert "record_answers" in run.refusal(run.save(1, 2), gates=required)
    assert run.publish(run.save(1, 2, answered=2), gates=required).version == 1


def test_any_trainer_can_write_them_with_numpy_alone(run):
    path = run.save(1, 2)
    values = {"inputs/any": X.astype("float64"), "outputs/score": truth(2).ravel()}
    path.with_suffix(".npz.answers").write_bytes(npz(**values, signature="serving_default"))
    assert run.publish(path).answers == "passed"


WHOLE = {"inputs/x": X, "outputs/score": truth(2)}
BAD_FILES = {
    "it is empty": b"",
    "no zip file": npz(**WHOLE)[:-30],
    "is no zip file": pickle.dumps(WHOLE),
    "checksum": npz(**WHOLE).replace(X.tobytes(), (X + 1).tobytes()),
    "pickled objects": npz(**{**WHOLE, "inputs/x": X.astype(object)}),
    "no outputs": npz(**{"inputs/x": X}),
    "holds no outputs": npz(**{"inputs/x": X[:0], "outputs/score": X[:0]}),
    "the key 'x'": npz(x=X, **WHOLE),
    "takes ['x']": npz(**{**WHOLE, "inputs/y": X}),
    "returns ['score']": npz(**{**WHOLE, "outputs/y": X}),
    "float32 [3, 2]": npz(**{**WHOLE, "inputs/x": X[:, :2]}),
    "the shape [3, 1] instead of [3, 3]": npz(**{**WHOLE, "outputs/score": X}),
    "float32 instead of string": npz(**{**WHOLE, "outputs/score": ["a", "b", "c"]}),
    "holds NaN": npz(**{**WHOLE, "outputs/score": truth(np.nan)}),
    "the signature 'other'": npz(**WHOLE, signature="other"),
    "belongs to no text": npz(**{**WHOLE, "lengths/inputs/x": [1, 2, 3]}),
}


@pytest.mark.parametrize("words", BAD_FILES)
def test_unusable_answers_are_refused(run, words):
    run.publish(run.save(1, 1))
    path = run.save(2, 2)
    path.with_suffix(".npz.answers").write_bytes(BAD_FILES[words])
    message = run.refusal(path)
    assert words in message
    assert "step-2.npz.answers" in message or "trainer's own" in message


@given(
    st.lists(st.binary(max_size=4).map(lambda data: data.replace(b"\1", b"\0")), min_size=1),
    arrays.arrays(st.sampled_from(["f2", "f8", "i8", "?"]), arrays.array_shapes(min_dims=0)),
)
def test_the_file_keeps_every_value(texts, numbers):
    stored = Answers(
        {"a/b": np.array(texts, object)}, {"n": numbers, "t": np.array(texts[0], object)}
    )
    found = read_answers(MemoryFile("file", encode_answers(stored)))
    assert found.inputs["a/b"].tolist() == texts
    assert found.outputs["t"].item() == texts[0]
    np.testing.assert_array_equal(found.outputs["n"], numbers, strict=True)


def test_recording_imports_neither_prefect_nor_a_framework(tmp_path):
    code = (
        "import sys, savedflow as sf; sf.record_answers('memory://runs/ckpt-1', [1], [2]);"
        "sys.exit(sorted({'prefect', 'tensorflow', 'keras', 'zarr'} & sys.modules.keys()) or None)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)


@pytest.mark.parametrize(
    ("typed", "stored"),
    [("a/ckpt-1.index", "a/ckpt-1"), ("a/export/", "a/export"), ("m.weights.h5", "m.weights.h5")],
)
def test_answers_lie_beside_the_checkpoints_whole_name(tmp_path, typed, stored):
    sf.record_answers(f"{tmp_path}/{typed}", X, X)
    assert [*models.tree(tmp_path)][-1:] == [f"{stored}.answers"]


@pytest.mark.parametrize("given", ["ckpt-5", "ckpt-5/w.npz", "link.npz"])
@pytest.mark.parametrize("recorded", ["ckpt-5", "ckpt-5/w.npz"])
def test_they_are_found_by_each_name_of_the_checkpoint(run, given, recorded):
    (run.root / "ckpt-5").mkdir()
    run.save(5, 2).rename(run.root / "ckpt-5/w.npz")
    (run.root / "link.npz").symlink_to(run.root / "ckpt-5/w.npz")
    sf.record_answers(run.root / recorded, X, truth(3))
    assert "is not as in" in run.refusal(run.root / given)


def test_a_version_keeps_its_answers_and_a_template_passes_none_on(run):
    run.publish(run.save(1, 2, answered=2))
    assert sf.publish(run.base, run.root / "other").answers == "passed"
    run.publish(run.save(2, 3, answered=4), gates=sf.Gates(waive="answers"))
    with pytest.raises(sf.RefusedError, match="answers"):
        sf.publish(run.base, run.root / "other")
    run.template = run.base / "1"
    assert run.publish(run.save(3, 5)).answers == "unchecked"
    assert not (run.base / "3" / names.ANSWERS).exists()


def test_a_version_that_is_loaded_and_trained_on_leaves_its_answers_behind(run):
    run.publish(run.save(1, 2, answered=2))
    model = sf.load(run.base)
    model.w.assign(model.w * 2)
    assert sf.publish(model, run.base).answers == "unchecked"
    model.extra = sf.Variable(1.0)
    sf.save(model, run.root / "grown")
    assert sf.publish(run.root / "grown", run.base).answers == "unchecked"
    assert score(run.base) == 4


@pytest.mark.parametrize("name", ["step-1.npz.answers.npz", "step-1.answers"])
def test_answers_under_nearly_the_right_name_are_pointed_out(run, name):
    (run.root / name).write_bytes(npz(**WHOLE))
    (warning,) = run.publish(run.save(1, 2)).warnings
    assert f"{name} instead of step-1.npz.answers" in warning
    assert run.publish(run.save(1, 3, answered=3)).warnings == ()


def test_answers_under_the_name_that_keras_changed_for_shards_are_pointed_out(tmp_path):
    sf.record_answers(tmp_path / "m.weights.h5", X, X)
    assert "m.weights.h5.answers instead" in misnamed(sf.Location(tmp_path / "m.weights.json"))


def test_a_place_for_answers_that_cannot_be_looked_at_is_only_a_warning(run):
    longest = run.save(1, 2).rename(run.root / f"{'x' * 250}.npz")
    assert "No answers could be read" in run.publish(longest).warnings[0]


def test_answers_that_are_there_are_never_passed_over(run, monkeypatch):
    path, read = run.save(1, 2, answered=3), sf.Location.read

    def forbidden(place):
        if place.name.endswith(".answers"):
            raise errors.AccessDeniedError(f"Cannot read {place}.")
        return read(place)

    monkeypatch.setattr(sf.Location, "read", forbidden)
    with pytest.raises(errors.AccessDeniedError, match="answers"):
        run.publish(path)


class Heads(sf.Module):
    def __init__(self):
        self.trunk = sf.Variable(np.zeros((3, 1), "float32"))
        self.up, self.down = (sf.Variable(np.zeros(2, "float32")) for _ in range(2))

    @sf.function(input_signature=[sf.TensorSpec([None, 3], "float32")])
    def main(self, x):
        return {"score": x @ self.trunk}

    @sf.function(input_signature=[sf.TensorSpec([None, 3], "float32")])
    def both(self, x):
        return {"score": x @ self.trunk, "gap": x @ self.trunk * (self.up - self.down)}


@pytest.mark.parametrize(
    ("signature", "words"), [("main", "does not read them"), ("both", "Record every output")]
)
def test_answers_confirm_no_guess_that_they_do_not_depend_on(run, signature, words):
    model, path = Heads(), run.root / "c.npz"
    sf.save(
        model, run.template, signatures={"main": model.main, "both": model.both}, overwrite=True
    )
    np.savez(path, trunk=np.ones((3, 1), "f4"), a=np.float32([1, 2]), b=np.float32([5, 7]))
    sf.record_answers(path, X, {"score": truth(1)}, signature=signature)
    assert words in run.refusal(path)
    sf.record_answers(path, X, {"score": truth(1), "gap": truth(1) * [4, 5]}, signature="both")
    assert "answers confirm them" in run.publish(path).warnings[0]


def test_a_conversion_checks_them_before_it_writes(run):
    out, options = run.root / "out", {"template": run.template, "durable": False}
    with pytest.raises(sf.MismatchError, match="'score'"):
        sf.convert(run.save(1, 2, answered=3), out, **options)
    assert not out.exists()
    report = sf.convert(run.save(1, 2, answered=3), out, gates=sf.Gates(waive="answers"), **options)
    assert report.answers == "waived"
    assert (
        sf.convert(run.save(1, 2, answered=2), out, overwrite=True, **options).answers == "passed"
    )
    assert sf.publish(out, run.base).answers == "passed"


def test_late_answers_run_on_the_version(run):
    for step in (1, 2):
        run.publish(run.save(step, step), step=step, written=step)
    sf.record_answers(first := run.root / "step-1.npz", X, truth(1))
    report = run.publish(first, step=1, written=1)
    assert (report.outcome, report.version, report.answers) == ("unchanged", 1, "passed")
    before = models.tree(run.base)
    run.publish(first, step=1, written=1)
    assert models.tree(run.base) == before
    with pytest.raises(sf.RefusedError, match=r"(?s)version 2 .* being served.*rollback"):
        run.publish(run.save(2, 2, answered=7))
    assert run.statuses() == ["passed", "failed"]


def test_a_rollback_goes_to_a_version_that_failed_its_answers_only_by_name(run):
    run.publish(run.save(1, 1))
    run.publish(run.save(2, 2))
    with pytest.raises(sf.RefusedError, match="Do not roll back"):
        run.publish(run.save(1, 1, answered=7))
    with pytest.raises(errors.InvalidArgumentError, match="trainer's answers"):
        sf.rollback(run.base)
    assert sf.history(run.base).live == 2
    assert sf.rollback(run.base, to=1).live == 1


def test_inputs_that_cannot_tell_are_no_proof(run):
    sf.record_answers(path := run.save(1, 2), X * 0, truth(0))
    assert run.publish(path).answers == "inconclusive"
    assert "template's own weights" in sf.history(run.base).versions[0].warnings[0]


class Fixed(sf.Module):
    def __init__(self, values):
        self.values = sf.Variable(np.float32(values))

    @sf.function(input_signature=[sf.TensorSpec([], "float32")])
    def __call__(self, x):
        return {"y": self.values * x}


@pytest.mark.parametrize(
    ("recorded", "served"),
    [
        ([0.001, 0.0011, 0.0012], [0.001, 0.00111, 0.0012]),
        ([[0.999, 0.001], [0.998, 0.002]], [[0.9989, 0.0011], [0.998, 0.002]]),
        ([1000.0, 1000.5, 1001.0], [1000.0, 1000.6, 1001.0]),
        ([-np.inf, 1.0, 2.0], [-np.inf, 1.0, 2.1]),
        ([0.25], [0.26]),
    ],
)
def test_differences_count_relative_to_the_spread(tmp_path, recorded, served):
    gates = sf.Gates(waive="finite")

    def attempt(values):
        sf.save(Fixed(values), tmp_path / "model", overwrite=True, durable=False)
        return sf.publish(tmp_path / "model", tmp_path / "base", gates=gates, durable=False)

    sf.record_answers(tmp_path / "model", 1.0, np.float32(recorded))
    assert attempt(np.float32(recorded) * np.float32(1 + 3e-7)).answers == "passed"
    with pytest.raises(sf.RefusedError, match="of its spread"):
        attempt(served)


def test_a_model_that_keeps_state_is_told_how_to_waive_the_gate(tmp_path):
    class Sum(Fixed):
        @sf.function(input_signature=[sf.TensorSpec([], "float32")])
        def __call__(self, x):
            self.values.assign_add(x)
            return {"y": self.values * 1}

    sf.save(Sum(0), tmp_path / "model")
    sf.record_answers(tmp_path / "model", 1.0, 1.0)
    with pytest.raises(sf.RefusedError, match=r"random or keeps state.*--waive answers"):
        sf.publish(tmp_path / "model", tmp_path / "base")


def test_no_message_quotes_a_recorded_input(tmp_path):
    class Rows(Fixed):
        @sf.function(input_signature=[sf.TensorSpec([None], "int32")])
        def __call__(self, x):
            return {"y": self.values[x]}

    sf.save(Rows([1, 2]), tmp_path / "model")
    for secret in (424242, 424242424242):
        sf.record_answers(tmp_path / "model", [secret], [1.0])
        with pytest.raises(sf.RefusedError, match="answers") as caught:
            sf.publish(tmp_path / "model", tmp_path / "base")
        assert "424242" not in json.dumps(caught.value.report.to_dict())


def test_a_users_check_may_be_called_answers(run):
    def answers(candidate):
        return 0.5

    path, gates = run.save(1, 2, answered=3), sf.Gates(checks=[answers], waive="answers")
    assert "recorded-answers:" in run.refusal(path, gates=gates)
    report = run.publish(
        run.save(1, 2, answered=2),
        gates=sf.Gates(checks=[answers]),
        keep=sf.Retention(1, 1, "answers"),
    )
    assert (report.answers, report.metrics) == ("passed", {"answers": 0.5})


def test_recorded_inputs_are_the_examples_and_warmup_unless_there_are_others(run):
    run.publish(run.save(1, 2, answered=2))
    assert warmup_rows(run.base / "1") == X.tolist()
    assert "tolerance:" in run.refusal(run.save(2, 9, answered=9), gates=sf.Gates(tolerance=0.1))
    run.publish(run.save(2, 9, answered=9), gates=sf.Gates(EXAMPLES))
    assert warmup_rows(run.base / "2") == EXAMPLES["serving_default"]["x"]


def test_the_live_versions_warmup_is_kept_if_it_runs_and_missed_aloud_if_not(tmp_path):
    publish(1, tmp_path, gates=sf.Gates(EXAMPLES))
    assert publish(2, tmp_path).warnings == ()
    assert warmup_rows(tmp_path / "2") == EXAMPLES["serving_default"]["x"]
    report = sf.publish(Fixed(1), tmp_path, gates=sf.Gates(waive="compatibility"))
    assert "no warmup" in report.warnings[0]
    assert not (tmp_path / "3" / names.WARMUP).exists()


def test_checks_and_examples_that_were_added_run_on_unchanged_content(tmp_path):
    publish(1, tmp_path)
    publish(2, tmp_path)

    def gain(candidate):
        return {"gain": score(candidate.model) - score(candidate.live.model)}

    report = publish(2, tmp_path, gates=sf.Gates(EXAMPLES, checks=[gain]))
    assert (report.outcome, report.metrics) == ("unchanged", {"gain": 1})
    assert [gate.name for gate in report.gates] == ["examples", "gain"]
    with pytest.raises(sf.RefusedError, match="already version 2"):
        publish(2, tmp_path, gates=sf.Gates(checks=[lambda _: False]))
    assert children(tmp_path) == ["1", "2"]


@pytest.mark.parametrize(
    "result", [[False], [True], (False, "why"), [], "False", np.array([True, False]), iter([]), {0}]
)
def test_a_check_must_return_an_answer(tmp_path, result):
    with pytest.raises(sf.RefusedError, match="no answer"):
        publish(1, tmp_path, gates=sf.Gates(checks=[lambda _: result]))


def test_a_flag_is_not_text(tmp_path):
    with pytest.raises(errors.InvalidArgumentError, match="`force` must be True or False"):
        publish(1, tmp_path, force="false")


@pytest.mark.parametrize("order", ["step", "written"])
def test_restored_weights_go_live_and_a_repeat_changes_nothing(tmp_path, order):
    for when, value in enumerate([5, 9, 5], 1):
        assert publish(value, tmp_path, **{order: when}).version == when
    assert publish(5, tmp_path, **{order: 3}).outcome == "unchanged"
    assert publish(9, tmp_path).outcome == "unchanged"
    assert score(tmp_path) == 5


@pytest.mark.parametrize("ahead", [5, 9 * 3600])
def test_a_time_in_the_future_holds_no_later_checkpoint_back(tmp_path, ahead):
    publish(1, tmp_path, written=time.time() + ahead)
    time.sleep(0.002)
    assert publish(2, tmp_path, written=time.time()).version == 2


def test_a_label_returns_to_wrong_answers_only_if_told_to(run):
    for step in (1, 2):
        run.publish(run.save(step, step), label="prod")
    with pytest.raises(sf.RefusedError, match="Do not roll back"):
        run.publish(run.save(1, 1, answered=5), label="prod")
    with pytest.raises(errors.InvalidArgumentError, match=r"Version 1 .* does not give"):
        sf.rollback(run.base, label="prod")
    assert sf.rollback(run.base, label="prod", to=1).previous == 2
