import json

import pytest

import savedflow as sf
from support.training import export, served, sources, write_checkpoint
from support.watching import Clock, Run, answers, outcomes, write_answers

REQUIRED = sf.Gates(answers="required")


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def test_a_checkpoint_waits_for_its_answers_across_sweeps(tmp_path, store, clock):
    run = Run(tmp_path, store)
    run.write(1)
    run.answer(1)
    assert run.watch().published[0].answers == "passed"
    run.write(2)
    for _ in range(2):
        report = run.watch()
        assert (report.handled, report.waiting) == ((), ("ckpt-2.npz",))
        clock.passed += 200
    (refused,) = run.watch().refused
    assert "ckpt-2.npz.answers did not come within 300 seconds" in refused.reason
    assert (run.watch().handled, served(run.base)) == ((), 1)
    run.answer(2)
    assert (outcomes(run.watch()), served(run.base)) == ({"ckpt-2": "published"}, 2)
    assert len((run.base / "_watched").walk()) == 2


def test_a_running_watcher_says_once_what_it_waits_for(run, clock, caplog):
    run.write(1)
    stop = clock.script(None, None, lambda: run.answer(1))
    report = run.watch(once=False, gates=REQUIRED, stop=stop)
    assert (report.published[0].answers, report.warnings) == ("passed", ())
    assert caplog.text.count("ckpt-1.npz waits for") == 1


def test_the_live_version_makes_answers_expected_unless_they_are_waived(run):
    run.write(1)
    run.answer(1)
    run.watch()
    run.source.remove_tree()
    run.write(2)
    assert run.watch().waiting == ("ckpt-2.npz",)
    assert outcomes(run.watch(gates=sf.Gates(waive="answers"))) == {"ckpt-2": "published"}


def test_a_version_has_its_answers_inside_it(run):
    run.write(1)
    run.answer(1)
    run.watch()
    run.source, run.base, run.template = run.base, run.base.parent / "production", None
    assert run.watch(gates=REQUIRED).published[0].answers == "passed"


def test_latest_keeps_up_with_answers_that_trail_their_checkpoints(run):
    run.write(1)
    for step in range(2, 5):
        run.write(step)
        run.answer(step - 1)
        report = run.watch()
        assert (report.waiting, served(run.base)) == ((f"ckpt-{step}.npz",), step - 1)


@pytest.mark.parametrize("once", [True, False])
@pytest.mark.parametrize("name", ["ckpt-{}.npz", "last.npz"])
def test_checkpoints_that_are_replaced_before_the_wait_ends_are_refused(run, clock, name, once):
    steps = iter(range(1, 100))

    def train():
        run.source.remove_tree()
        write_checkpoint(run.source / name.format(step := next(steps)), step)

    options = {"gates": REQUIRED, "answers_timeout": 250, "interval": 60}
    if once:
        refused = []
        for _ in range(7):
            train()
            refused += run.watch(**options).refused
            clock.passed += 60
    else:
        refused = run.watch(once=False, stop=clock.script(*[train] * 7), **options).refused
    assert len(refused) == 1


def test_all_keep_their_order_and_wait_side_by_side(run, clock):
    run.write(1, 2, 3, 4)
    run.answer(4)
    assert len(run.watch(policy="all").waiting) == 4
    run.answer(1)
    clock.passed += 301
    report = run.watch(policy="all")
    assert [result.step for result in report.refused] == [2, 3]
    assert sources(run.base) == ["ckpt-1.npz", "ckpt-4.npz"]


def test_answers_that_change_retry_a_refusal_but_never_replace_a_later_version(run):
    for step in (1, 2):
        run.write(step)
        run.answer(step, 7)
        assert outcomes(run.watch()) == {f"ckpt-{step}": "refused"}
    run.answer(2)
    assert outcomes(run.watch()) == {"ckpt-2": "published"}
    run.answer(1)
    assert (outcomes(run.watch()), served(run.base)) == ({"ckpt-1": "unchanged"}, 2)


