import json

import numpy as np
import pytest

import savedflow as sf
from savedflow.serializer import errors
from support import jobs, models
from support.command import savedflow
from support.onnx_models import X, answer, dense, from_array, helper, kernel, model, store, value

EXAMPLES = {"serving_default": {"x": X}}


@pytest.fixture
def publish(tmp_path):
    def publish(proto, recorded=None, label=None, **gates):
        file = store(proto, tmp_path / f"exports/{len([*tmp_path.glob('exports/*')])}.onnx")
        if recorded is not None:
            sf.record_answers(file, inputs={"x": X}, outputs={"y": recorded})
        options = {"gates": sf.Gates(**gates), "label": label, "durable": False}
        return sf.publish(file, tmp_path / "base", **options)

    return publish


def test_versions_are_numbered_labelled_mirrored_and_rolled_back(tmp_path, publish):
    base, mirror = tmp_path / "base", tmp_path / "mirror"
    reports = [publish(dense(seed), label="prod", examples=EXAMPLES) for seed in (1, 2, 2)]
    assert [(r.outcome, r.version) for r in reports][1:] == [("published", 2), ("unchanged", 2)]
    assert (reports[1].changes.graph, reports[1].changes.tensors_changed) == (False, 2)
    assert not (base / "2/assets.extra/tf_serving_warmup_requests").exists()
    assert sf.sync(base, mirror, label="prod").live == 2
    np.testing.assert_array_equal(answer(mirror / "2/model.onnx"), answer(dense(2)))
    sf.rollback(base, label="prod")
    assert sf.sync(base, mirror, label="prod").live == 1
    np.testing.assert_array_equal(answer(mirror / "1/model.onnx"), answer(dense(1)))
    assert sf.rollback(base).live == 1
    with pytest.raises(sf.RefusedError, match="withdrew"):
        publish(dense(2))
    printed = savedflow("run", base, json.dumps({"inputs": {"x": X.tolist()}}))
    np.testing.assert_array_equal(np.float32(json.loads(printed.out)["outputs"]), answer(dense(1)))
    assert "input   x  float32 [None, 8]" in savedflow("show", base / "1").out


@pytest.mark.parametrize("logged", [True, False])
@pytest.mark.parametrize("first", ["onnx", "savedmodel"])
def test_a_base_keeps_one_format(tmp_path, first, logged):
    sizes = [(), jobs.ONNX][:: -1 if first == "onnx" else 1]
    if logged:
        jobs.publish(tmp_path, 1, sizes[0])
    else:
        jobs.save(tmp_path / "1", 1, first)
    before = models.tree(tmp_path)
    with pytest.raises(
        errors.InvalidArgumentError, match=f"'{first}', and a base keeps one format"
    ):
        jobs.publish(tmp_path, 2, sizes[1], force=True)
    assert models.tree(tmp_path) == before


def with_value(at, array):
    array[at] = np.nan
    return array


@pytest.mark.parametrize(
    ("proto", "options", "message"),
    [
        (dense(w=with_value((1, 2), kernel(2))), {}, "finite: 'w' has NaN or infinity in 1 of 320"),
        (dense(b=np.float32(np.nan)), {}, "finite: 'b'"),
        (dense(b=np.float32([np.inf])), {}, "finite: 'b'"),
        (dense(b=np.float64(1)), {}, "onnx-loads: onnxruntime .* cannot load the graph: .*double"),
        (dense(w=kernel(2).T.copy()), {}, "onnx-loads: .*Incompatible dimensions"),
        (dense(width=20), {}, "compatibility: .*'y'"),
        (dense(shape=np.array([7, 2, 20])), {"examples": EXAMPLES}, "examples: "),
        (dense(2), {"examples": EXAMPLES, "tolerance": 0.01}, "tolerance: "),
        (dense(2), {"recorded": answer(dense(3))}, "answers: The output 'y' is not as in"),
        (dense(2), {"answers": "required"}, "answers: "),
        (dense(2), {"checks": [lambda candidate: False]}, "It returned False"),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_each_gate_refuses(tmp_path, publish, proto, options, message):
    publish(dense(1))
    with pytest.raises(sf.RefusedError, match=message):
        publish(proto, **options)
    assert sf.history(tmp_path / "base").live == 1


def test_a_model_that_only_a_newer_onnxruntime_loads_needs_a_waiver(publish):
    proto = dense()
    proto.opset_import[0].version = 99
    with pytest.raises(sf.RefusedError, match="--waive onnx-loads"):
        publish(proto)
    assert publish(proto, waive=["onnx-loads"]).version == 1


def test_a_sound_version_passes_every_gate(publish):
    def gain(candidate):
        sides = (candidate, candidate.live)
        new, old = (side.model.signatures["serving_default"](x=X)["y"] for side in sides)
        return float((new - old).mean())

    publish(dense(1))
    proto = dense(b=np.float32(1.25), unused=np.float32([np.nan]))
    report = publish(proto, answer(proto), tolerance=0.3, checks=[gain])
    assert (report.answers, report.metrics) == ("passed", {"gain": pytest.approx(0.25)})
    assert {gate.name for gate in report.gates} >= {"finite", "compatibility", "tolerance"}


@pytest.mark.parametrize(
    "constant", [np.float32(-np.inf), np.triu(np.full((3, 40), -np.inf, "f"), 1)]
)
def test_an_infinite_bound_or_mask_is_no_fault(publish, constant):
    assert publish(dense(b=constant)).outcome == "published"


def test_a_branchs_weights_must_be_finite_and_an_unknown_op_warns(publish):
    weight = from_array(np.float32([1, np.inf]), "inner")
    branch = helper.make_graph([], "branch", [], [value("inner")], [weight])
    node = helper.make_node("Pick", ["x"], ["y"], domain="acme", branch=branch)
    proto = model([node], [value("x")], [value("y")])
    with pytest.raises(sf.RefusedError, match="'inner' has NaN or infinity in 1 of 2"):
        publish(proto)
    assert "acme.Pick" in publish(proto, waive=["finite"]).warnings[-1]


def test_the_watcher_publishes_a_model_that_was_saved_as_onnx(tmp_path):
    jobs.save(tmp_path / "run/step-4", 4, "onnx")
    savedflow("watch", tmp_path / "run", tmp_path / "base", "--once", "--direct", "--settle=0")
    np.testing.assert_array_equal(answer(tmp_path / "base/1/model.onnx"), answer(dense(4)))
