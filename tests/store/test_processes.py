import subprocess
import sys
from asyncio import run
from contextlib import ExitStack

from sqlalchemy import select

from trimproxy.memory.facts import Facts
from trimproxy.store import schema

WRITER = """
import asyncio, itertools, sys
from trimproxy.memory.facts import Facts
from trimproxy.store.database import Store
from trimproxy.store.errors import StoreDown

async def main(location, name):
    store = Store(location)
    print("ready", flush=True)
    sys.stdin.readline()
    await store.open()
    for number in itertools.count():
        if number == 10:  # From here on it writes until it is killed. Before, it must not starve the others.
            sys.stdin.readline()
        while not await is_stored(store, f"{name}-{number}"):
            pass
        print(f"{name}-{number}", flush=True)

async def is_stored(store, user):
    try:
        await Facts(store).put("t", user, {"city": "Ilam"})
    except StoreDown:  # On a busy machine, a writer may not get the lock in time.
        return False
    return True

asyncio.run(main(*sys.argv[1:]))
"""


def test_workers_create_one_store_together_and_acknowledged_writes_survive_kill_9(store_location, connect):
    with ExitStack() as stack:
        workers = []
        for name in "abc":
            command = [sys.executable, "-c", WRITER, store_location, name]
            worker = stack.enter_context(subprocess.Popen(command, stdin=-1, stdout=-1, text=True))
            stack.callback(worker.kill)
            workers.append(worker)
        assert [worker.stdout.readline() for worker in workers] == ["ready\n"] * 3
        for worker in workers:
            print("start", file=worker.stdin, flush=True)
        acknowledged = [worker.stdout.readline().strip() for worker in workers for _ in range(10)]
        for worker in workers:
            worker.stdin.close()
        for worker in workers:
            acknowledged.append(worker.stdout.readline().strip())
            worker.kill()
            acknowledged += worker.stdout.read().split()

    store = connect(store_location)
    users = store.run_sync(lambda connection: connection.scalars(select(schema.facts.c.user)).all())
    assert set(acknowledged) <= set(users)
    for user in users:
        run(Facts(store).put("t", user, {}))
    quotas = store.run_sync(lambda connection: connection.execute(select(schema.counters)).all())
    assert quotas == [("facts", 0)], "the quotas must match the rows"
