"""A staged roll-out, without Prefect: every run starts from the log alone."""

import itertools
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import savedflow as sf
from savedflow.jobs.runner import THREADS
from savedflow.jobs.stages import roll_out
from savedflow.releases.causes import Cause
from savedflow.releases.rollouts.stages import Rollout, Stage, find_step
from savedflow.releases.rollouts.stepping import Answer, take_step
from savedflow.serializer.errors import InvalidArgumentError
from support.versions import EXAMPLES, children, publish, score

YES, NO = Answer(True, Cause("Ada", "Looks right")), Answer(False, Cause("Ada", "Not on Friday"))
CANARY, PROD, ASKING = Stage("canary"), Stage("prod"), Stage("prod", approval=True)


def rollout(base, *stages, **options):
    return Rollout(sf.Location(base), "scorer", stages, durable=False, **options)


def run(base, *stages, answer=None, **options):
    step = roll_out(THREADS, rollout(base, *stages, **options), lambda _: answer)
    return step and (step.ending or step.action, step.version)


def labels(base):
    return sf.history(base).labels


def story(base):
    """Since version 2 was published."""
    events = [(e.action, e.label, e.version) for e in reversed(sf.history(base).events)]
    return events[events.index(("publish", None, 2)) + 1 :]


def healthy(candidate):
    return {"errors": candidate.version / 100}


def unhealthy(candidate):
    raise ValueError(f"Version {candidate.version} has 9% errors.")


@pytest.fixture
def base(tmp_path):
    """Version 1 has both labels, and version 2 is new."""
    publish(1, tmp_path)
    assert run(tmp_path, CANARY, PROD) == ("done", 1)
    publish(2, tmp_path)
    return tmp_path


def test_a_version_waits_is_checked_and_is_approved(base, monkeypatch):
    seen = []
    checks = [lambda it: seen.append((it.version, score(it.model), score(it.live.model))), healthy]
    stages = Stage("canary", 3600, checks), ASKING
    assert [run(base, *stages, answer=YES) for _ in range(2)] == [("wait", 2)] * 2
    assert (labels(base), seen) == ({"canary": 2, "prod": 1}, [])
    until = find_step(rollout(base, *stages)).until
    monkeypatch.setattr(time, "time", lambda: until)
    assert [run(base, *stages) for _ in range(2)] == [("ask", 2)] * 2
    assert (labels(base), seen) == ({"canary": 2, "prod": 1}, [(2, 2, 1)])
    assert run(base, *stages, answer=YES) == ("done", 2)
    assert (labels(base), run(base, *stages)) == ({"canary": 2, "prod": 2}, None)
    assert story(base) == [
        ("hold", None, 2),
        ("promote", "canary", 2),
        ("pass", "canary", 2),
        ("approve", "prod", 2),
        ("promote", "prod", 2),
        ("release", None, 2),
    ]
    approval = sf.history(base).events[2]
    assert (approval.actor, approval.reason) == ("Ada", "Looks right")


@pytest.mark.parametrize(
    ("stages", "words"),
    [
        ([Stage("canary", checks=[unhealthy]), PROD], "failed at canary. unhealthy: ValueError"),
        ([CANARY, Stage("prod", checks=[healthy, lambda _: False])], "It returned False"),
        ([CANARY, ASKING], "was rejected for prod. Not on Friday"),
        ([Stage("canary", approval=True), PROD], "was rejected for canary"),
    ],
)
def test_a_failure_returns_every_label_for_good(base, stages, words):
    assert run(base, *stages, answer=NO) == ("returned", 2)
    assert labels(base) == {"canary": 1, "prod": 1}
    assert words in sf.history(base).events[0].reason
    assert run(base, CANARY, PROD) is None
    publish(3, base)
    assert run(base, CANARY, PROD) == ("done", 3)


def test_a_gate_that_refuses_a_move_returns_the_version(base):
    sf.promote(base, 2, "canary")
    assert run(base, CANARY, PROD, gates=sf.Gates(EXAMPLES, tolerance=0.1)) == ("returned", 2)
    assert labels(base) == {"canary": 1, "prod": 1}
    assert "failed at prod. tolerance:" in sf.history(base).events[0].reason


