"""Labels: moving them, what they protect, and who reads them."""

import getpass
import socket

import numpy as np
import pytest

import savedflow as sf
from savedflow.releases.glance import glance
from savedflow.releases.request import PromoteRequest, RollbackRequest
from savedflow.releases.rollouts import promoting, returning
from savedflow.serializer import errors
from support.versions import EXAMPLES, Scorer, children, publish, score


class Renamed(Scorer):
    """No client of a ``Scorer`` could use it."""

    @sf.function(input_signature=[sf.TensorSpec([None, 3], "float32")])
    def __call__(self, x):
        return {"logit": x @ self.w}


@pytest.fixture
def base(tmp_path):
    """Versions 1 to 3, which answer their numbers."""
    for number in (1, 2, 3):
        publish(number, tmp_path / "base", metrics={"auc": number / 10})
    return sf.Location(tmp_path / "base")


def promote(base, version, label="prod", **options):
    return sf.promote(base, version, label, durable=False, **options)


def labels(base):
    return sf.history(base).labels


def story(base):
    return [(event.action, event.label, event.version) for event in sf.history(base).events][::-1]


def test_a_promotion_adds_one_record_and_changes_nothing_else(base):
    before = base.walk()
    report = promote(base, 2)
    assert (report.outcome, report.version, report.previous) == ("promoted", 2, None)
    after = base.walk()
    del after["_log/00000004.pb"]
    assert after == before
    assert promote(base, "2").outcome == "unchanged"
    assert promote(base, "prod", "eu").version == 2
    assert labels(base) == {"prod": 2, "eu": 2}


def test_load_follows_a_label_and_warns_without_one(base, caplog):
    assert score(base) == 3
    promote(base, 1)
    assert score(sf.load(base, label="prod")) == 1
    assert not caplog.text
    assert score(base) == 3
    assert "takes the highest version" in caplog.text
    assert "prod (version 1)" in caplog.text


def test_a_damaged_version_gets_no_label(base):
    (shard,) = (
        base / "2/variables" / name for name in (base / "2/variables").list() if "data" in name
    )
    shard.write(bytes(len(shard.read())))
    with pytest.raises(errors.CorruptModelError, match=shard.name):
        promote(base, 2)
    assert labels(base) == {}


def test_a_promotion_is_compared_with_the_version_that_the_label_leaves(base):
    sf.publish(Renamed(4), base, gates={"waive": ["compatibility"]})
    promote(base, 1)
    with pytest.raises(sf.RefusedError, match=r"(?s)stays on version 1.*no longer returns 'score'"):
        promote(base, 4)
    with pytest.raises(sf.RefusedError, match="tolerance"):
        promote(base, 3, gates=sf.Gates(EXAMPLES, tolerance=1.5))
    with pytest.raises(sf.RefusedError, match="has no answers"):
        promote(base, 3, gates=sf.Gates(answers="required"))

    def gain(candidate):
        return candidate.metrics["auc"] - candidate.live.metrics["auc"]

    report = promote(base, 2, gates=sf.Gates(EXAMPLES, tolerance=1.5, checks=[gain]))
    assert report.metrics == pytest.approx({"auc": 0.2, "gain": 0.1})
    assert promote(base, 4, gates={"waive": ["compatibility"]}).previous == 2


def test_a_move_that_a_rival_overtakes_is_compared_again(base):
    promote(base, 1)
    seen = []

    def rival(candidate):
        seen.append(score(candidate.live.model))
        if len(seen) == 1:
            promote(base, 2)

    assert promote(base, 3, gates=sf.Gates(checks=[rival])).previous == 2
    assert seen == [1, 2]


def test_publishing_compares_with_the_label_and_not_with_a_rejected_canary(base):
    promote(base, 3, "canary")
    sf.publish(Renamed(4), base, label="canary", gates={"waive": ["compatibility"]})
    sf.rollback(base, label="canary")
    with pytest.raises(sf.RefusedError, match="compatibility"):
        publish(5, base)
    report = publish(5, base, label="canary")
    assert (report.version, report.previous, report.labelled) == (5, 3, True)
    assert labels(base) == {"canary": 5}


def test_the_first_label_is_compared_with_what_servers_have(base):
    with pytest.raises(sf.RefusedError, match="compatibility"):
        sf.publish(Renamed(4), base, label="canary")


def test_publishing_again_completes_the_move_but_does_not_undo_a_rollback(base):
    promote(base, 2)
    report = publish(3, base, label="prod")
    assert (report.outcome, report.labelled, labels(base)) == ("unchanged", True, {"prod": 3})
    sf.rollback(base, label="prod")
    report = publish(3, base, label="prod")
    assert (report.labelled, labels(base)) == (False, {"prod": 2})
    assert "was taken off version 3" in report.reason


def test_a_label_goes_back_along_its_trail_and_nothing_is_deleted(base):
    for version in (1, 3, 2):
        promote(base, version)
    report = sf.rollback(base, label="prod")
    assert (report.live, report.previous, report.withdrawn) == (3, 2, ())
    assert sf.rollback(base, label="prod").live == 1
    with pytest.raises(errors.InvalidArgumentError, match="no earlier one"):
        sf.rollback(base, label="prod")
    assert sf.rollback(base, label="prod", to=2).live == 2
    assert children(base) == ["1", "2", "3"]


