import dataclasses
import json

import numpy as np
import pytest

import savedflow as sf
from savedflow.serializer import errors
from savedflow.serializer.formats import names
from savedflow.steps.tracing import trace_functions
from support import models
from support.versions import EXAMPLES, Scorer, children, publish, score


def refusal(source, base, **options):
    """What each failed gate found. The base must be as it was."""
    before = models.tree(base)
    with pytest.raises(sf.RefusedError) as caught:
        sf.publish(source, base, durable=False, **options)
    assert models.tree(base) == before
    assert caught.value.report.outcome == "refused"
    return {gate.name: gate.detail for gate in caught.value.report.gates if gate.status == "failed"}


def shaped(function, *specs, key="serving_default"):
    return trace_functions(
        sf.Module(), signatures={key: sf.function(function, input_signature=specs)}
    )


def spec(*shape, dtype="float32"):
    return sf.TensorSpec(shape, dtype)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_only_the_weights_that_serving_reads_must_be_finite(tmp_path, bad):
    assert sf.publish(Scorer(1, frozen=bad), tmp_path).version == 1
    failed = refusal(Scorer(bad), tmp_path)
    assert list(failed) == ["finite"]
    assert "w/.ATTRIBUTES/VARIABLE_VALUE" in failed["finite"]


def test_a_waiver_is_recorded(tmp_path):
    publish(np.nan, tmp_path, gates=sf.Gates(waive="finite"))
    (gate,) = (gate for gate in sf.history(tmp_path).versions[0].gates if gate.status != "passed")
    assert (gate.name, gate.status, "3 of 3 values" in gate.detail) == ("finite", "waived", True)
    with pytest.raises(errors.InvalidArgumentError, match="Did you mean 'finite'"):
        sf.Gates(waive=["finit"])


def test_every_variable_must_be_in_the_bundle_as_the_graph_has_it(tmp_path):
    whole, key = trace_functions(Scorer(1)), "w/.ATTRIBUTES/VARIABLE_VALUE"
    others = {name: tensor for name, tensor in whole.tensors.items() if name != key}
    wrong = {**others, key: others["frozen/.ATTRIBUTES/VARIABLE_VALUE"]}
    for tensors, words in [(others, "lack"), (wrong, "is float32 [2] and not float32 [3, 1]")]:
        assert words in refusal(dataclasses.replace(whole, tensors=tensors), tmp_path)["restored"]


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (lambda: shaped(lambda x: {"score": x[:, :1]}, spec(None, 4)), "takes 'x' as"),
        (lambda: shaped(lambda x: {"score": x[:, :1]}, spec(8, 3)), "takes 'x' as"),
        (lambda: shaped(lambda y: {"score": y[:, :1]}, spec(None, 3)), "no longer takes 'x'"),
        (lambda: shaped(lambda x, y: {"score": x[:, :1]}, *[spec(None, 3)] * 2), "needs the input"),
        (lambda: shaped(lambda x: {"logit": x[:, :1]}, spec(None, 3)), "no longer returns"),
        (lambda: shaped(lambda x: {"score": x}, spec(None, 3)), "returns 'score' as"),
        (lambda: shaped(lambda x: {"score": x[:, :1] > 0}, spec(None, 3)), "as bool"),
        (lambda: shaped(lambda x: {"score": x}, spec(None, 3), key="other"), "is gone"),
    ],
)
def test_a_changed_signature_is_refused_unless_the_break_is_allowed(tmp_path, model, words):
    publish(1, tmp_path)
    assert words in refusal(model(), tmp_path)["compatibility"]
    assert sf.publish(model(), tmp_path, gates=sf.Gates(waive="compatibility")).version == 2


def test_wider_inputs_and_more_outputs_break_nothing(tmp_path):
    publish(1, tmp_path)
    wider = shaped(lambda x: {"score": x.sum(1, keepdims=True), "x": x}, spec(None, None))
    assert sf.publish(wider, tmp_path).changes.graph


def test_examples_must_run_and_give_finite_outputs(tmp_path):
    root = shaped(lambda x: {"score": np.sqrt(x)}, spec(None, 3))
    cases = {
        "NaN or infinity in 1 values of 'score'": {"serving_default": {"x": [[-1, 1, 1]]}},
        "has shape [1, 2]": {"serving_default": {"x": [[1, 1]]}},
        "gives ['y']": {"serving_default": {"y": [[1, 1, 1]]}},
        "the model has: serving_default": {"predict": {"x": [[1, 1, 1]]}},
    }
    for words, examples in cases.items():
        assert words in refusal(root, tmp_path, gates=sf.Gates(examples))["examples"]
    sf.publish(root, tmp_path, gates=sf.Gates(examples, waive="examples"))
    assert not (tmp_path / "1" / names.WARMUP).exists()