@pytest.mark.parametrize("length", [0, 100])
@pytest.mark.parametrize("pause", [1, 61])
def test_half_written_answers_cause_no_lasting_refusal(run, clock, length, pause):
    run.write(1)
    (run.source / "ckpt-1.npz.answers").write(answers(1)[:length])
    clock.passed += pause
    assert outcomes(run.watch()) == ({"ckpt-1": "refused"} if pause > 60 else {})
    run.answer(1)
    assert outcomes(run.watch()) == {"ckpt-1": "published"}


def test_answers_under_the_name_that_numpy_gives_are_pointed_out(run):
    run.write(1)
    (run.source / "ckpt-1.npz.answers.npz").write(answers(1))
    (refused,) = run.watch(answers_timeout=0).handled
    assert "There is ckpt-1.npz.answers.npz instead" in refused.reason


@pytest.mark.parametrize("journal", ["current", "of the first release"])
def test_late_answers_are_run_against_their_versions(run, journal):
    run.write(1, 2, 3)
    assert {result.answers for result in run.watch(policy="all").published} == {"unchecked"}
    if journal != "current":
        for entry in (run.folder.parent / "base/_watched").glob("*/*"):
            stored = json.loads(entry.read_text())
            del stored["answers"], stored["warnings"]
            entry.write_text(json.dumps(stored))
    run.answer(1)
    run.answer(2, 7)
    run.answer(3, 7)
    report = run.watch()
    assert [(r.version, r.answers) for r in report.unchanged] == [(1, "passed")]
    assert [result.version for result in report.refused] == [2, 3]
    assert run.watch().handled == ()
    run.answer(3)
    assert outcomes(run.watch()) == {"ckpt-3": "unchanged"}
    history = [(version.number, version.answers) for version in sf.history(run.base).versions]
    assert history == [(3, "passed"), (2, "failed"), (1, "passed")]


def test_late_answers_publish_nothing_that_was_skipped_or_withdrawn(run):
    run.write(1)
    run.watch()
    run.write(2, 3)
    run.watch()
    sf.rollback(run.base)
    run.answer(2)
    run.answer(3)
    assert (outcomes(run.watch()), served(run.base)) == ({"ckpt-3": "skipped"}, 1)


def test_the_answers_of_the_next_save_are_not_held_against_a_checked_version(run):
    for value in (1, 2):
        write_answers(run.source / "best.npz", value)
        assert run.watch().handled == ()
        write_checkpoint(run.source / "best.npz", value)
        assert outcomes(run.watch()) == {"best": "published"}


def test_converting_with_a_template_waits_and_checks_too(run):
    run.write(1)
    assert run.watch(convert="zarr").converted[0].answers == "unchecked"
    run.answer(1, 7)
    run.write(2)
    report = run.watch(convert="zarr")
    assert "ckpt-1 was written from it before" in report.refused[0].reason
    assert report.waiting == ("ckpt-2.npz",)
    assert outcomes(run.watch(convert="zarr", answers_timeout=0)) == {"ckpt-2": "refused"}
    run.answer(2)
    assert run.watch(convert="zarr").converted[0].answers == "passed"
    run.write(3)
    assert run.watch(convert="zarr", gates=sf.Gates(waive="answers")).converted[0].step == 3


@pytest.mark.parametrize("convert", [None, "zarr"])
def test_unusable_answers_refuse_their_checkpoint_and_end_no_watch(run, convert):
    write_checkpoint(run.source / "step-1/model.npz", 1)
    (run.source / "step-1.answers").write(b"These are notes, and no zip file.")
    (refused,) = run.watch(convert=convert).handled
    assert (refused.outcome, "step-1.answers" in refused.reason) == ("refused", True)


def test_answers_that_vanish_after_the_listing_let_nothing_go_unchecked(run):
    run.write(1)
    run.answer(1, 7)
    report = run.watch(before=lambda checkpoint: checkpoint.answers_file.remove())
    assert outcomes(report) == {"ckpt-1": "refused"}


@pytest.mark.parametrize("late", [False, True])
def test_the_answers_of_a_steps_folder_count_for_the_one_export_in_it(run, late):
    export(run.folder / "step-5/export", 5)
    if late:
        assert outcomes(run.watch()) == {"step-5/export": "published"}
    write_answers(run.source / "step-5", 7)
    assert "is not as in" in run.watch().refused[0].reason
