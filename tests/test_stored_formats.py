"""What a release stored opens, whole, in every later one. The fixtures are never regenerated."""

import io
import shutil
from pathlib import Path

import numpy as np
import pytest

import savedflow as sf
from support.command import savedflow
from support.models import tree
from support.versions import publish, score

FORMAT_1 = Path(__file__).parent / "fixtures/format-1"
FORMAT_2 = FORMAT_1.with_name("format-2")
ONNX_DIGEST = "a5f670a7e643dcd91ad716bb8d205b55"
DIGEST = "7d75fa596e3f1c3b8003ebc1e58e5149"


def scores(source):
    call = sf.load(source).signatures["serving_default"]
    return call(words=["três", "one", "other"])["score"].tolist()


@pytest.mark.parametrize("name", ["archive", "archive-zstd", "savedmodel"])
def test_a_model_of_format_1_opens_and_can_be_replaced(tmp_path, name):
    place = shutil.copytree(FORMAT_1 / name, tmp_path / name)
    assert (sf.verify(place).unchecked, scores(place)) == ([], [3, 1, 0])
    model = sf.load(place)
    np.testing.assert_array_equal(model.large.numpy().ravel(), np.arange(2**16) % 7)
    assert (model.half.dtype.name, model.half.numpy().tolist()) == ("bfloat16", [1.5, -2])
    assert model.names.numpy().tolist() == [b"a", b""]
    assert sf.inspect(place).digest == sf.convert(place, place, overwrite=True).digest == DIGEST


def test_a_serving_base_of_format_1_opens_and_goes_on(tmp_path, request):
    base = shutil.copytree(FORMAT_1 / "base", tmp_path / "base")
    assert [(v.number, v.status, v.step, v.pinned) for v in sf.history(base).versions] == [
        (4, "withdrawn", 4, False),
        (3, "live", 3, False),
        (2, "kept", 2, True),
        (1, "retired", 1, False),
    ]
    assert (sf.verify(base).unchecked, scores(base)) == ([], [9, 3, 0])
    assert sf.publish(base / "3", base).outcome == "unchanged"

    run, checkpoint = sf.Location("memory://run"), io.BytesIO()  # where its watcher looked
    request.addfinalizer(run.remove_tree)
    np.savez(checkpoint, scores=np.float32([5, 10, 15, 0]))
    (run / "step-5.npz").write(checkpoint.getvalue())
    savedflow("watch", run, base, "--template", base / "2", "--once", "--direct", "--settle=0")
    assert (sf.history(base).live, scores(base)) == (5, [15, 5, 0])


def test_a_base_of_format_1_takes_labels_with_its_history_whole(tmp_path):
    base = shutil.copytree(FORMAT_1 / "base", tmp_path / "base")
    before, files = sf.history(base), tree(base)
    sf.promote(base, 2, "prod", actor="ann")
    after = sf.history(base)
    assert (after.labels, after.versions, after.events[1:]) == (
        {"prod": 2},
        before.versions,
        before.events,
    )
    assert tree(base).items() > files.items()
    told = [(event.action, event.version, event.removed) for event in after.events]
    assert {("rollback", 3, (4,)), ("retire", 1, (1,)), ("pin", 2, ())} < {*told}
    assert [version for action, version, _ in told if action == "publish"] == [4, 3, 2, 1]


def test_an_onnx_base_opens_and_goes_on(tmp_path):
    from support.onnx_models import X, answer, dense, store

    base = shutil.copytree(FORMAT_2 / "onnx-base", tmp_path / "base")
    found = sf.load(base).signatures["serving_default"](x=X)["y"]
    np.testing.assert_array_equal(found, answer(dense(**sf.read_variables(base))))
    assert sf.verify(base).unchecked == []
    assert sf.convert(base, tmp_path / "archive").digest == sf.inspect(base).digest
    with pytest.raises(sf.SavedflowError, match="a base keeps one format"):
        publish(1, base)
    assert sf.publish(store(dense(2), tmp_path / "next.onnx"), base).version == 2


