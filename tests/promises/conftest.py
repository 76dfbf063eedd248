import pytest

from support.stores import empty_store


@pytest.fixture(params=["disk", "mounted"])
def kind_of_folder(request):
    return request.param


@pytest.fixture
def folder(kind_of_folder, request):
    return empty_store(kind_of_folder, request)
