"""Cache marks, judged by what the stub's cache reads: it has the providers' rules."""

import json
import re
from random import Random

import pytest
from aiohttp import web

from tests.fitting import fit, fit_each
from tests.harness import assistant, system, turns, user
from trimproxy.dialects import DIALECTS
from trimproxy.dialects.marks import caching_of, gpt_version
from trimproxy.stub import Stub

HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
CLAUDE, GPT = "claude-sonnet-4-6", "gpt-5.6-sol"
TURN_TOKENS = 190
QUESTION = "Where is the spare key?"


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def marks_in(body):
    return re.findall(rb'"(cache_control|prompt_cache_breakpoint)": ?\{', body)


def chat(count):
    """Early answers each give a code. Later turns ask for those, but two in five ask for nothing that was said."""
    messages = []
    for n in range(count):
        words = (
            f"What is the code of {chr(97 + n % 20) * 6}?"
            if n % 5 < 3
            else " ".join("".join(Random(9 * n + w).choices("qvxz", k=12)) for w in range(4))
        )
        code = f"The code of {chr(97 + n) * 6} is {1000 + n}.\n" if n < 20 else ""
        messages += [user(words), assistant(code + f"Filler line {n}. " * 40)]
    return messages


HISTORY = [
    *turns(80)[:40],
    user("The spare key is under the blue flowerpot, is it not?"),
    assistant("Fine."),
    *turns(80)[40:-1],
]


def body_of(api, model, messages, **fields):
    return {"model": model, "max_tokens": 9, DIALECTS[api].names.items: messages, **fields}


def usages(api, run):
    stub, dialect = Stub(), DIALECTS[api]
    answers = [stub.answer("POST", f"/v1{dialect.path}", fitted.body) for fitted in run]
    assert {answer.status for answer in answers} == {200}
    return [dialect.replies.usage(json.loads(answer.chunks[0]), None) for answer in answers]


def between_cuts(api, run):
    """Pairs each request that has the cut of the one before with its usage."""
    found = zip(run, run[1:], usages(api, run)[1:], strict=False)
    pairs = [(fitted, usage) for last, fitted, usage in found if last.result.dropped == fitted.result.dropped]
    assert len(pairs) > 0.7 * len(run)
    return pairs


def marking_the_last(count):
    return lambda messages: (
        messages[:-count] + [m | {"content": [text(m["content"], **HOUR)]} for m in messages[-count:]]
    )


