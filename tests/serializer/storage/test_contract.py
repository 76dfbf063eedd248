import pytest

from support.contract import StoreContract
from support.stores import LOCAL_KINDS, empty_store


class TestLocalStores(StoreContract):
    @pytest.fixture(params=[*LOCAL_KINDS, "dir"])
    def store(self, request):
        return empty_store(request.param, request)
