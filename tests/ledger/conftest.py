import pytest

from tests.ledger.records import Books
from trimproxy.ledger import booking


@pytest.fixture
def open_books(monkeypatch):
    monkeypatch.setattr(booking, "HOLD_SECONDS", 0.02)
    opened = []

    def open_(location, days=90):
        opened.append(Books(str(location), days))
        return opened[-1]

    yield open_
    for books in opened:
        books.store.close()


@pytest.fixture
def books(open_books, tmp_path):
    return open_books(tmp_path / "store.sqlite")


@pytest.fixture
def each_books(open_books, store_location):
    """Once on SQLite and once on PostgreSQL."""
    return open_books(store_location)
