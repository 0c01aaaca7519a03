"""The four laws of the cut, over histories of awkward sizes, in each API. Tokens are counted by chars4."""

import random
from itertools import count, pairwise

import pytest

from tests.conversations import APIS, Round, Said, request
from tests.fitting import fit, fit_each, policy_of
from tests.promises.rules import faults
from trimproxy.fitting.budget import Budget
from trimproxy.fitting.plan import Plan

each_api = pytest.mark.parametrize("api", [*APIS, "ollama"])
each_seed = pytest.mark.parametrize("seed", range(12))
AWKWARD = (0.01, 0.1, 0.25, 0.33, 0.4, 0.5, 0.6, 0.75)  # These are shares of the budget.
FRAMING = 240  # This allows for the messages' own frames, and for a history block's.
PLAIN_DROPPING = {"summary": False, "keep_first": False}


class Writer:
    """Writes texts of a given share of the budget, no two alike."""

    def __init__(self, seed):
        self.chance, self._serial = random.Random(seed), count()
        self.budget = self.chance.randint(3000, 12_000)

    def text(self, share, label=""):
        return f"{label}<{next(self._serial)} {'abc ' * int(share * self.budget)}>"

    def awkward(self):
        return self.text(self.chance.choice(AWKWARD))

    def earlier_turns(self):
        events = []
        for _ in range(self.chance.randint(2, 4)):
            work = [Round((self.awkward(),)) for _ in range(self.chance.randint(0, 3))]
            events += [Said("user", self.awkward()), *work, Said("assistant", self.awkward())]
        return [*events, Said("user", self.text(0.005)), Round((self.text(1.1),)), Said("assistant", "Done.")]


def moves(run):
    return sum(after.items[: len(before.items)] != before.items for before, after in pairwise(run))


@each_api
@each_seed
def test_the_live_request_is_whole_within_seven_eighths_of_what_the_question_and_pins_leave(api, seed):
    writer = Writer(seed)
    pinned, asked = writer.chance.choice([0, 0.1, 0.4]), writer.chance.choice([0.005, 0.2, 0.4])
    left = 0.975 - pinned - asked - FRAMING / writer.budget  # The room is rounded down by up to 2.2%.
    pin, question, live = writer.text(pinned, "PIN"), writer.text(asked), writer.text(7 / 8 * left)
    earlier = [Said("user", pin), Said("assistant", "Ok."), *writer.earlier_turns()]
    for newest in (
        [Said("user", question), Round((writer.awkward(),)), Round((live,))],
        [Said("user", "Write it."), Said("assistant", live), Said("user", question)],
        [Said("user", live), Said("user", question)],
    ):
        fitted = fit(request(api, earlier + newest, "Be brief."), api, budget=writer.budget, pin="^PIN")
        assert fitted.result.dropped and not fitted.result.over_budget
        assert question in fitted.text and live in fitted.text and "PIN" in fitted.text


@each_api
@each_seed
@pytest.mark.parametrize("rules", [{}, PLAIN_DROPPING])
def test_a_cut_frees_a_third_of_what_the_live_request_leaves(api, seed, rules):
    writer = Writer(seed)
    asked, step = writer.chance.choice(AWKWARD), 0.02
    start = [Said("user", writer.awkward()), Said("assistant", writer.awkward()), Said("user", writer.text(asked))]
    events = [*start, *[Round((writer.text(step),)) for _ in range(60)]]
    bodies = [request(api, events[:end]) for end in range(4, len(events) + 1)]
    run = fit_each(bodies, api, budget=writer.budget, **rules)
    for before, after in pairwise(run):
        if after.items[: len(before.items)] != before.items and before.result.dropped:
            left = (0.975 - asked - step) * writer.budget - FRAMING / 4
            assert writer.budget - after.result.tokens_after >= left / 3
    growth = run[-1].prompt.tokens - run[0].prompt.tokens
    assert 0 < moves(run) <= 2 + growth / ((0.95 - asked - step) * writer.budget / 3)


