"""Azure and Google Cloud Storage, on their emulators."""

import pytest

from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.storage.location import Location
from support.contract import ObjectStoreContract
from support.stores import empty_store
from support.web import serve


class TestAzure(ObjectStoreContract):
    @pytest.fixture
    def store(self, request):
        return empty_store("az", request)

    @pytest.mark.parametrize("name", ["run#2", "why?", "run /file"])
    def test_a_name_that_would_be_lost_is_refused(self, store, name):
        with pytest.raises(InvalidArgumentError, match="Rename"):
            (store / name).write(b"x")
        assert store.walk() == {}


class TestGoogle(ObjectStoreContract):
    @pytest.fixture
    def store(self, request):
        return empty_store("gs", request)

    # The emulator ignores preconditions, so these show only what we ask and how we take a refusal.
    test_of_rival_creators_one_wins = None

    def test_create_never_replaces(self, store, tmp_path):
        with serve(tmp_path, failures=[412]) as site:
            options = {**store.storage_options, "endpoint_url": site.url}
            assert not Location(f"{store.url}/record", options).create(b"second")
        assert "ifGenerationMatch=0" in site.requests[0]

    def test_a_failed_write_leaves_the_old_file(self, store):
        """Only a small one: the emulator cannot cancel an upload, and gcsfs keeps asking it to."""
        super().test_a_failed_write_leaves_the_old_file(store, 10)