@pytest.mark.parametrize("name", ["onnx", "onnx-archive"])
def test_an_onnx_model_opens_and_can_be_replaced(tmp_path, name):
    from support.onnx_models import X, answer, dense

    place = shutil.copytree(FORMAT_2 / name, tmp_path / name)
    expected = answer(dense(w=np.arange(320, dtype="float32").reshape(8, 40)))
    assert sf.verify(place).unchecked == []
    np.testing.assert_array_equal(sf.load(place).signatures["serving_default"](x=X)["y"], expected)
    assert sf.convert(place, place, layout="onnx", overwrite=True).digest == ONNX_DIGEST
    np.testing.assert_array_equal(answer(place / "model.onnx"), expected)


def test_a_triton_base_opens_and_goes_on(tmp_path):
    from support.onnx_models import dense, store

    base = shutil.copytree(FORMAT_2 / "triton-base", tmp_path / "ranker")
    config, second = base / "config.pbtxt", (base / "config.pbtxt").read_text()
    assert (sf.verify(base).unchecked, sf.history(base).labels) == ([], {"prod": 1})
    assert sf.publish(base, base).outcome == "unchanged"
    assert sf.publish(store(dense(3), tmp_path / "next.onnx"), base).version == 3
    assert (config.read_text(), "max_batch_size: 8" in second) == (second, True)
    assert sf.sync(base, served := tmp_path / "models/ranker", label="prod").live == 1
    sf.rollback(base, to=1)
    assert "max_batch_size: 0" in config.read_text() == (served / "config.pbtxt").read_text()
    assert [(folder / "labels.txt").read_text() for folder in (base, served)] == ["cat\n"] * 2
    assert not [*base.glob("*.edited")]


def test_a_serving_base_of_format_2_opens_and_goes_on(tmp_path):
    """Its newest record builds on earlier ones, since it remembers many withdrawn versions."""
    base = shutil.copytree(FORMAT_2 / "base", tmp_path / "base")
    history = sf.history(base, limit=100)
    assert (history.live, history.labels) == (21, {"prod": 2, "canary": 21})
    assert [v.number for v in history.versions if v.status == "withdrawn"] == [*range(20, 3, -1)]
    assert [(e.action, e.label, e.version, e.actor, e.reason[:12]) for e in history.events[:4]] == [
        ("refuse", "canary", None, "cy", "finite: 'var"),
        ("rollback", "prod", 2, "bob", "Slow in Köln"),
        ("hold", None, 3, "ann", ""),
        ("promote", "prod", 21, "ann", ""),
    ]
    assert (sf.verify(base).unchecked, score(sf.load(base, label="prod"))) == ([], 2)
    with pytest.raises(sf.RefusedError, match="version 4, which a rollback withdrew"):
        publish(4, base)
    assert not publish(21, base, label="prod").labelled
    assert publish(22, base, label="canary", keep=1).retired == ()
    assert sf.rollback(base, label="prod").live == 1


@pytest.mark.parametrize(
    ("run", "checkpoint", "matching"),
    [
        ("keras-run", "epoch-1.weights.h5", {"vocabularies": "checkpoint"}),
        ("pytorch-run", "step-1.pt", {}),  # with tied weights, and a buffer that it lacks
    ],
)
def test_a_template_and_a_checkpoint_still_give_the_trainers_answers(
    tmp_path, run, checkpoint, matching
):
    folder = shutil.copytree(FORMAT_2 / run, tmp_path / run)
    report = sf.publish(
        folder / checkpoint, tmp_path / "base", template=folder / "template", matching=matching
    )
    assert (report.version, report.answers) == (1, "passed")


def test_a_proven_onnx_template_still_needs_no_answers(tmp_path):
    folder = shutil.copytree(FORMAT_2 / "pytorch-run", tmp_path / "run")
    answers = np.load((folder / "step-1.pt.answers").rename(tmp_path / "answers.npz"))
    sf.publish(folder / "step-1.pt", tmp_path / "base", template=folder / "template")
    inputs, expected = (answers[name] for name in sorted(answers.files))
    (found,) = sf.load(tmp_path / "base").signatures["serving_default"](ids=inputs).values()
    np.testing.assert_allclose(found, expected, rtol=1e-5)
