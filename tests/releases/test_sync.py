import itertools
import os
import shutil

import pytest

import savedflow as sf
from savedflow.releases import labels
from savedflow.releases.log import look, read_state
from savedflow.releases.mirrors import SyncError
from savedflow.releases.request import SyncRequest
from savedflow.releases.syncing import Sync
from savedflow.serializer import errors
from savedflow.serializer.formats import names
from support import models
from support.stores import mount
from support.versions import Scorer, publish, score


def served(folder):
    return sorted(int(name) for name in os.listdir(folder) if name.isdigit())


@pytest.mark.parametrize("mounted", [False, True])
def test_a_mirror_follows_retention_and_rollback(store, tmp_path, monkeypatch, mounted):
    folder = tmp_path / "served"
    if mounted:
        mount(folder, monkeypatch)
    publish(1, store)
    assert sf.sync(store, folder).added == (1,)
    for value in (2, 3):
        publish(value, store, keep=2)
    report = sf.sync(store, folder)
    assert (report.added, report.removed, report.live) == ((2, 3), (1,), 3)
    sf.rollback(store)
    assert sf.sync(store, folder).removed == (3,)
    assert (served(folder), score(folder)) == ([2], 2)
    assert sf.verify(folder).has_manifest
    before = models.tree(folder)
    assert sf.sync(store, folder).added == ()
    assert models.tree(folder) == before


@pytest.mark.parametrize("manifest", [True, False])
def test_a_damaged_version_never_appears_and_the_old_one_stays(tmp_path, manifest):
    base, folder = tmp_path / "base", tmp_path / "served"
    publish(1, base)
    sf.sync(base, folder)
    publish(2, base, keep=1)
    models.flip(next((base / "2/variables").glob("*.data-*")))
    if not manifest:
        (base / "2" / names.SAVED_MODEL_MANIFEST).unlink()
    with pytest.raises(SyncError, match=r"base/2/variables/variables\.data.* is damaged") as caught:
        sf.sync(base, folder)
    assert (served(folder), caught.value.report.live) == ([1], 1)


def test_following_outlasts_an_outage_and_never_empties_the_folder(tmp_path):
    base, folder = tmp_path / "base", tmp_path / "served"
    polls = Sync(SyncRequest(base, folder)).follow(0.001)
    assert "does not exist" in next(polls).problems[0]
    publish(1, base)
    assert next(polls).added == (1,)
    base.rename(tmp_path / "away")
    assert next(polls).problems
    (tmp_path / "away").rename(base)
    shutil.rmtree(base / "1")
    assert "no whole version" in next(polls).problems[0]
    assert served(folder) == [1]
    publish(2, base)
    report = next(polls)
    assert (report.added, report.removed, report.problems) == ((2,), (1,), ())


def test_only_what_sync_wrote_is_removed(tmp_path):
    base, folder = tmp_path / "base", tmp_path / "served"
    sf.save(Scorer(9), folder / "9", layout="savedmodel")
    publish(1, base)
    with pytest.raises(SyncError, match=r"serves version 9, but .* has version 1 live"):
        sf.sync(base, folder)
    assert served(folder) == [1, 9]
    publish(2, tmp_path / "other")
    with pytest.raises(SyncError, match="came from another base path"):
        sf.sync(tmp_path / "other", folder)


def test_a_folder_that_cannot_be_a_mirror_is_refused(tmp_path):
    publish(1, tmp_path / "base")
    publish(1, tmp_path / "other")
    for folder in (tmp_path, tmp_path / "base/copy", tmp_path / "other", "memory://served"):
        with pytest.raises(errors.InvalidArgumentError):
            sf.sync(tmp_path / "base", folder)


def export(value, base):
    """As another tool would: no log and no manifest."""
    sf.save(Scorer(value), base / "1", layout="savedmodel", durable=False)
    (base / "1" / names.SAVED_MODEL_MANIFEST).unlink()


@pytest.mark.parametrize("first", [publish, export])
@pytest.mark.parametrize("again", [publish, export])
def test_a_number_that_now_holds_another_model_is_reported(tmp_path, first, again):
    base, folder = tmp_path / "base", tmp_path / "served"
    first(1, base)
    polls = Sync(SyncRequest(base, folder)).follow(0.001)
    assert next(polls).problems == next(polls).problems == ()
    shutil.rmtree(base)
    again(2, base)
    for report in itertools.islice(polls, 2):
        assert "was made anew" in report.problems[0]


def test_a_remade_base_is_followed_only_where_its_numbers_are_new(tmp_path):
    base, folder = tmp_path / "base", tmp_path / "served"
    for value in (1, 2, 3):
        publish(value, base, keep=2)
    polls = Sync(SyncRequest(base, folder)).follow(0.001)
    next(polls)
    shutil.rmtree(base)
    for value in (11, 12):
        publish(value, base)
    assert next(polls).problems
    assert score(folder) == 3  # and not the first base's version 2
    sf.rollback(base)
    assert next(polls).problems == ()
    assert (served(folder), score(folder)) == ([1], 11)


@pytest.fixture
def pinned(store, tmp_path):
    """A mirror that serves version 3, above 2 and a pinned 1."""
    for value in (1, 2, 3):
        publish(value, store)
    sf.pin(store, 1)
    sf.sync(store, tmp_path / "served")
    return tmp_path / "served"


@pytest.mark.parametrize(("rolled_back", "stays"), [(False, 3), (True, 2)])
def test_the_served_version_stays_while_its_successor_cannot_be_copied(
    store, pinned, rolled_back, stays
):
    if rolled_back:
        sf.rollback(store)
    publish(4, store, keep=1)
    (store / "4/variables/variables.index").write(b"damaged")
    with pytest.raises(SyncError, match="damaged"):
        sf.sync(store, pinned)
    assert served(pinned) == [1, stays]
    sf.rollback(store, to=1)
    assert sf.sync(store, pinned).live == 1


def test_a_version_that_is_arriving_is_no_problem(store, pinned, monkeypatch):
    publish(4, store, keep=1)
    graph, staging = store / "4/saved_model.pb", names.version_staging(read_state(store).find(4).id)
    data = graph.read()
    graph.remove()
    (store / staging / "saved_model.pb").write(data)
    assert sf.sync(store, pinned).live == 3

    def look_then_arrive(*arguments):
        view = look(*arguments)
        graph.write(data)
        return view

    (store / staging).remove_tree()
    monkeypatch.setattr(labels, "look", look_then_arrive)
    assert sf.sync(store, pinned).live == 4
