from asyncio import run

from sqlalchemy import func, select

from trimproxy.store import learnt, learnt_sharing, schema
from trimproxy.store.learnt import Learnt


class Worker(Learnt):
    def __init__(self, store):
        super().__init__()
        self.sync = learnt_sharing.LearntSharing(self, store).sync


def test_workers_share_numbers_and_the_later_wins(store):
    first, second = Worker(store), Worker(store)
    first.put("window", 8192, 60)
    second.put("window", 4096, 60)
    first.put("ratio", 1.25, 60)
    for worker in (second, first, second):
        run(worker.sync())
    assert [(worker.get("window"), worker.get("ratio")) for worker in (first, second)] == [(4096, 1.25)] * 2


def test_numbers_expire_and_need_no_store():
    alone = Learnt()
    alone.put("live", 1, 60)
    alone.put("over", 2, -1)
    alone.put("nan", float("nan"), 60)
    assert [alone.get(key) for key in ("live", "over", "nan")] == [1, None, None]


def test_the_oldest_give_way(store, monkeypatch):
    monkeypatch.setattr(learnt, "MOST_LESSONS", 3)
    monkeypatch.setattr(learnt_sharing, "MOST_LESSONS", 3)
    worker = Worker(store)
    for number in range(5):
        worker.put(str(number), number, 60)
        run(worker.sync())
    assert [worker.get(str(number)) for number in range(5)] == [None, None, 2, 3, 4]
    assert store.run_sync(lambda connection: connection.scalar(select(func.count()).select_from(schema.learnt))) == 3


def test_what_an_outage_missed_is_written_later(connect, postgres, postgres_url, no_pause):
    writer, reader = Worker(connect(postgres_url)), Worker(connect(postgres_url))
    postgres.stop()
    writer.put("window", 8192, 60)
    run(writer.sync())
    postgres.start()
    run(writer.sync())
    run(reader.sync())
    assert reader.get("window") == 8192
