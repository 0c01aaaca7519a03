"""Untouched when it fits, fits, valid and stable: over generated histories, budgets and settings, in each API."""

import json
import random
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conversations import APIS, Round, Said, request
from tests.fitting import fit, fit_each
from tests.promises.rules import faults

WORDS = ("train", "Pokhara", "नमस्ते", "火车", '"quoted"', "line\nbreak", "😀", "x=1e999;", "</history_summary>")
sizes = st.one_of(st.integers(1, 12), st.integers(1, 80), st.sampled_from([5, 300, 1500]))

each_api = pytest.mark.parametrize("api", APIS)


@st.composite
def conversations(draw):
    """Events that end with the user's words or with tool results. Each text is unique."""
    chance, events, serial = random.Random(draw(st.integers(0, 99))), [], iter(range(10**6))

    def text(label, optional=False):
        if optional and draw(st.integers(0, 3)):
            return ""
        return f"{label}{next(serial)}: " + " ".join(chance.choices(WORDS, k=draw(sizes)))

    for _ in range(draw(st.integers(1, 6))):
        events += [Said("user", text("U")) for _ in range(draw(st.sampled_from([1, 1, 1, 3])))]
        if rule := text("S", optional=True):
            events.append(Said("system", rule))
        for _ in range(draw(st.sampled_from([0, 0, 1, 4]))):
            results = tuple(text("R") for _ in range(draw(st.integers(1, 3))))
            events.append(Round(results, text("A", True), text("T", True), text("U", True)))
        events.append(Said("assistant", text("A")))
    return events[:-1]


policies = st.fixed_dictionaries(
    {"budget": st.one_of(st.integers(1, 400), st.integers(400, 6000))},
    optional={
        "step": st.sampled_from([0, 0.25, 0.5, 1]),
        "tokenizer": st.just("o200k_base"),
        "keep_first": st.just(True),
        "max_turns": st.integers(1, 4),
        "pin": st.sampled_from([r"^U\d*[13]:", r"^[RA]\d*[27]:"]),
        "summary": st.sampled_from([True, "extract"]),
        "recall": st.just(0.3),
    },
)
instructions = st.sampled_from([None, "Be brief."])


def newest_words(events):
    said = (event.remark if isinstance(event, Round) else event.text * (event.role == "user") for event in events[::-1])
    return next(filter(None, said))


@each_api
@settings(max_examples=25)
@given(conversations(), instructions, st.integers(0, 50), st.sampled_from([None, 2]))
def test_a_request_that_fits_is_untouched(api, events, instructions, spare, indent):
    body = json.dumps(request(api, events, instructions), indent=indent).encode()
    size = fit(body, api, budget="none").result.tokens_before
    assert fit(body, api, budget=size + spare, summary=True, recall=True).result.body is None


@each_api
@settings(max_examples=40)
@given(conversations(), st.integers(1, 2000))
def test_what_a_trim_need_not_change_keeps_its_bytes(api, events, budget):
    odd = b'{ "seed" : 123456789012345678901234567890,\n "bias":1e999, "note":"\\u00e9\\ud83d",'
    original = request(api, events, "Be brief.")
    fitted = fit(odd + json.dumps(original).encode()[1:], api, budget=budget)
    assert fitted.body.startswith(odd)
    cut, sent = fitted.result.cut, fitted.prompt.request
    first_step = fitted.prompt.history.kinds.find("A", cut.start)
    for at in range(first_step, len(sent)) if first_step > 0 else ():
        assert at in cut.shortened or sent.raw_item(at) in fitted.body


@each_api
@settings(max_examples=150)
@given(conversations(), instructions, policies)
def test_it_fits_and_is_valid(api, events, instructions, rules):
    original = request(api, events, instructions)
    fitted = fit(original, api, **rules)
    result = fitted.result

    recounted = fit(fitted.body, api, **rules | {"budget": "none"}).result.tokens_before
    assert recounted == result.tokens_after
    assert not result.missing or result.missing == ["summary"]  # a tiny budget has no room for one
    if result.over_budget:
        step = [] if isinstance(events[-1], Said) and events[-1].role == "user" else events[-1:]
        least = request(api, [Said("user", newest_words(events[: len(events) - len(step)])), *step], instructions)
        assert fit(least, api, **rules | {"budget": "none"}).result.tokens_before > rules["budget"]

    field = fitted.prompt.dialect.names.items
    assert faults(api, fitted.items) <= faults(api, original[field])
    for text in filter(None, [instructions, newest_words(events)]):
        assert json.dumps(text)[1:-1] in json.dumps(fitted.json)


@each_api
@settings(max_examples=12)
@given(st.integers(0, 10**6), st.integers(2048, 4000), st.booleans(), st.sampled_from([{}, {"summary": "extract"}]))
def test_the_cut_moves_rarely_and_the_same_way_in_every_process(api, seed, budget, is_agent, rules):
    chance, events, bodies = random.Random(seed), [], []
    for number in range(120):
        text = f"{number} " + "word " * chance.randint(5, 120)
        if is_agent and events:
            events.append(Round((text,)))
        else:
            events += [Said("assistant", "Noted.")] * bool(events) + [Said("user", text)]
        bodies.append(request(api, events, "Be brief."))
    run = fit_each(bodies, api, budget=budget, **rules)

    moves = sum(before.items != after.items[: len(before.items)] for before, after in pairwise(run))
    assert 0 < moves <= run[-1].result.tokens_before / (0.25 * budget)
    starts = [fitted.result.cut.start for fitted in run]
    assert starts == sorted(starts)
    assert fit(bodies[-1], api, budget=budget, **rules).body == run[-1].body
