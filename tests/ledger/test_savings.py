"""The test price is $10 a million in, $40 out, $1 read from the cache and $12.50 written to it."""

from dataclasses import replace

import pytest

from tests.ledger.records import PRICE, record, route
from trimproxy.content import Usage
from trimproxy.policy.schema import ModelPolicy, Price, Summary


def micro(dollars):
    return pytest.approx(dollars / 1e6)


def test_a_request_that_went_unchanged_saves_nothing_whatever_the_cache_did(books):
    books.write(record("hi", 1000), record("hi a", 1200, usage=Usage(1200, 10, 300)))
    assert books.total()["saved_usd"] == 0
    assert books.total()["cost_usd"] == micro(10_400 + 9000 + 300 + 400)


def test_a_cut_loses_money_and_the_turns_after_it_win_it_back(each_books):
    each_books.write(record("hi", 1000), record("hi a", 1100, 600, dropped=4))
    assert each_books.total()["saved_usd"] == micro((1000 + 1000) - 6000)
    each_books.write(record("hi a b", 1200, 700, dropped=4, usage=Usage(700, 10, 600)))
    total = each_books.total()
    assert total["saved_usd"] == micro(-4000 + (1100 + 1000) - (600 + 1000))
    assert (total["trimmed"], total["cuts"], total["tokens_before"], total["tokens_after"]) == (2, 1, 3300, 2300)


def test_new_tokens_are_written_to_the_cache_where_the_real_request_wrote(books):
    books.write(record("hi", 1000), record("hi a", 1100, 600, dropped=4, usage=Usage(600, 10, 0, 600)))
    assert books.total()["saved_usd"] == micro((1000 + 100 * 12.5) - 600 * 12.5)


def test_new_tokens_are_written_for_an_hour_where_the_real_requests_were(books):
    books.write(record("hi", 1000), record("hi a", 1100, 600, dropped=4, usage=Usage(600, 10, 0, 600, 600)))
    assert books.total()["saved_usd"] == micro((1000 + 100 * 20) - 600 * 20)


@pytest.mark.parametrize("estimated", [False, True])
def test_a_request_with_no_mark_saves_the_full_price_of_what_was_dropped(books, estimated):
    fields = {"caching": "unmarked", "estimated": estimated, "dropped": 4}
    books.write(record("hi", 1100, 600, **fields), record("hi a", 1200, 700, **fields))
    assert books.total()["saved_usd"] == micro(2 * 5000)


@pytest.mark.parametrize(
    ("caching", "sent", "dropped", "is_uncached"),
    [
        ("automatic", 1024, 4, True),
        ("automatic", 1023, 4, False),
        ("marked", 4096, 4, True),
        ("marked", 4095, 4, False),
        ("automatic", 5000, 6, False),  # A sliding window misses by its own fault.
    ],
)
def test_a_miss_shows_that_there_is_no_cache_only_if_it_extended_a_prompt_that_was_large_enough(
    books, caching, sent, dropped, is_uncached
):
    books.write(record("hi", 9000, sent, dropped=4, caching=caching))
    before = books.total()["saved_usd"]
    books.write(record("hi a", 9100, sent + 100, dropped=dropped, caching=caching))
    baseline = 91_000 if is_uncached else 9000 + 1000
    assert books.total()["saved_usd"] - before == micro(baseline - 10 * (sent + 100))


def test_our_counts_are_scaled_to_the_upstreams(books):
    books.write(record("hi", 1000), record("hi a", 1100, 600, dropped=4, usage=Usage(1200, 10)))
    assert books.total()["saved_usd"] == micro(2 * -4000)


def test_a_history_seen_for_the_first_time_counts_what_was_dropped_as_cached(books):
    books.write(record("a b c", 1100, 600, dropped=4, usage=Usage(600, 10, 200)))
    assert books.total()["saved_usd"] == micro(500)


def test_an_answer_made_again_is_no_second_cut(books):
    again = record("hi a", 1100, 600, dropped=4, usage=Usage(600, 10, 600))
    books.write(record("hi", 1000), record("hi a", 1100, 600, dropped=4), again)
    assert (books.total()["cuts"], books.total()["saved_usd"]) == (1, micro(-4000 + 1100 - 600))


