import asyncio
from asyncio import run

from sqlalchemy import func, select

from trimproxy.memory.facts import Facts
from trimproxy.store import schema, summaries
from trimproxy.store.summaries import StoredSummaries

DAY = 86_400


def age(store, days):
    older = schema.summaries.update().values(used=schema.summaries.c.used - days * DAY)
    store.run_sync(lambda connection: connection.execute(older), write=True)


def test_the_first_written_wins(store, store_location, connect):
    replicas = [StoredSummaries(store), *(StoredSummaries(connect(store_location)) for _ in range(2))]

    async def race(key):
        return await asyncio.gather(*(replica.put(key, f"by {at}") for at, replica in enumerate(replicas)))

    for key in (b"a", b"b", b"c"):
        [winner] = set(run(race(key)))
        assert run(replicas[0].put(key, "late")) == winner
        assert run(replicas[1].latest([key])) == (0, winner)


def test_the_latest_of_many_keys_is_found_with_any_text(store):
    stored, keys = StoredSummaries(store), [b"%d" % number for number in range(1200)]
    assert run(stored.latest(keys)) is run(stored.latest([])) is None
    run(stored.put(b"3", "older"))
    run(stored.put(b"150", "नेपाल \0 \ud83d '; --"))
    assert run(stored.latest(keys)) == (150, "नेपाल \0 \ud83d '; --")


def test_one_replica_at_a_time_holds_a_lease(store):
    first, second = StoredSummaries(store), StoredSummaries(store)
    assert run(first.claim(b"k", 60))
    run(second.release(b"k"))
    assert not run(second.claim(b"k", 60))
    run(first.release(b"k"))
    assert run(second.claim(b"k", -1))
    assert run(first.claim(b"k", 60)), "a lease that ran out is free"
    run(first.put(b"k", "done"))
    assert not run(second.claim(b"k", 60))


def test_only_its_holder_renews_a_lease_and_not_after_its_end(store):
    first, second = StoredSummaries(store), StoredSummaries(store)
    assert run(first.claim(b"k", -1))
    run(first.renew(b"k", 60))
    run(second.renew(b"k", -1))
    assert not run(second.claim(b"k", 60))
    run(first.release(b"k"))
    run(first.renew(b"k", 60))
    assert run(second.claim(b"k", 60))


def test_unused_summaries_expire_and_facts_do_not(store, monkeypatch):
    monkeypatch.setattr(summaries, "DELETES_A_TRANSACTION", 2)
    stored, keys = StoredSummaries(store), [b"%d" % number for number in range(6)]
    for key in keys:
        run(stored.put(key, "text"))
    run(stored.claim(b"abandoned", -1))
    run(Facts(store).put("t", "u", {"city": "Ilam"}))
    age(store, 29)
    run(stored.expire())
    assert run(stored.latest(keys[:1])) == (0, "text")
    age(store, 2)
    run(stored.expire())
    assert run(stored.latest(keys)) == (0, "text")
    assert store.run_sync(lambda connection: connection.scalar(select(func.count()).select_from(schema.leases))) == 0
    assert "Ilam" in run(Facts(store).text("t", "u"))
