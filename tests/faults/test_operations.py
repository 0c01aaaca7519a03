"""What an operator does to a proxy that is in use: stop it, and edit its policy."""

import signal
from contextlib import ExitStack
from http.client import IncompleteRead

import pytest

from tests.faults.stopping import STREAMS, begin_streams, refuses_connections
from tests.faults.traffic import Traffic, booked
from tests.faults.wire import DONE, EVENT
from tests.harness import PATIENCE, Proxy, wait_for


def policy_for(wire):
    return {"upstreams": {"up": wire.url}, "defaults": {"upstream": "up", "tokenizer": "chars4", "budget": 600}}


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_lets_streams_finish_and_books_them(serve, wire, workers):
    proxy = serve(policy_for(wire), "--workers", workers)
    with ExitStack() as stack:
        replies, may_finish = begin_streams(stack, proxy, wire)
        proxy.process.terminate()
        wait_for(lambda: refuses_connections(proxy))  # so that a front proxy moves on to another replica
        assert proxy.process.poll() is None
        may_finish.set()
        assert [reply.read() for reply in replies] == [EVENT + DONE] * STREAMS
    assert proxy.process.wait(PATIENCE) in (0, -signal.SIGTERM)
    assert "Traceback" not in proxy.log
    with Proxy(proxy.folder) as restarted:
        assert booked(restarted) == STREAMS


def test_streams_that_outlast_the_grace_are_cut_and_still_booked(serve, wire):
    proxy = serve(policy_for(wire), "--grace", 1)
    with ExitStack() as stack:
        replies, _ = begin_streams(stack, proxy, wire)
        proxy.process.terminate()
        proxy.process.wait(PATIENCE)
        for reply in replies:
            with pytest.raises(IncompleteRead):
                reply.read()
    assert "Traceback" not in proxy.log
    with Proxy(proxy.folder) as restarted:
        assert booked(restarted) == STREAMS


def test_edits_under_load_lose_no_request_and_a_bad_one_changes_nothing(serve):
    def policy(budget):
        return {"defaults": {"upstream": "stub", "tokenizer": "chars4", "budget": budget}}

    def budgets(replies):
        assert all(int(r.headers["x-trim-tokens-after"]) <= int(r.headers["x-trim-budget"]) for r in replies)
        return {reply.headers["x-trim-budget"] for reply in replies}

    proxy = serve(policy(600))
    with Traffic(proxy) as traffic:
        assert budgets(traffic.more()) == {"600"}
        proxy.edit(policy(300))
        for number, bad in enumerate([policy("plenty"), "defaults: {upstream: stub, budget: [", ""], 1):
            proxy.write(bad)
            wait_for(lambda number=number: proxy.log.count("last good policy") == number)
            assert budgets(traffic.more()) == {"300"}
            assert proxy.http.get("/healthz").json() == {"status": "ok", "policy": "stale"}
        proxy.edit(policy(450))
        assert budgets(traffic.more()) == {"450"}
        assert proxy.http.get("/healthz").json() == {"status": "ok"}
    assert traffic.statuses == {200}
    assert budgets(traffic.replies) == {"600", "300", "450"}


def test_a_stream_outlives_the_removal_of_its_upstream(serve, wire):
    proxy = serve(policy_for(wire))
    with ExitStack() as stack:
        replies, may_finish = begin_streams(stack, proxy, wire)
        proxy.edit({"defaults": {"upstream": "stub"}})
        may_finish.set()
        assert [reply.read() for reply in replies] == [EVENT + DONE] * STREAMS
