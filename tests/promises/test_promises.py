"""The promises, over generated histories, budgets and settings, in each API."""

import json
import random
from itertools import count, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.conversations import APIS, Round, Said, Wait, request
from tests.fitting import fit, fit_each
from tests.promises.rules import faults
from trimproxy.stub import Stub

WORDS = ("train", "Pokhara", "नमस्ते", "火车", '"quoted"', "line\nbreak", "😀", "x=1e999;", "</history_summary>")
sizes = st.one_of(st.integers(1, 12), st.integers(1, 80), st.sampled_from([5, 300, 1500]))

each_api = pytest.mark.parametrize("api", [*APIS, "ollama"])


@st.composite
def conversations(draw):
    """Events that end with the user's words or with tool results. Each text is unique."""
    chance, events, serial = random.Random(draw(st.integers(0, 99))), [], count()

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
            events.append(Round(results, text("A", True), text("T", True), text("U", True), {"in": text("C", True)}))
        events.append(Said("assistant", text("A")))
    return events[:-1]


def long_run(seed, budget, has_late_results=False):
    """A chat, an agent or a mix, several budgets long. Some pastes, results and arguments exceed the budget."""
    chance, serial = random.Random(seed), count()
    rounds, events, waiting = chance.choice([0, 3, 60]), [], []

    def text(usual, huge=0.0):
        tokens = chance.randint(budget // 3, 2 * budget) if chance.random() < huge else chance.randint(1, usual)
        return f"<{next(serial)} {'abc ' * tokens}>"

    while len(events) < 70:
        if events and chance.random() < 0.1:
            events.append(Said("user", text(1, huge=1)))
        events.append(Said("user", text(40)))
        for _ in range(chance.randint(0, rounds)):
            events.append(Round((text(250, 0.05),), arguments={"path": text(3), "text": text(20, 0.03)}))
            if has_late_results and chance.random() < 0.2:
                is_done = bool(waiting) and chance.random() < 0.6
                waiting += [] if is_done else [f"slow_{next(serial)}"]
                events.append(Wait(waiting.pop(0) if is_done else waiting[-1], is_done))
        events.append(Said("assistant", text(250)))
    return events[:90]


def ends_of(events):
    """Where the client asks the model: ahead of each thing that the assistant does."""
    is_input = [not (isinstance(event, Said) and event.role == "assistant") for event in events]
    is_user = [isinstance(event, Said) and event.role == "user" for event in events] + [False]
    return [end for end in range(1, len(events) + 1) if is_input[end - 1] and not is_user[end]]


policies = st.fixed_dictionaries(
    {"budget": st.one_of(st.integers(1, 400), st.integers(400, 6000))},
    optional={
        "step": st.sampled_from([0, 0.25, 0.5, 1]),
        "tokenizer": st.just("o200k_base"),
        "keep_first": st.booleans(),
        "max_turns": st.integers(1, 4),
        "pin": st.sampled_from([r"^U\d*[13]:", r"^[RA]\d*[27]:"]),
        "summary": st.sampled_from([True, False, "extract"]),
        "recall": st.just(0.3),
    },
)
instructions = st.sampled_from([None, "Be brief."])
seeds, stepped_budgets = st.integers(0, 10**6), st.integers(2048, 5000)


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
@given(conversations(), st.integers(1, 4000))
def test_what_a_trim_need_not_change_keeps_its_bytes(api, events, budget):
    odd = b'{ "seed" : 123456789012345678901234567890,\n "bias":1e999, "note":"\\u00e9\\ud83d",'
    original = request(api, events, "Be brief.")
    fitted = fit(odd + json.dumps(original).encode()[1:], api, budget=budget)
    assert fitted.body.startswith(odd)
    cut, sent = fitted.result.cut, fitted.prompt.request
    for at in range(min(fitted.prompt.history.assistants(cut.start, len(sent)), default=len(sent)), len(sent)):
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
    assert set(result.missing) <= {"summary", "pin"}  # A small budget may have no room for these.
    if result.over_budget:
        step = [] if isinstance(events[-1], Said) and events[-1].role == "user" else events[-1:]
        least = request(api, [Said("user", newest_words(events[: len(events) - len(step)])), *step], instructions)
        assert fit(least, api, **rules | {"budget": "none"}).result.tokens_before > rules["budget"]

    assert faults(api, fitted.items) <= faults(api, original[fitted.prompt.dialect.names.items])
    for text in filter(None, [instructions, newest_words(events)]):
        assert text in fitted.text


@each_api
@settings(max_examples=12)
@given(seeds, stepped_budgets, st.sampled_from([{}, {"summary": False, "keep_first": False}]))
def test_between_two_cuts_each_request_extends_the_one_before(api, seed, budget, rules):
    events = long_run(seed, budget)
    bodies = [request(api, events[:end], "Be brief.") for end in ends_of(events)]
    run = fit_each(bodies, api, budget=budget, **rules)

    moves = 0
    for before, after in pairwise(run):
        cached = before.items[: -1 if before.result.recalled else None]  # The next request lacks recall's quotes.
        extends = after.items[: len(cached)] == cached
        assert extends or replace(after.result.cut, tokens=0) != replace(before.result.cut, tokens=0)
        moves += not extends
    # However large a message is, it can bring only the cut that takes it in and the one that lets it go.
    growth = sum(min(size, budget // 2) for size in run[-1].prompt.history.sizes)
    assert moves <= 1 + growth / (0.25 * budget)
    for number in random.Random(seed).choices(range(len(run)), k=3):
        assert fit(bodies[number], api, budget=budget, **rules).body == run[number].body


@each_api
@settings(max_examples=12)
@given(seeds, stepped_budgets)
def test_the_model_knows_its_task_the_latest_words_and_what_it_has_done(api, seed, budget):
    events = long_run(seed, budget)
    ends = ends_of(events)
    run = fit_each([request(api, events[:end], "Be brief.") for end in ends], api, budget=budget)
    for end, fitted in zip(ends, run, strict=True):
        so_far, shown = events[:end], fitted.text
        assert not fitted.result.over_budget and not fitted.result.missing
        assert events[0].text in shown or max(fitted.prompt.history.sizes[-8:]) > 0.8 * budget
        assert newest_words(so_far) in shown
        if max(fitted.prompt.history.sizes) < budget // 2:
            answers = [event.text for event in so_far if isinstance(event, Said) and event.role == "assistant"]
            requests = [event.text[:40] for event in so_far if isinstance(event, Said) and event.role == "user"]
            calls = [event.arguments["path"] for event in so_far if isinstance(event, Round)]
            assert all(text in shown for text in answers[-1:] + requests[-3:] + calls[-3:])


@pytest.mark.parametrize("api", ["messages", "responses"])
@settings(max_examples=12)
@given(seeds, st.integers(600, 5000))
def test_results_that_come_steps_later_never_lose_their_calls(api, seed, budget):
    events, stub = long_run(seed, budget, has_late_results=True), Stub(window=10**6)
    for fitted in fit_each([request(api, events[:end]) for end in ends_of(events)], api, budget=budget):
        answer = stub.answer("POST", f"/v1/{api}", fitted.body)
        assert answer.status == 200, answer.chunks
        assert not fitted.result.over_budget