def test_a_reply_that_the_client_left_still_warms_the_cache(books):
    books.write(record("hi", 1000, status=499, usage=Usage(1000, 5)), record("hi a", 1100, 600, dropped=4))
    assert books.total()["saved_usd"] == micro(-4000)


def test_the_summariser_is_a_cost_and_not_a_request(books):
    books.write(record("hi", 1000), record("hi", 500, summariser=True, route=route("cheap")))
    (row,) = books.conversations()
    assert (row["requests"], row["summariser_calls"], row["tokens_before"], row["input_tokens"]) == (1, 1, 1000, 1500)
    assert (row["cost_usd"], row["summariser_usd"], row["saved_usd"]) == (micro(15_800), micro(5400), micro(-5400))


def test_shadow_mode_saves_nothing_and_says_what_it_would_have(books):
    books.write(
        record("hi", 1000, shadow=True),
        record("hi a", 1100, 600, dropped=4, shadow=True, usage=Usage(1100, 10, 1000)),
        record("hi a b", 1200, 700, dropped=4, shadow=True, usage=Usage(1200, 10, 1100)),
    )
    total = books.total()
    assert (total["shadowed"], total["saved_usd"], total["shadow_saved_usd"]) == (3, 0, micro(-4000 + 500))
    assert (total["trimmed"], total["cuts"], total["tokens_after"]) == (0, 0, total["tokens_before"])
    assert (total["shadow_trimmed"], total["shadow_cuts"], total["shadow_removed_tokens"]) == (2, 1, 1000)


def test_a_shadow_client_that_never_hits_the_cache_would_not_hit_it_trimmed(books):
    books.write(record("hi", 1100, 600, dropped=4, shadow=True, usage=Usage(1100, 10)))
    books.write(record("hi a", 1200, 700, dropped=4, shadow=True, usage=Usage(1200, 10)))
    assert books.total()["shadow_saved_usd"] == micro(2 * 500 * 10)


def test_shadow_mode_pays_the_summarisers_own_price_at_each_cut(books):
    summing = replace(route(), rules=ModelPolicy(price=PRICE, summary=Summary(max_tokens=100)))
    shadow = {"shadow": True, "route": summing, "summariser_route": route("cheap", Price(input=1, output=2))}
    books.write(
        record("hi", 1100, 600, dropped=4, **shadow),
        record("hi a", 1200, 700, dropped=4, **shadow),
        record("hi a b", 1400, 600, dropped=8, **shadow),
    )
    instructions_and_summary = 150 + 100 + 2 * 100
    assert books.total()["shadow_summariser_usd"] == micro(2 * instructions_and_summary + 500 + 300)


def test_with_no_reported_usage_the_cache_holds_the_last_prompt_until_a_cut(books):
    estimated = {"estimated": True, "fixed_tokens": 200}
    books.write(
        record("hi", 1000, **estimated),
        record("hi a", 1100, 600, dropped=4, **estimated),
        record("hi a b", 1200, 700, dropped=4, **estimated),
    )
    total = books.total()
    assert total["cache_read_tokens"] == 0 + 200 + 600
    assert total["saved_usd"] == micro((2000 - 4200) + (2100 - 1600))


def test_an_unknown_price_is_not_zero(books):
    books.write(record("a", route=route(price=None)), record("b", route=route(price=None), status=500))
    total = books.total()
    assert (total["cost_usd"], total["saved_usd"], total["unpriced"]) == (None, None, 1)
    books.write(record("c", estimated=True))
    total = books.total()
    assert (total["cost_usd"], total["unpriced"], total["estimated"]) == (micro(1400), 1, 1)


def test_a_failed_call_counts_no_tokens_unless_it_was_billed(books):
    books.write(record("a", 900, 400, dropped=2, status=502), record("b", status=499, usage=Usage(100, 3)))
    total = books.total()
    assert (total["requests"], total["failed"], total["tokens_before"], total["saved_usd"]) == (2, 2, 100, 0)
