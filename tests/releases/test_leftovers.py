"""What cannot be deleted is a warning, unless a server would go on loading it."""

import contextlib
import logging
import os

import pytest

import savedflow as sf
from savedflow.cli.options import prepare_prefect
from savedflow.releases.mirrors import SyncError
from savedflow.serializer.errors import AccessDeniedError, ConflictError
from savedflow.serializer.storage.location import Location
from support.stores import empty_store
from support.versions import Scorer, children, publish, score


@pytest.fixture(params=["memory", "mounted"])
def base(request):
    place = empty_store(request.param, request)
    for value in (1, 2, 3):
        publish(value, place)
    return place


@contextlib.contextmanager
def undeletable(part, silently=False):
    """Files with ``part`` in their URL stay, and so do their folders."""

    def guarded(place, remove):
        if not any(part in url for url in (place.url, *(f"{place.url}/{p}" for p in place.walk()))):
            remove(place)
        elif not silently:
            raise AccessDeniedError(f"Cannot remove {place}: Access Denied.")

    with pytest.MonkeyPatch.context() as patch:
        for name in ("remove", "remove_tree"):
            real = getattr(Location, name)
            patch.setattr(Location, name, lambda place, real=real: guarded(place, real))
        yield


def test_a_staging_folder_that_stays_is_one_warning(base, caplog):
    with undeletable("/.staging-"):
        assert [publish(value, base).version for value in (4, 5)] == [4, 5]
        assert sf.rollback(base).live == score(base) == 4
        assert not sf.clean(base, idle_hours=0).removed
    assert len(caplog.messages) == len({text.split()[0] for text in caplog.messages}) >= 2
    assert all("is left over" in text and "Access Denied" in text for text in caplog.messages)
    sf.clean(base, idle_hours=0)
    assert children(base) == ["1", "2", "3", "4"]


def test_a_command_that_silences_prefect_still_shows_the_warning(base, monkeypatch, capsys):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(logging.getLogger("savedflow"), "handlers", [])
    prepare_prefect(verbose=False)
    with undeletable("/.staging-"):
        publish(4, base)
    assert "is left over" in capsys.readouterr().err


def test_a_retired_version_that_stays_is_removed_once_it_can_be(base, caplog):
    with undeletable(f"{base.url}/1/"):
        assert publish(4, base, keep=2).retired == (1, 2)
        assert sf.rollback(base).live == 3
        assert children(base) == ["1", "3"]
    assert f"{base}/1 is left over" in caplog.text
    publish(5, base)
    assert children(base) == ["3", "5"]


@pytest.mark.parametrize("for_good", [True, False])
def test_the_remains_of_a_withdrawn_version_do_not_stop_the_next_rollback(base, for_good):
    with undeletable("/3/variables"):
        assert sf.rollback(base).live == 2
    with undeletable("/3/variables") if for_good else contextlib.nullcontext():
        report = sf.rollback(base)
    assert (report.live, report.withdrawn, score(base)) == (1, (2,), 1)


@pytest.mark.parametrize(("silently", "error"), [(False, AccessDeniedError), (True, ConflictError)])
def test_a_rollback_fails_while_a_later_version_would_be_served(base, silently, error):
    with undeletable("/3/saved_model.pb", silently):
        for _ in range(2):
            with pytest.raises(error, match=f"Version 2 is not live.* {base}/3"):
                sf.rollback(base)
    assert sf.rollback(base).live == score(base) == 2


def test_a_failed_rollback_never_exposes_a_version_between_nor_blocks_a_publish(base):
    with undeletable("/2/saved_model.pb"):
        with pytest.raises(AccessDeniedError, match="Version 1 is not live"):
            sf.rollback(base, to=1)
        assert score(base / "3") == 3
        assert publish(4, base).version == score(base) == 4
        assert children(base) == ["1", "2", "4"]


def test_a_mirror_goes_on_beside_a_version_that_stays(base, request):
    mirror = empty_store("mounted", request)
    sf.sync(base, mirror)
    publish(4, base, keep=3)
    with undeletable(f"{mirror.url}/1/"):
        report = sf.sync(base, mirror)
        assert (report.live, report.removed) == (4, ())
    sf.rollback(base)
    with undeletable(f"{mirror.url}/4/"), pytest.raises(SyncError, match="serves version 4"):
        sf.sync(base, mirror)
    assert sf.sync(base, mirror).live == 3
    assert children(mirror) == [".savedflow-sync", "2", "3"]


@pytest.mark.parametrize(("layout", "part"), [("zarr", "/data-"), ("savedmodel", "/.savedflow-")])
def test_a_save_succeeds_although_what_it_replaced_stays(store, layout, part, caplog):
    with undeletable(part):
        for value in (1, 2, 3):
            sf.save(Scorer(value), store / "model", layout=layout, overwrite=True, durable=False)
            assert score(store / "model") == value
    assert "is left over" in caplog.text