def test_examples_give_the_same_warmup_in_every_form(tmp_path):
    rows, columns, arrays = tmp_path / "rows.json", tmp_path / "columns.json", tmp_path / "x.npz"
    rows.write_text(json.dumps({"instances": [[1, 0, 0]]}), "utf-8-sig")
    columns.write_text(json.dumps({"inputs": {"x": [[1, 0, 0]]}}))
    np.savez(arrays, x=np.eye(1, 3))
    forms = [EXAMPLES, rows, [str(columns)], {"serving_default": arrays}]
    for value, examples in enumerate(forms):
        publish(value, tmp_path / "base", gates=sf.Gates(examples))
    warmups = [path.read_bytes() for path in tmp_path.glob(f"base/*/{names.WARMUP}")]
    assert warmups == warmups[:1] * 4
    with pytest.raises(errors.InvalidArgumentError, match="by signature and name"):
        publish(9, tmp_path / "base", gates=sf.Gates({"x": np.eye(3)}))


def test_outputs_stay_within_the_tolerance(tmp_path):
    gates = sf.Gates(EXAMPLES, tolerance=0.1)
    assert [publish(value, tmp_path, gates=gates).version for value in (100, 109)] == [1, 2]
    assert "by 0.193, more than 0.1" in refusal(Scorer(130), tmp_path, gates=gates)["tolerance"]


def test_a_gate_that_cannot_run_fails(tmp_path):
    publish(1, tmp_path)
    models.flip(tmp_path / "1/saved_model.pb")
    failed = refusal(Scorer(2), tmp_path, gates=sf.Gates(checks="no_such_module:accuracy"))
    assert "saved_model.pb is damaged" in failed["compatibility"]
    assert "no module 'no_such_module'" in failed["accuracy"]


def test_a_check_returns_metrics_or_refuses(tmp_path):
    def accuracy(candidate):
        return np.float32(score(candidate.model))

    def improves(candidate):
        return (
            not candidate.live or candidate.metrics["accuracy"] > candidate.live.metrics["accuracy"]
        )

    def broken(candidate):
        raise ValueError("see https://me:hunter2@example.invalid")

    gates = sf.Gates(checks=[accuracy, improves, lambda candidate: {"step": candidate.step}])
    assert publish(2, tmp_path, gates=gates, step=7).metrics == {"accuracy": 2, "step": 7}
    assert refusal(Scorer(1), tmp_path, gates=gates, step=8) == {"improves": "It returned False."}
    failed = refusal(Scorer(3), tmp_path, gates=sf.Gates(checks=[broken, lambda _: np.nan]))
    assert failed["broken"] == "ValueError: see https://***@example.invalid"
    assert "not a finite number" in failed["check"]


def test_comparisons_run_again_if_the_live_version_changes(tmp_path):
    calls = []

    def rival(candidate):
        calls.append("rival")
        publish(50, tmp_path)

    def compares(candidate):
        calls.append(score(candidate.live.model))

    publish(1, tmp_path)
    gates = sf.Gates(EXAMPLES, tolerance=0.5, checks=[compares, rival])
    with pytest.raises(sf.RefusedError, match="tolerance") as caught:
        publish(1.25, tmp_path, gates=gates)
    assert (calls, caught.value.report.previous) == ([1, "rival", 50], 2)
    assert children(tmp_path) == ["1", "2"]


@pytest.mark.parametrize(
    ("name", "warnings"),
    [
        ("serving-half-plus-two-gpu", {"devices": "GPU:0"}),
        ("tfdf-adult-forest", {"custom-ops": "SimpleMLInferenceOpWithHandle"}),
        ("tfx-taxi-eval", {"signatures": "saved_model_tags=eval", "writes": "head/metrics/count"}),
        ("half-plus-two-main-op", {}),
        ("mly-text-vectorization", {}),
        ("tfx-taxi-transform-v2", {}),
        ("zoltar-iris-estimator", {}),
    ],
)
def test_real_models_pass_with_the_warnings_that_they_deserve(corpus, tmp_path, name, warnings):
    report = sf.publish(corpus / name / "model", tmp_path, durable=False)
    found = {gate.name: gate.detail for gate in report.gates if gate.status != "passed"}
    assert found.keys() == warnings.keys()
    assert all(words in found[gate] for gate, words in warnings.items())
