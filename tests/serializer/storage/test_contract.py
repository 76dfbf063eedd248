from support.contract import StoreContract
from support.stores import store  # noqa: F401


class TestLocalStores(StoreContract):
    pass
