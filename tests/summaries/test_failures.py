"""Who waits after a failed summary, and what a killed process leaves behind."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from aiohttp import web

from tests.harness import Proxy, turns, user, wait_for
from tests.summaries.rig import Rig, answer, policy
from trimproxy.memory.summary import archive, summariser
from trimproxy.memory.summary.summariser import BackOffs, Waits


def error(status, message):
    return lambda: web.json_response({"error": {"message": message}}, status=status)


REFUSALS = {
    "a filter": error(400, "The response was filtered due to the content management policy."),
    "moderation": error(403, "Your chosen model requires moderation and your input was flagged."),
    "a filter behind a gateway": error(500, "sensitive_words_detected"),
    "invalid": error(400, "Invalid prompt."),
    "unprocessable": error(422, "No."),
    "filtered output": lambda: answer("Half a", "content_filter"),
    "empty": lambda: answer(""),
}
OUTAGES = {
    "a bad key": error(401, "Bad key."),
    "no access": error(403, "No access to this model."),
    "no such model": error(404, "No such model."),
    "no quota": error(429, "Slow down."),
    "overloaded": error(529, "Overloaded."),
    "an error with status 200": error(200, "Overloaded."),
    "a web page": lambda: web.Response(text="<html>"),
}


def chat(count, topic):
    """Chats on all topics open alike, as those of one application do."""
    messages = turns(count)
    messages[2] = user(f"Tell me about {topic}.")
    return messages


def fail_on_poison(rig, reply):
    async def summarise(call):
        return reply() if b"poison" in call.body else answer("Fine.")

    rig.summarise = summarise


@pytest.mark.parametrize("refusal", REFUSALS)
def test_a_refused_chat_is_not_asked_about_again_and_holds_up_no_other(rig, refusal):
    fail_on_poison(rig, REFUSALS[refusal])
    assert rig.state(chat(45, "poison"), "eager") == "failed"
    assert rig.state(chat(45, "ferns"), "eager") == "fresh"
    assert {rig.state(chat(count, "poison"), "eager") for count in range(46, 100, 6)} == {"failed"}
    assert sum(b"poison" in call.body for call in rig.asked) <= 2  # The second try is as a reasoning model.


@pytest.mark.parametrize("outage", OUTAGES)
def test_a_summariser_that_is_at_fault_is_left_alone_by_every_chat(rig, outage):
    fail_on_poison(rig, OUTAGES[outage])
    assert rig.state(chat(45, "poison")) == "failed"
    calls = len(rig.asked)
    assert (rig.state(chat(45, "ferns")), len(rig.asked)) == ("failed", calls)


def test_a_wait_doubles_up_to_its_limit_and_a_success_resets_it(monkeypatch):
    class Clock:
        now = 100

        def monotonic(self):
            return self.now

    clock, back_offs = Clock(), BackOffs()
    monkeypatch.setattr(summariser, "time", clock)

    def wait_after_failing():
        back_offs.failed(b"key", Waits(5, 30))
        began = clock.now
        while back_offs.is_waiting(b"key"):
            clock.now += 1
        return clock.now - began

    assert [wait_after_failing() for _ in range(5)] == [5, 10, 20, 30, 30]
    back_offs.worked(b"key")
    assert wait_after_failing() == 5


def test_the_lease_of_a_killed_process_lapses_before_the_retry_gives_up(upstream, tmp_path):
    async def hang_once(call):
        if len(rig.asked) == 1:
            await asyncio.Event().wait()
        return answer("Written.")

    rig = Rig(None, upstream)
    rig.summarise = hang_once
    with Proxy(tmp_path, policy(upstream.url)) as rig.proxy, ThreadPoolExecutor(1) as pool:
        cut_short = pool.submit(rig.state, turns(45))
        wait_for(lambda: rig.asked)
        rig.proxy.process.kill()
        assert isinstance(cut_short.exception(), httpx.TransportError)
    with Proxy(tmp_path) as rig.proxy:
        assert rig.state(turns(45)) == "fresh"


def test_a_lease_is_renewed_while_it_is_held_and_ended_afterwards(monkeypatch):
    class Stored:
        async def renew(self, key, seconds):
            await events.put("renewed")

        async def release(self, key):
            await events.put("released")

    async def hold():
        async with archive.Archive(Stored()).holding(b"key"):
            seen = [await events.get() for _ in range(3)]
        await asyncio.sleep(0)
        return seen, [events.get_nowait() for _ in range(events.qsize())][-1]

    events = asyncio.Queue()
    monkeypatch.setattr(archive, "LEASE_SECONDS", 0)
    assert asyncio.run(hold()) == (["renewed"] * 3, "released")