@each_api
@each_seed
@pytest.mark.parametrize("rules", [{}, PLAIN_DROPPING])
def test_a_warm_process_cuts_as_a_cold_one_whatever_the_instructions_were(api, seed, rules):
    writer = Writer(seed)
    task = [*writer.earlier_turns(), Said("user", "Read it.")]
    results = [Round((writer.text(share / 100),)) for share in range(84 + seed % 2, 101, 2)]
    short, long = ([request(api, [*task, result], "Be brief." * times) for result in results] for times in (1, 12))
    cold = fit_each(short, api, budget=writer.budget, **rules)
    warm = fit_each(
        [body for pair in zip(long, short, strict=True) for body in pair], api, budget=writer.budget, **rules
    )
    assert [fitted.body for fitted in warm[1::2]] == [fitted.body for fitted in cold]


@each_api
@each_seed
def test_a_request_that_is_over_anyway_keeps_its_task_and_newest_step_in_a_quarter_more(api, seed):
    writer = Writer(seed)
    over = writer.chance.uniform(1.01, 3)
    instructed = writer.chance.choice([0.001, 0.5, over])
    instructions, question = writer.text(instructed), writer.text(over - instructed)
    task, steps = Said("user", "Move the invoices."), [Round((writer.text(0.01),)) for _ in range(40)]
    events = [task, Said("assistant", "Ok."), *writer.earlier_turns(), Said("user", question), *steps]
    bodies = [request(api, events[:end], instructions) for end in range(len(events) - 39, len(events) + 1)]
    run = fit_each(bodies, api, budget=writer.budget)
    for step, fitted in zip(steps, run, strict=True):
        assert all(text in fitted.text for text in (instructions, question, task.text, step.results[0]))
        assert 0 < fitted.result.over_budget <= (over - 0.75) * writer.budget + FRAMING / 4
        assert not faults(api, fitted.items)
    assert moves(run) <= 10

    for rules in (PLAIN_DROPPING, {"step": 0}, {"over_budget": "reject"}):
        least = fit(bodies[-1], api, budget=writer.budget, **rules)
        assert least.result.over_budget <= (over - 1) * writer.budget + FRAMING and task.text not in least.text


@each_api
@each_seed
def test_shorten_fits_what_cannot_be_dropped_and_leaves_room_for_the_newest_step(api, seed):
    writer = Writer(seed)
    instructed, asked = writer.chance.choice([(0.01, 2), (2, 0.01), (0.9, 1.5), (0.2, 0.85)])
    instructions, question = writer.text(instructed) + "END1", writer.text(asked) + "END2"
    steps = [Round((writer.text(0.03),)) for _ in range(20)]
    events = [Said("user", question), *steps]
    bodies = [request(api, events[:end], instructions) for end in range(1, len(events) + 1)]
    run = fit_each(bodies, api, budget=writer.budget, over_budget="shorten")
    assert run[0].result.tokens_after > 0.85 * writer.budget
    for step, fitted in zip([Round(("",)), *steps], run, strict=True):
        assert not fitted.result.over_budget and not faults(api, fitted.items)
        assert all(text in fitted.text for text in ("END1", "END2", step.results[0]))
        assert [instructions in fitted.text, question in fitted.text] == [instructed <= 0.2, asked <= 0.2]
    assert moves(run) <= 10


@each_seed
def test_a_warm_process_foresees_the_same_cut_as_a_cold_one(seed):
    writer, rules = Writer(seed), policy_of(summary=True).route("m").rules
    events = [Said(role, writer.text(0.02)) for _ in range(50) for role in ("user", "assistant")]
    bodies = [request("chat", events[:end]) for end in range(1, len(events), 2)]

    def foreseen(run):
        return [Plan(fitted.prompt, rules, Budget(writer.budget)).next_start() for fitted in run]

    warm = foreseen(fit_each(bodies, budget="none"))
    assert any(warm) and warm == foreseen([fit(body, budget="none") for body in bodies])
