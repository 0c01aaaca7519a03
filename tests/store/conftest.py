import pytest

from trimproxy.store import errors
from trimproxy.store.database import Store


@pytest.fixture
def connect():
    """Makes stores, as separate workers would, and closes them."""
    stores = []

    def make(location):
        stores.append(Store(str(location)))
        return stores[-1]

    yield make
    for store in stores:
        store.close()


@pytest.fixture
def no_pause(monkeypatch):
    monkeypatch.setattr(errors, "PAUSE_SECONDS", 0)
