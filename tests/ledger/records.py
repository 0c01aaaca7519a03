"""Records as the server makes them, and a ledger to put them in."""

import asyncio
import itertools
import time
from hashlib import sha256

from trimproxy.content import Usage
from trimproxy.ledger import conversations, reading
from trimproxy.ledger.ledger import Ledger, catch_up
from trimproxy.ledger.record import Lineage, Record
from trimproxy.policy.rules import Route
from trimproxy.policy.schema import ModelPolicy, Price, Upstream
from trimproxy.store.database import Store

PRICE = Price(input=10, output=40, cache_read=1, cache_write=12.5)
_ticks = itertools.count()


def route(model="m", price=PRICE, url="http://127.0.0.1:1/v1", entry="m*"):
    return Route(model, entry, ModelPolicy(price=price), Upstream(url))


def record(history="hi", before=100, after=None, tenant="team", **fields):
    """`history` is the user's messages, with a space for each answer between them."""
    said = history.split()
    own, *earlier = (sha256(repr((tenant, said[:n])).encode()).digest() for n in range(len(said), 0, -1))
    after = before if after is None else after
    usual = {
        "at": time.time() + next(_ticks) * 1e-6,
        "seconds": 0,
        "user": None,
        "session": None,
        "api": "chat",
        "route": route(),
        "status": 200,
        "usage": Usage(after, 10) if fields.get("status", 200) < 400 else Usage(),
    }
    lineage = Lineage(own, tuple(earlier[:3]))
    return Record(tenant=tenant, lineage=lineage, tokens_before=before, tokens_after=after, **usual | fields)


def turns(topic, count, **fields):
    return [record(" ".join(["hi", *[topic] * turn]), 100 * (turn + 1), **fields) for turn in range(count)]


def growing(count, first=500, added=500, hit_rate=1, written=False, topic="a", **fields):
    """One conversation's records, untrimmed."""
    records = []
    for turn in range(count):
        size = first + turn * added
        cached = int(hit_rate * (size - added)) if turn else 0
        usage = Usage(size, 10, cached, size - cached if written else 0)
        records.append(record(" ".join([topic] * (turn + 1)), size, usage=usage, **fields))
    return records


class Books:
    """One worker's store and ledger, driven without `await`."""

    def __init__(self, location, days=90):
        self.location, self.store = location, Store(location)
        self.ledger = Ledger(self.store, days)

    def write(self, *records):
        for each in records:
            self.ledger.record(each)
        asyncio.run(self.ledger.flush())

    def read(self, reader, *arguments):
        asyncio.run(catch_up(self.store, wait=True))
        return self.store.run_sync(lambda connection: reader(connection, *arguments))

    def total(self):
        return self.read(reading.total, 0, 86_400)

    def conversations(self, since=0, order="cost", limit=None):
        return self.read(lambda c: list(conversations.listed(c, since, conversations.spread(c, since), order, limit)))

    def sizes(self):
        return sorted(row["requests"] for row in self.conversations())
