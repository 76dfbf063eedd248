"""Azure and Google buckets with a hierarchical namespace, on stand-ins."""

import pytest

import savedflow as sf
from savedflow.serializer.storage import remote
from support import hierarchical
from support.contract import ObjectStoreContract, sizes
from support.cycle import check_cycle
from support.stores import empty_store
from support.versions import children, publish


@pytest.fixture(params=["az", "gs"])
def protocol(request):
    return request.param


@pytest.fixture
def store(protocol, request):
    return empty_store(f"hierarchical {protocol}", request)


class TestHierarchical(ObjectStoreContract):
    def test_a_folder_outlives_its_files_until_it_is_removed(self, store):
        (store / "a/b/file").write(b"x")
        (store / "a/b/file").remove()
        assert (sizes((store / "a").list()), store.walk()) == ({"b": None}, {})
        (store / "a").remove_tree()
        assert store.list() == {}

    def test_a_file_that_arrives_during_a_removal_keeps_its_folder(self, store, monkeypatch):
        (store / "a/late").write(b"x")
        with monkeypatch.context() as patch:
            patch.setattr(remote.Remote, "list", lambda _: {})
            (store / "a").remove_tree()
        assert set(store.walk()) == {"a/late"}


def test_saving_publishing_rolling_back_and_mirroring(store, tmp_path):
    check_cycle(store, tmp_path / "mirror")


def test_a_publish_takes_no_more_requests_as_the_history_grows(store, protocol):
    requests, counts = hierarchical.server(protocol).requests, []
    for value in range(6):
        requests.clear()
        publish(value, store, keep=1)
        # gcsfs looks for a folder and a file at once, and cancels the slower.
        counts.append(sum(not request.startswith("GetFolder") for request in requests))
    assert counts[5] <= counts[2]
    assert children(store) == ["6"]


def test_empty_folders_of_withdrawn_versions_are_removed(store, protocol):
    for value in (1, 2, 3):
        publish(value, store)
    sf.rollback(store)
    hierarchical.server(protocol).put(f"{store.name}/3/variables", None)
    publish(4, store)
    assert children(store) == ["1", "2", "4"]
