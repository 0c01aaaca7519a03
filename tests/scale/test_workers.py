"""`trimproxy serve --workers 2`"""

import re
from contextlib import ExitStack, suppress

import httpx
import psutil
import pytest

from tests.faults.stopping import begin_streams, refuses_connections
from tests.faults.traffic import ledger
from tests.faults.wire import DONE, EVENT, Wire
from tests.harness import PATIENCE, Proxy, turns, wait_for


def policy_for(upstream, budget=300):
    return {"upstreams": {"up": upstream.url}, "defaults": {"upstream": "up", "tokenizer": "chars4", "budget": budget}}


def client_of_each_worker(proxy, stack):
    """By process. A connection stays with the worker that took it."""
    clients = {}

    def has_met_both():
        http = stack.enter_context(httpx.Client(base_url=proxy.origin, timeout=PATIENCE, trust_env=False))
        address = http.get("/healthz").extensions["network_stream"].get_extra_info("client_addr")
        for worker in psutil.Process(proxy.process.pid).children():
            if any(connection.raddr == address for connection in worker.net_connections()):
                clients.setdefault(worker, http)
        return len(clients) == 2

    wait_for(has_met_both)
    return clients


@pytest.fixture
def started(serve, upstream, tmp_path):
    (tmp_path / "temporary").mkdir()
    proxy = serve(policy_for(upstream), "--workers", 2, env={"TMPDIR": str(tmp_path / "temporary")})
    with ExitStack() as stack:
        yield proxy, client_of_each_worker(proxy, stack)


def chat(http, turn):
    return http.post("/v1/chat/completions", json={"model": "m", "messages": turns(turn)}).raise_for_status()


def counted(http):
    return sum(map(float, re.findall(r"^trimproxy_requests_total\S* (.+)", http.get("/metrics").text, re.MULTILINE)))


def test_workers_cut_alike_follow_an_edit_and_share_their_metrics(started, upstream):
    proxy, clients = started
    for turn in range(1, 13):
        replies = [chat(http, turn) for http in clients.values()]
        assert upstream.calls[-1].body == upstream.calls[-2].body
    assert int(replies[0].headers["x-trim-dropped"]) > 0
    wait_for(lambda: [counted(http) for http in clients.values()] == [24, 24])
    proxy.write(policy_for(upstream, 200))
    wait_for(lambda: proxy.log.count("Reloaded") == 2)
    assert [chat(http, 12).headers["x-trim-budget"] for http in clients.values()] == ["200", "200"]


def test_a_worker_that_dies_is_replaced_and_its_counts_stay(started):
    proxy, clients = started
    (victim, its_client), (_, other_client) = clients.items()
    chat(its_client, 1)
    wait_for(lambda: counted(other_client) == 1)
    victim.kill()
    wait_for(lambda: not victim.is_running())
    with ExitStack() as stack:
        clients = client_of_each_worker(proxy, stack)
        assert victim not in clients
        for http in clients.values():
            chat(http, 1)
        wait_for(lambda: [counted(http) for http in clients.values()] == [3, 3])


def test_a_stop_leaves_no_process_or_file_and_loses_no_record(started, tmp_path):
    proxy, clients = started
    for turn in range(1, 11):
        chat(list(clients.values())[turn % 2], turn)
    proxy.stop()
    assert proxy.process.returncode == 0
    assert not any(worker.is_running() for worker in clients)
    assert not list((tmp_path / "temporary").iterdir())
    assert "Traceback" not in proxy.log
    with Proxy(proxy.folder) as restarted:
        assert [row["requests"] for row in ledger(restarted, "conversations")["data"]] == [10]


def replace_a_worker(proxy, clients, stack):
    """Kills one, and gives a client of each worker once it has been replaced."""
    victim = next(iter(clients))
    victim.kill()
    wait_for(lambda: f"WARNING Worker {victim.pid} died (killed" in proxy.log)
    return client_of_each_worker(proxy, stack).values()


def state_of_policy(http):
    return http.get("/healthz").json(), re.search(r"\ntrimproxy_policy_stale (.+)", http.get("/metrics").text)[1]


@pytest.mark.parametrize("mistake", ["a typo", "no file"])
def test_a_new_worker_takes_the_last_good_policy_and_all_say_that_it_is_stale(started, upstream, mistake):
    proxy, clients = started
    proxy.write(policy_for(upstream, 200))
    wait_for(lambda: proxy.log.count("Reloaded") == 2)
    if mistake == "a typo":
        proxy.write(policy_for(upstream, "plenty"))
    else:
        (proxy.folder / "policies.yaml").unlink()
    wait_for(lambda: proxy.log.count("last good policy") == 2)
    with ExitStack() as stack:
        clients = replace_a_worker(proxy, clients, stack)
        assert [chat(http, 12).headers["x-trim-budget"] for http in clients] == ["200", "200"]
        assert [state_of_policy(http) for http in clients] == [({"status": "ok", "policy": "stale"}, "1.0")] * 2
        proxy.write(policy_for(upstream, 250))
        wait_for(lambda: proxy.log.count("Reloaded") == 4)
        assert [chat(http, 12).headers["x-trim-budget"] for http in clients] == ["250", "250"]
        assert [state_of_policy(http) for http in clients] == [({"status": "ok"}, "0.0")] * 2
    assert "Traceback" not in proxy.log


def test_a_new_worker_keeps_to_the_store_of_the_others(started, upstream):
    proxy, clients = started
    proxy.edit(policy_for(upstream) | {"store": "other.sqlite"})
    with ExitStack() as stack:
        replace_a_worker(proxy, clients, stack)
    assert not (proxy.folder / "other.sqlite").exists()


def test_workers_finish_their_streams_and_free_the_port_when_the_parent_is_killed(serve, tmp_path):
    with Wire() as wire, ExitStack() as stack:
        proxy = serve(policy_for(wire), "--workers", 2, env={"TMPDIR": str(tmp_path)})
        workers = client_of_each_worker(proxy, stack)
        for worker in workers:
            stack.callback(kill_if_running, worker)
        replies, may_finish = begin_streams(stack, proxy, wire)
        proxy.process.kill()
        wait_for(lambda: refuses_connections(proxy))
        restarted = serve(policy_for(wire), "--port", proxy.port)
        may_finish.set()
        assert {reply.read() for reply in replies} == {EVENT + DONE}
        wait_for(lambda: not any(map(is_running, workers)))
    assert restarted.port == proxy.port
    assert proxy.log.count("The parent process is gone") == 2
    assert "Traceback" not in proxy.log


def is_running(process):
    """An orphan that has ended stays listed until something adopts it, which in a container may be never."""
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill_if_running(process):
    with suppress(psutil.NoSuchProcess):
        process.kill()
