import pytest

from support.command import savedflow
from support.training import export, served, sources, write_checkpoint
from support.watching import write_answers


@pytest.fixture
def watch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export("template", 0)
    for step, value in enumerate([1, float("nan"), 3], 1):
        write_checkpoint(f"my run/ckpt-{step}.npz", value)
    usual = ["--template", "template", "--once", "--direct", "--settle", "0"]
    return lambda *more, **check: savedflow("watch", *more, *usual, **check)


def test_a_refusal_is_told_once_and_gives_status_1(watch):
    done = watch("my run", "base", "--policy", "all", "--keep", "1", status=1)
    assert "ckpt-2.npz: refused." in done.out
    assert done.out.endswith("my run: 2 published, 1 refused.\n")
    assert "--retry" in done.err
    assert served("base") == 3
    assert watch("my run", "base", "--policy", "all").out.startswith("Nothing new in ")


def test_a_refused_checkpoint_can_be_tried_again_with_other_gates(watch):
    options = ["my run", "base", "--pattern", "ckpt-2.npz", "--json"]
    assert watch(*options, status=1).json["refused"][0]["step"] == 2
    assert watch(*options, "--waive", "finite").json["published"] == []
    watch(*options, "--waive", "finite", "--retry")
    assert sources("base") == ["ckpt-2.npz"]


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ("absent.py:good", "does not exist"),
        ("checks.py:god", "It defines: good"),
        ("broken.py:good", "broken.py, line 1, with ModuleNotFoundError"),
    ],
)
def test_a_check_that_cannot_be_imported_costs_no_checkpoint(watch, tmp_path, check, words):
    (tmp_path / "checks.py").write_text("def good(candidate): return True")
    (tmp_path / "broken.py").write_text("import not_installed")
    assert words in watch("my run", "base", "--check", check, status=1).err
    watch("my run", "base", "--check", "checks.py:good")
    assert served("base") == 3


def test_checkpoints_can_be_just_converted(watch):
    watch("my run", "models", "--convert", "savedmodel")
    assert served("models/ckpt-3") == 3


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent", "base"], "absent does not exist"),
        (["my run", "."], "lie in their destination"),
        (["my run", "base", "--convert", "zarr", "--keep", "2"], "takes no keep"),
        (["my run", "base", "--interval=-1"], "0 or more seconds"),
    ],
)
def test_a_mistake_gets_one_message(watch, arguments, words):
    assert words in watch(*arguments, status=1).err


def test_answers_are_waited_for_and_then_missed(watch):
    options = ["my run", "base", "--pattern", "ckpt-3", "--answers", "required"]
    waiting = watch(*options)
    assert waiting.out.endswith("1 waiting.\n")
    assert "ckpt-3.npz.answers. It is refused if that has not come within 300 s" in waiting.err
    assert "did not come" in watch(*options, "--answers-timeout", "0", status=1).out
    write_answers("my run/ckpt-3.npz", 3)
    assert watch(*options, "--json").json["published"][0]["answers"] == "passed"


def test_late_answers_that_differ_give_status_1(watch):
    watch("my run", "base")
    write_answers("my run/ckpt-3.npz", 4)
    assert "rollback" in watch("my run", "base", status=1).out


def test_warnings_are_shown(watch):
    write_checkpoint("other/ckpt-1.npz", 0)
    write_answers("other/ckpt-1.npz", 0)  # as the template's weights would give
    (result,) = watch("other", "first", "--json").json["published"]
    assert "template" in result["warnings"][0]
    assert f"  Warning: {result['warnings'][0]}" in watch("other", "second").out
