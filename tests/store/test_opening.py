import sqlite3
import stat
from asyncio import run
from contextlib import closing

import pytest
from sqlalchemy import select, text

from tests.postgres import PASSWORD
from trimproxy.refusal import SetupError
from trimproxy.store import migrations, schema
from trimproxy.store.database import Store
from trimproxy.store.errors import StoreDown
from trimproxy.store.summaries import StoredSummaries


def version(store):
    return store.run_sync(lambda connection: connection.execute(select(schema.versions.c.version)).scalar_one())


def add_column(connection):
    connection.execute(text("ALTER TABLE summaries ADD COLUMN language TEXT"))


def test_the_files_are_private(connect, tmp_path):
    folder = tmp_path / "a b?c#d%20é"
    run(StoredSummaries(connect(folder / "s.sqlite")).put(b"k", "text"))
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}
    assert modes == {"s.sqlite": 0o600, "s.sqlite-wal": 0o600, "s.sqlite-shm": 0o600}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_an_empty_file_is_taken_and_made_private(connect, tmp_path):
    path = tmp_path / "s.sqlite"
    path.touch(0o644)
    assert version(connect(path)) == migrations.current_version()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize("content", [b"\n", b"models: {}\n" * 500])
def test_another_file_is_refused_and_left_alone(connect, tmp_path, content):
    path = tmp_path / "policies.yaml"
    path.write_bytes(content)
    with pytest.raises(SetupError, match="`store`"):
        run(connect(path).open())
    assert path.read_bytes() == content


def test_another_programs_database_is_refused_and_left_alone(connect, tmp_path):
    path = tmp_path / "shop.sqlite"
    with closing(sqlite3.connect(path)) as other:
        other.execute("CREATE TABLE orders (id)")
    before = path.read_bytes()
    with pytest.raises(SetupError, match="another program's table 'orders'"):
        run(connect(path).open())
    assert path.read_bytes() == before


def test_a_path_that_cannot_be_a_file_is_refused(connect, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SetupError, match="is not a file"):
        run(connect(tmp_path).open())
    with pytest.raises(SetupError, match="Cannot create"):
        run(connect(tmp_path / "file" / "s.sqlite").open())


@pytest.mark.parametrize(
    "url", ["mysql://u:secret@db/x", "sqlite:///x", "postgresql://u:se@cret@db/x", "postgresql://u:secret@db:port/x"]
)
def test_a_bad_url_is_refused_without_repeating_it(url):
    with pytest.raises(SetupError, match="postgresql://user:password") as error:
        Store(url)
    assert "cret" not in str(error.value)


def test_a_wrong_password_or_database_stops_the_start(connect, postgres):
    for url in (postgres.url("absent"), postgres.url("postgres").replace(PASSWORD, PASSWORD + "x")):
        with pytest.raises(SetupError, match="Cannot use the store") as error:
            run(connect(url).open())
        assert not isinstance(error.value, StoreDown)
        assert PASSWORD not in str(error.value)


def test_an_older_store_is_migrated_once_and_keeps_its_rows(store, store_location, connect, monkeypatch):
    run(StoredSummaries(store).put(b"k", "kept"))
    before = version(store)
    monkeypatch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, add_column])
    assert version(connect(store_location)) == version(connect(store_location)) == before + 1
    assert store.run_sync(lambda connection: connection.execute(text("SELECT language FROM summaries")).all()) == [
        (None,)
    ]


def test_a_failed_migration_changes_nothing(store, store_location, connect, monkeypatch):
    before, steps = version(store), migrations.MIGRATIONS
    monkeypatch.setattr(migrations, "MIGRATIONS", [*steps, add_column, add_column])
    with pytest.raises(SetupError):
        version(connect(store_location))
    assert version(store) == before
    monkeypatch.setattr(migrations, "MIGRATIONS", [*steps, add_column])
    assert version(connect(store_location)) == before + 1


def test_a_newer_store_is_refused(store, store_location, connect):
    store.run_sync(lambda connection: connection.execute(schema.versions.update().values(version=999)), write=True)
    with pytest.raises(SetupError, match=r"version 999.*Upgrade trimproxy"):
        run(connect(store_location).open())