@pytest.mark.parametrize(
    "spoil", [shutil.rmtree, lambda folder: (folder / "variables/variables.index").unlink()]
)
def test_a_candidate_that_is_lost_or_damaged_is_returned(base, spoil):
    run(base, CANARY, ASKING)
    spoil(base / "2")
    assert run(base, CANARY, ASKING, answer=YES) == ("returned", 2)
    assert labels(base) == {"canary": 1, "prod": 1}


def test_retention_keeps_the_candidate_and_the_newest_goes_next(base):
    stages = Stage("canary", approval=True), PROD
    assert run(base, *stages) == ("ask", 2)
    for value in (3, 4):
        publish(value, base, keep=1)
    assert (run(base, *stages), children(base)) == (("ask", 2), ["1", "2", "4"])
    assert [run(base, *stages, answer=YES) for _ in range(3)] == [("done", 2), ("done", 4), None]


def test_a_new_version_is_compared_with_a_label_that_it_does_not_get(base):
    gates = sf.Gates(EXAMPLES, tolerance=0.1)
    report = publish(1.01, base, gates=gates, label="prod", move_label=False)
    assert (report.version, report.previous, labels(base)["prod"]) == (3, 1, 1)


@pytest.mark.parametrize(
    ("meddle", "left"),
    [
        (lambda base: sf.promote(base, 3, "prod"), {"canary": 2, "prod": 3}),
        (lambda base: sf.rollback(base, label="canary"), {"canary": 1, "prod": 1}),
    ],
)
def test_a_stale_approval_moves_no_label(base, meddle, left):
    run(base, CANARY, ASKING)
    publish(3, base)

    def late(step):
        meddle(base)
        return YES

    assert roll_out(THREADS, rollout(base, CANARY, ASKING), late).ending == "stopped"
    assert labels(base) == left
    assert "approve" not in [action for action, *_ in story(base)]


def test_a_rollback_during_the_last_gates_stops_the_move(base):
    sf.promote(base, 2, "canary")
    gates = sf.Gates(checks=[lambda _: bool(sf.rollback(base, label="canary"))])
    assert run(base, CANARY, PROD, gates=gates) == ("stopped", 2)
    assert labels(base) == {"canary": 1, "prod": 1}


def test_a_version_that_was_rolled_back_is_not_promoted_again(base):
    assert run(base, CANARY, PROD) == ("done", 2)
    sf.rollback(base, label="prod")
    assert (run(base, CANARY, PROD), labels(base)) == (None, {"canary": 2, "prod": 1})


@pytest.mark.parametrize("answer", [YES, NO])
def test_stops_repeats_and_rivals_leave_the_same_story(base, tmp_path_factory, answer):
    stages = Stage("canary", checks=[healthy]), ASKING
    alone, raced = (shutil.copytree(base, tmp_path_factory.mktemp("copy") / "b") for _ in range(2))
    run(alone, *stages, answer=answer)
    with ThreadPoolExecutor(4) as pool:
        [*pool.map(lambda _: run(raced, *stages, answer=answer), range(4))]
    taken = []
    while step := find_step(rollout(base, *stages)):
        taken.append((step, answer if step.action == "ask" else None))
        done = [take_step(rollout(base, *stages), it, "me", given) for it, given in taken]
        assert done == [*itertools.repeat(False, len(taken) - 1), True]
    assert story(base) == story(raced) == story(alone)


def test_a_candidate_whose_late_answers_fail_is_returned_at_once(base, tmp_path_factory):
    stages, source = (Stage("canary", 3600), ASKING), tmp_path_factory.mktemp("run") / "model"
    assert run(base, *stages) == ("wait", 2)
    sf.convert(base / "2", source, durable=False)
    sf.record_answers(source, [[1.0, 0, 0], [0, 2.0, 0]], [[5.0], [10.0]])
    with pytest.raises(sf.RefusedError, match=r"(?s)being served.*rollback --label canary"):
        sf.publish(source, base, label="prod", move_label=False)
    assert (run(base, *stages), labels(base)) == (("returned", 2), {"canary": 1, "prod": 1})


def test_a_label_with_nowhere_to_return_to_says_what_its_servers_keep(base, tmp_path_factory):
    assert run(base, Stage("new", checks=[unhealthy]), PROD) == ("returned", 2)
    assert "new had no version to return to" in sf.history(base).events[0].reason
    with pytest.raises(InvalidArgumentError, match="taken off version 2, and is on none"):
        sf.sync(base, tmp_path_factory.mktemp("server"), label="new")