@pytest.mark.parametrize(
    ("api", "model", "fields", "as_sent"),
    [
        ("chat", GPT, {}, list),
        ("responses", GPT, {}, list),
        ("chat", f"anthropic/{CLAUDE}", HOUR, list),
        ("messages", CLAUDE, HOUR, list),
        ("messages", CLAUDE, {}, marking_the_last(1)),
        ("messages", CLAUDE, {}, marking_the_last(2)),
        ("chat", CLAUDE, {}, marking_the_last(1)),
    ],
)
def test_the_cache_hits_across_turns_with_and_without_quotes(api, model, fields, as_sent):
    bodies = [body_of(api, model, as_sent(chat(count)[:-1]), **fields) for count in range(70, 120)]
    run = fit_each(bodies, api, budget=8000, recall=0.125)
    assert 20 < sum(bool(fitted.result.recalled) for fitted in run) < 45
    assert not any(fitted.result.recall_skipped for fitted in run)
    for fitted, usage in between_cuts(api, run):
        quotes = sum(len(block.text) // 4 for block in fitted.result.blocks if block.source == "recall")
        assert usage.input - usage.cache_read < quotes + 2.2 * TURN_TOKENS
    own_field = "prompt_cache_breakpoint" if model == GPT else "cache_control"
    assert {mark.decode() for fitted in run for mark in marks_in(fitted.body)} == {own_field}


def recalled(api, model, messages, **fields):
    return fit(body_of(api, model, messages, **fields), api, budget=3000, recall=0.25)


def test_the_questions_own_mark_moves_ahead_of_the_quotes_with_its_ttl():
    *_, answer, question = recalled("messages", CLAUDE, [*HISTORY, user([text(QUESTION, **HOUR)])]).items
    assert answer["content"] == [text(HISTORY[-1]["content"], **HOUR)]
    assert "flowerpot" in question["content"][0]["text"]
    assert question["content"][1:] == [text(QUESTION)]


def test_openai_gets_its_mark_on_the_last_input_and_none_on_an_answer():
    *_, before, answer, _ = recalled("responses", GPT, [*HISTORY, user(QUESTION)]).items
    assert before["content"] == [{"type": "input_text", "text": HISTORY[-2]["content"], **BREAKPOINT}]
    assert answer == HISTORY[-1]


@pytest.mark.parametrize(
    ("api", "model", "fields"),
    [
        ("chat", "gpt-5.5", {}),
        ("chat", GPT, {"prompt_cache_options": {"mode": "explicit"}}),
        ("messages", CLAUDE, {}),
        ("ollama", GPT, HOUR),
    ],
)
def test_no_mark_is_added_where_no_entry_would_end_after_the_quotes(api, model, fields):
    fitted = recalled(api, model, [*HISTORY, user(QUESTION)], **fields)
    assert fitted.result.recalled
    assert not marks_in(json.dumps(fitted.items).encode())


@pytest.mark.parametrize(("taken", "reason"), [(2, None), (3, "no-free-cache-mark")])
def test_there_are_never_more_than_four_marks(taken, reason):
    claude = recalled("messages", CLAUDE, [*HISTORY, user(QUESTION)], system=[text("Hi.", **HOUR)] * taken, **HOUR)
    assert (claude.result.recall_skipped, len(marks_in(claude.body))) == (reason, 4)
    gpt = recalled("chat", GPT, [system([text("Hi.", **BREAKPOINT)] * taken), *HISTORY, user(QUESTION)])
    assert (gpt.result.recall_skipped, len(marks_in(gpt.body))) == (reason, 3)


@pytest.mark.parametrize(("rounds", "reason"), [(3, None), (4, "long-turn")])
def test_quotes_last_for_as_many_tool_rounds_as_the_next_turn_can_look_back(rounds, reason):
    messages = [*HISTORY, user(QUESTION)]
    for n in range(rounds):
        call = {"type": "tool_use", "id": f"c{n}", "name": "look", "input": {}}
        messages += [assistant([call]), user([{"type": "tool_result", "tool_use_id": f"c{n}", "content": "Dust."}])]
    messages[-1]["content"][0] |= HOUR
    fitted = recalled("messages", CLAUDE, messages)
    assert fitted.result.recall_skipped == reason
    assert len(marks_in(fitted.body)) == (1 if reason else 2)


FILES = "Here are some READ ONLY files\n" + "def bake(): return 'rye'\n" * 500
OPENINGS = {
    "aider's files": [user(FILES), assistant([text("Ok.", **HOUR)])],
    "a document": [user([text("The lease:\n" + "The tenant pays. " * 400, **HOUR)]), assistant("Read.")],
}


@pytest.mark.parametrize("api", ["messages", "chat"])
@pytest.mark.parametrize("name", OPENINGS)
def test_a_cut_moves_the_mark_of_what_it_quotes(api, name):
    bodies = [body_of(api, CLAUDE, [*OPENINGS[name], *chat(count)[:-1]]) for count in range(60, 90)]
    run = fit_each(bodies, api, budget=8000, recall=False)
    for fitted in run:
        block = fitted.items[0]["content"][0]
        assert block["text"].startswith("<history_extract>")
        assert block["cache_control"] == HOUR["cache_control"]
        assert len(marks_in(fitted.body)) == 1
    assert all(usage.cache_read > 1000 for _, usage in between_cuts(api, run))


def test_a_dropped_argument_with_a_marks_name_is_not_moved():
    call = assistant([{"type": "tool_use", "id": "c", "name": "post", "input": HOUR}])
    result = user([{"type": "tool_result", "tool_use_id": "c", "content": "Sent."}])
    fitted = fit(
        body_of("messages", CLAUDE, [user("Post it."), call, result, *turns(200)[1:]]), "messages", budget=3000
    )
    assert "<history_extract>" in fitted.text
    assert not marks_in(fitted.body)


def test_ollamas_content_stays_a_string_though_a_dropped_message_was_marked():
    fitted = fit(body_of("ollama", "m", [user("Read this.") | HOUR, *turns(200)[1:]]), "ollama", budget=3000)
    assert fitted.items[0]["content"].startswith("<history_extract>")


def test_a_shortened_message_keeps_the_mark_of_any_of_its_texts():
    answer = assistant([text("Long. " * 4000, **HOUR), text("The end.")])
    fitted = fit(body_of("messages", CLAUDE, [user("Go."), answer, user("Why?")]), "messages", budget=3000)
    assert fitted.result.shortened
    assert fitted.items[1]["content"][-1]["cache_control"] == HOUR["cache_control"]


def test_a_server_that_refuses_the_mark_is_asked_again_once_and_gets_no_quotes(serve, upstream):
    async def strict(call):
        if b"prompt_cache_breakpoint" in call.body:
            message = "Unknown parameter: 'messages[9].content[0].prompt_cache_breakpoint'."
            return web.json_response({"error": {"message": message}}, status=400)
        return await upstream.as_stub(call)

    upstream.handler = strict
    proxy = serve({"upstreams": {"up": upstream.url}, "defaults": {"upstream": "up", "budget": 3000, "recall": 0.25}})
    for calls in (2, 3):
        reply = proxy.http.post("/v1/chat/completions", json=body_of("chat", GPT, [*HISTORY, user(QUESTION)]))
        assert (reply.status_code, reply.headers["x-trim-recall-skipped"]) == (200, "cache-mark-refused")
        assert len(upstream.calls) == calls


@pytest.mark.parametrize(
    ("model", "version"),
    [("openai/GPT-5.6-sol", (5, 6)), ("gpt-6-2", (6, 2)), ("gpt-5-2025-08-07", (5, 0)), ("gpt-35-turbo", (0, 0))],
)
def test_a_gpt_is_known_by_its_version(model, version):
    assert gpt_version(model) == version


@pytest.mark.parametrize(
    ("api", "model", "fields", "caching"),
    [
        ("messages", CLAUDE, {}, "unmarked"),
        ("messages", CLAUDE, HOUR, "marked"),
        ("chat", f"anthropic/{CLAUDE}", {}, "unmarked"),
        ("responses", GPT, {}, "automatic"),
        ("responses", GPT, {"prompt_cache_options": {"mode": "explicit"}}, "unmarked"),
        ("chat", "gpt-4o", {}, "automatic"),
        ("ollama", CLAUDE, {}, "automatic"),
    ],
)
def test_the_ledger_is_told_whether_a_request_lacks_the_mark_that_its_cache_needs(api, model, fields, caching):
    body = json.dumps(body_of(api, model, [user('What is "cache_control"?')], **fields)).encode()
    assert caching_of(DIALECTS[api].read(body)) == caching
