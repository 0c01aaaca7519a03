import asyncio
import threading
from asyncio import run
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from sqlalchemy import select

from tests.postgres import PASSWORD
from trimproxy.memory.facts import Facts
from trimproxy.store import schema
from trimproxy.store.errors import Rejected, StoreDown
from trimproxy.store.statements import add_to_counter


def add(store, timeout=1.0):
    return store.run(lambda connection: add_to_counter(connection, "n", 1), write=True, timeout=timeout)


def read(store):
    return store.run(lambda connection: connection.scalar(select(schema.counters.c.value)))


@contextmanager
def locked_by(other):
    held, done = threading.Event(), threading.Event()

    def hold(connection):
        add_to_counter(connection, "n", 0)
        held.set()
        done.wait(30)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(other.run_sync, hold, write=True)
        assert held.wait(30)
        try:
            yield
        finally:
            done.set()


def test_a_lock_stops_writes_but_not_reads_or_the_loop(store, store_location, connect, no_pause):
    async def meanwhile():
        writing = asyncio.create_task(add(store, 0.3))
        await asyncio.sleep(0)
        assert not writing.done()
        assert await read(store) == 1
        with pytest.raises(StoreDown):
            await writing
        assert await read(store) == 1

    run(add(store))
    with locked_by(connect(store_location)):
        run(meanwhile())
    assert run(add(store)) == 2, "the write that was given up must not land later"


def test_a_store_known_to_be_down_is_not_asked(store, store_location, connect):
    with locked_by(connect(store_location)), pytest.raises(StoreDown):
        run(add(store, 0.05))
    asked = []
    with pytest.raises(StoreDown):
        run(store.run(asked.append, write=True))
    assert not asked


class JumpingLoop(asyncio.SelectorEventLoop):
    """Its clock moves only when a test moves it."""

    now = 0.0

    def time(self):
        return self.now


@pytest.mark.parametrize(("stalls", "is_blamed"), [(3, False), (4, True)])
def test_a_stalled_process_does_not_blame_the_store_until_its_fourth_stall(connect, tmp_path, stalls, is_blamed):
    store, resumed = connect(tmp_path / "s.sqlite"), threading.Event()

    async def let_others_run():
        for _ in range(10):
            await asyncio.sleep(0)

    async def stalled():
        reading = asyncio.create_task(store.run(lambda connection: resumed.wait(30), timeout=60))
        for _ in range(stalls):
            await let_others_run()
            asyncio.get_running_loop().now += 3600
        await let_others_run()
        resumed.set()
        return await asyncio.gather(reading, return_exceptions=True)

    with asyncio.Runner(loop_factory=JumpingLoop) as runner:
        [result] = runner.run(stalled())
    assert isinstance(result, StoreDown) if is_blamed else result is True


def test_a_full_file_refuses_writes_and_keeps_what_it_has(connect, tmp_path, no_pause):
    store = connect(tmp_path / "s.sqlite")

    def overfill(connection):
        connection.exec_driver_sql("PRAGMA max_page_count = 200").close()  # fails as a full disk does
        add_to_counter(connection, "n", 1)
        connection.execute(schema.summaries.insert().values(key=b"k", used=0, text="private" * 300_000))

    run(add(store))
    with pytest.raises(StoreDown, match="full") as error:
        run(store.run(overfill, write=True))
    assert "private" not in str(error.value)
    assert run(read(store)) == 1
    assert run(add(store)) == 2


def test_a_file_that_is_gone_takes_no_writes_until_it_is_back(connect, tmp_path, no_pause):
    store = connect(tmp_path / "here" / "s.sqlite")
    run(add(store))
    (tmp_path / "here").rename(tmp_path / "away")
    for _ in range(2):
        with pytest.raises(StoreDown, match="is gone"):
            run(add(store))
    (tmp_path / "away").rename(tmp_path / "here")
    assert run(add(store)) == 2


def test_a_server_that_goes_and_comes_back_is_logged_once(connect, postgres, postgres_url, no_pause, caplog):
    store, idle, late = (connect(postgres_url) for _ in range(3))
    run(add(store))
    run(read(idle))
    postgres.stop()
    for call in (read, add, read):
        with pytest.raises(StoreDown):
            run(call(store))
    assert len(caplog.messages) == 1
    run(late.open())
    postgres.start()
    assert [run(add(each)) for each in (store, idle, late)] == [2, 3, 4]
    assert [message.endswith("is back.") and "without" not in message for message in caplog.messages].count(True) == 2
    assert PASSWORD not in caplog.text


def test_only_one_request_waits_to_see_whether_the_store_is_back(connect, tmp_path, no_pause):
    facts = Facts(connect(tmp_path / "here" / "s.sqlite"))

    async def two_requests():
        return await asyncio.gather(facts.text("t", "u"), facts.text("t", "u"), return_exceptions=True)

    assert run(two_requests()) == [None, None]
    (tmp_path / "here").rename(tmp_path / "away")
    assert [type(result) for result in run(two_requests())] == [StoreDown, StoreDown]
    (tmp_path / "away").rename(tmp_path / "here")
    waited, refused = run(two_requests())
    assert waited is None
    assert isinstance(refused, StoreDown)
    assert run(two_requests()) == [None, None]


def test_a_rejected_value_is_not_an_outage(store):
    twice = schema.counters.insert().values([{"name": "private", "value": 1}] * 2)
    with pytest.raises(Rejected) as error:
        run(store.run(lambda connection: connection.execute(twice), write=True))
    assert "private" not in str(error.value)
    assert run(add(store)) == 1
