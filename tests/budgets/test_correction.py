"""Reported usage corrects the count: its rules, then through a running proxy."""

import json
import random
import time

import pytest
from aiohttp import web

from tests.budgets.rig import APIS, Rig
from tests.harness import turns, user, wait_for
from trimproxy.budgets.correction import HIGHEST_SCALE, HOLD_SECONDS, Corrections
from trimproxy.fitting.budget import Budget
from trimproxy.store.learnt import Learnt

MARGIN = 1.15
GROWING = range(1000, 9000, 500)


def scales(samples, corrections=None):
    corrections, found = corrections or Corrections(Learnt()), []
    for counted, reported in samples:
        corrections.observe("model", counted=counted, reported=int(reported), margin=MARGIN)
        found.append(corrections.scale("model", MARGIN))
    return found


def test_it_rises_once_two_requests_agree():
    first, second = scales([(1000, 1400), (2000, 2800)])
    assert first == MARGIN and 1.4 <= second < 1.4 * 1.1


def test_it_replaces_the_margin_of_a_count_that_proves_exact():
    assert scales((counted, counted) for counted in GROWING)[-1] == 1


def test_it_is_bounded():
    assert scales([(1000, 7000), (3000, 21_000)])[-1] == HIGHEST_SCALE


def test_noise_does_not_move_it():
    found = scales((1000 + 50 * at, (1000 + 50 * at) * (1.33 + at * 7 % 11 / 200)) for at in range(200))
    assert len(set(found[1:])) == 1


@pytest.mark.parametrize(
    "samples",
    [
        pytest.param([(100, 300)] * 20, id="short prompts"),
        pytest.param([(counted, 4096) for counted in range(4200, 9000, 100)], id="silent truncation"),
        pytest.param([(2000, 2250), (2000, 7000), (2000, 2250)], id="one odd request"),
        pytest.param([(2000, 100_000)] * 20, id="a figure that cannot be the prompt's"),
    ],
)
def test_it_ignores(samples):
    assert set(scales(samples)) == {MARGIN}


def test_it_falls_only_after_a_while():
    now = time.time()
    corrections = Corrections(Learnt(), lambda: now)
    high = scales([(1000, 2000), (3000, 6000)], corrections)[-1]
    exact = [(counted, counted) for counted in GROWING]
    assert scales(exact, corrections)[-1] == high
    now += HOLD_SECONDS + 1
    assert scales(exact, corrections)[-1] == 1


def learnt_from(samples):
    corrections, found = Corrections(Learnt()), []
    for counted, reported in samples:
        corrections.observe("model", counted=counted, reported=int(reported), margin=1)
        found.append(Budget(None, corrections.scale("model", 1), fixed=corrections.fixed("model")))
    return found


@pytest.mark.parametrize("fixed", [0, 400, 1500, 4000])
@pytest.mark.parametrize("ratio", [1, 1.3, 2])
@pytest.mark.parametrize("first", [600, 3000])
def test_an_overhead_is_told_from_a_ratio(fixed, ratio, first):
    sizes = [first] * 4 + [11_000, 11_500, 12_000]
    budget = learnt_from((size, ratio * size + fixed) for size in sizes)[-1]
    for size in (12_000, 100_000):
        assert 0.98 <= budget.theirs(size) / (ratio * size + fixed) <= 1.25


def test_short_chats_behind_a_gateway_do_not_inflate_a_long_one():
    assert 12_500 <= learnt_from([(560, 2060), (570, 2070)])[-1].theirs(11_000) <= 12_700


@pytest.mark.parametrize("size", [30, 900])
def test_an_overhead_that_is_gone_is_forgotten(size):
    found = learnt_from([(1000, 6000)] * 3 + [(size, size)] * 3)
    assert found[2].fixed >= 5000 and found[-1].fixed == 0


@pytest.mark.parametrize("fixed", [0, 1500])
def test_a_noisy_chat_that_is_cut_again_and_again_settles(fixed):
    noise = random.Random(1)
    sizes = [*range(600, 8000, 300), *[*range(8000, 16_000, 300)] * 8]
    found = learnt_from((size, size * noise.uniform(1.22, 1.3) + fixed) for size in sizes)
    assert len(set(found[40:])) == 1


def test_the_scales_of_version_0_1_are_learnt_afresh():
    learnt = Learnt()
    learnt.put("scale model", 3.7, 60)
    assert Corrections(learnt).scale("model", MARGIN) == MARGIN


def true_count(call):
    return len(call.body) // 3


def report_usage(upstream):
    async def handler(call):
        tokens = true_count(call)
        usage = {"prompt_tokens" if "chat" in call.path else "input_tokens": tokens}
        if not call.json.get("stream"):
            return web.json_response({"usage": usage})
        wrapper = {"/v1/messages": "message", "/v1/responses": "response"}.get(call.path)
        event = {wrapper: {"usage": usage}} if wrapper else {"usage": usage}
        stream = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await stream.prepare(call.request)
        await stream.write(f"data: {json.dumps(event)}\n\n".encode())
        return stream

    upstream.handler = handler


def count_of(rig, messages, **options):
    return int(rig.ask(messages, **options).headers["x-trim-tokens-before"])


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("stream", [False, True])
def test_a_chat_keeps_to_its_budget_in_the_upstreams_tokens(rig, api, stream):
    rig.model = f"fixed-{rig.model}"
    report_usage(rig.upstream)
    sent = []
    for count in range(12, 120, 3):
        rig.ask(turns(count), api, stream=stream)
        sent.append(true_count(rig.calls[0]))
    assert 4000 < max(sent) <= 5000


def test_chars4_is_never_corrected(rig):
    rig.model = f"chars4-{rig.model}"
    report_usage(rig.upstream)
    assert len({count_of(rig, turns(40)) for _ in range(4)}) == 1


def test_media_teaches_nothing(rig):
    report_usage(rig.upstream)
    picture = user([{"type": "image_url", "image_url": {"url": "https://example.invalid/" + "a" * 9000}}])
    assert len({count_of(rig, [*turns(40), picture]) for _ in range(4)}) == 1


def test_replicas_share_a_correction_and_a_limit(serve, upstream, tmp_path):
    policy = {"upstreams": {"up": upstream.url}, "defaults": {"upstream": "up"}, "store": str(tmp_path / "store")}
    teacher, pupil = (Rig(serve(policy), upstream, "m") for _ in range(2))
    report_usage(upstream)
    first, _, corrected = (count_of(teacher, turns(40)) for _ in range(3))
    assert corrected > first
    teacher.refuse_as("openai", 6000, true_count)
    limit = teacher.ask(turns(200)).headers["x-trim-budget"]

    pupil.answer_with(503, b"{}")  # so it learns nothing itself
    wait_for(lambda: count_of(pupil, turns(40)) == corrected)
    wait_for(lambda: pupil.ask(turns(200)).headers.get("x-trim-budget") == limit)