def test_two_who_roll_back_at_once_go_back_one_version(base):
    for version in (1, 2, 3):
        promote(base, version)
    slow, slower = (returning.plan_return(RollbackRequest(base), "prod") for _ in range(2))
    sf.rollback(base, label="prod")
    assert (returning.return_label(slow).previous, labels(base)) == (None, {"prod": 2})
    promote(base, 1)
    with pytest.raises(errors.ConflictError, match="moved off version 3"):
        returning.return_label(slower)


def test_retention_keeps_each_labels_version_and_the_one_before(base):
    for version in (1, 2, 3):
        promote(base, version)
    publish(4, base)
    assert publish(5, base, keep=1).retired == (1, 4)
    assert sf.rollback(base, label="prod").live == 2
    assert publish(6, base, keep=1).retired == (3, 5)


def test_a_version_that_is_retired_during_its_promotion_gets_no_label(base):
    plan = promoting.plan_promotion(PromoteRequest(base, 1, "prod"))
    publish(4, base, keep=2)
    with pytest.raises(errors.InvalidArgumentError, match=r"no version 1\. Its versions are: 3, 4"):
        promoting.move_label(plan)


def test_a_plain_rollback_never_removes_a_labelled_version(base):
    for version in (1, 3):
        promote(base, version)
    with pytest.raises(errors.InvalidArgumentError, match="has the label 'prod'"):
        sf.rollback(base)
    promote(base, 2)
    assert sf.rollback(base).withdrawn == (3,)
    assert sf.rollback(base, label="prod").live == 1


@pytest.mark.parametrize("label", ["7", "", " prod", "a/b", "1e3", "prod\n", "é", "x" * 65, 7])
def test_a_label_is_a_plain_word(tmp_path, label):
    for call in (
        lambda: sf.promote(tmp_path, 1, label),
        lambda: publish(1, tmp_path, label=label),
        lambda: sf.rollback(tmp_path, label=label),
        lambda: sf.load(tmp_path, label=label),
        lambda: sf.sync(tmp_path / "a", tmp_path / "b", label=label),
    ):
        with pytest.raises(errors.InvalidArgumentError, match=r"plain word|must be a string"):
            call()
    assert not [*tmp_path.iterdir()]


def test_an_unknown_label_or_version_lists_those_that_exist(base, tmp_path):
    promote(base, np.int64(2))
    for call in (
        lambda: promote(base, "prud", "eu"),
        lambda: sf.rollback(base, label="prud"),
        lambda: sf.load(base, label="prud"),
        lambda: sf.sync(base, tmp_path / "mirror", label="prud"),
    ):
        with pytest.raises(errors.InvalidArgumentError, match=r"'prod'\?.*prod \(version 2\)"):
            call()
    with pytest.raises(errors.InvalidArgumentError, match="Its versions are: 1, 2, 3"):
        promote(base, 9)
    for call in (lambda: promote(base, 3, "Prod"), lambda: publish(4, base, label="PROD")):
        with pytest.raises(errors.InvalidArgumentError, match="only in case"):
            call()
    assert children(base) == ["1", "2", "3"]


def test_publishing_moves_a_label_only_forwards(base):
    def advance(version, label="prod"):
        return publish(version, base, label=label).labelled

    assert [advance(version) for version in (2, 2, 1, 3)] == [True, True, False, True]
    sf.rollback(base, label="prod")
    assert (advance(3), advance(3, "eu")) == (False, True)
    assert promote(base, 3).outcome == "promoted"


def test_the_timeline_says_who_did_what_and_why(base):
    promote(base, 2, actor="ann", reason="Looks good")
    sf.pin(base, 1, reason="For the audit")
    with pytest.raises(sf.RefusedError):
        publish(np.nan, base, label="prod", actor="bob")
    publish(4, base, label="prod", keep=1, reason="Weekly")
    sf.rollback(base, label="prod", actor="cy", reason="Paged")
    sf.rollback(base)
    assert story(base)[3:] == [
        ("promote", "prod", 2),
        ("pin", None, 1),
        ("refuse", "prod", None),
        ("publish", None, 4),
        ("promote", "prod", 4),
        ("retire", None, 3),
        ("rollback", "prod", 2),
        ("rollback", None, 2),
    ]
    me, events = f"{getpass.getuser()}@{socket.gethostname()}", sf.history(base).events[::-1][3:]
    assert [e.actor for e in events] == ["ann", me, "bob", me, me, me, "cy", me]
    reasons = [event.reason for event in events]
    assert reasons.pop(2).startswith("finite: ")
    assert reasons == [
        "Looks good",
        "For the audit",
        "Weekly",
        "Weekly",
        "",
        "Paged",
        "",
    ]
    assert (events[-2].previous, events[-1].removed) == (4, (4,))
    seen = glance(base)
    assert (seen.live, seen.labels, seen.refusal) == (2, {"prod": 2}, events[2])
    assert seen.published == pytest.approx(
        np.datetime64(events[3].time[:23]).astype(int) / 1000, abs=1e-3
    )


def test_a_rollback_is_no_way_around_the_gates(base):
    promote(base, 2)
    with pytest.raises(errors.InvalidArgumentError, match=r"no rollback.*savedflow promote"):
        sf.rollback(base, label="prod", to=3)
    assert sf.rollback(base, label="prod", to=1).live == 1


def test_a_new_version_never_inherits_the_label_of_someone_elses(base):
    sf.convert(base / "1", base / "4", layout="savedmodel", durable=False)
    promote(base, 4)
    (base / "4").remove_tree()
    assert publish(9, base, label="canary").version == 5
