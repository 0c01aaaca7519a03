"""Request bodies through the whole pipeline: only a Refusal may be raised, and what is written must be JSON."""

import json
from contextlib import aclosing, suppress
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

from bench.conversations import Json, Kind, requests
from bench.fuzz.mutation import damaged, mutated, spelled
from bench.fuzz.samples import FIELDS, RUNS
from trimproxy.dialects import DIALECTS, Dialect
from trimproxy.dialects.layout import SMALLEST_REMEMBERED
from trimproxy.ledger.recording import record_of
from trimproxy.pipeline import Pipeline
from trimproxy.policy.loading import from_bytes, with_rules
from trimproxy.policy.rules import Policy
from trimproxy.refusal import Refusal
from trimproxy.stub.sender import StubSender

MODELS = ("gpt-4o", "gpt-4", "gpt-5", "claude-sonnet-4-5", "claude-opus-5-5", "gemini-2.5-pro", "qwen3", "unknown")
RULES: dict[str, tuple[Any, ...]] = {
    "budget": (1, 60, 300, 800, 1500, 2500, 4000, "auto"),
    "summary": (False, False, True, "extract", {"into": "system", "max_tokens": 30}),
    "recall": (False, True, 0.9),
    "tokenizer": (None, None, "chars4"),
    "step": (None, 0, 1),
    "max_turns": (None, None, None, 1, 3),
    "keep_first": (False, False, True),
    "pin": ([], ["PIN"]),
}


@cache
def _policy() -> Policy:
    return from_bytes(b"defaults: {upstream: stub}", Path("policies.yaml"))


@cache
def _plain(api: str, kind: Kind, tokens: int, number: int) -> bytes:
    return requests(f"fuzz{number}", kind, tokens, api=api)[0]


def _request(dice: Random, dialect: Dialect, tokens: int) -> Json:
    kind: Kind = dice.choice(("chat", "agent"))
    request: Json = json.loads(_plain(dialect.name, kind, tokens, dice.randrange(8)))
    request |= dice.sample(list(FIELDS[dialect.name].items()), dice.randrange(3))
    items = request[dialect.names.items]
    for run in dice.choices(RUNS[dialect.name], k=dice.randrange(5)):
        at = dice.choice((len(items), dice.randint(0, len(items))))
        items[at:at] = run
    request["model"] = dice.choice(MODELS)
    return dict(dice.sample(list(request.items()), len(request)))


async def case(dice: Random) -> str:
    dialect = dice.choice(list(DIALECTS.values()))
    if dice.random() < 0.15:
        return _growing(dice, dialect)
    request = _request(dice, dialect, dice.choice((1, 200, 600, 2500)))
    body = spelled(dice, mutated(dice, request, dice.choice((0, 1, 2, 4, 12))))
    if dice.random() < 0.15:
        body = damaged(dice, body)
    return await check(dialect, body, {name: dice.choice(values) for name, values in RULES.items()})


async def check(dialect: Dialect, body: bytes, rules: Json) -> str:
    async with aclosing(Pipeline(StubSender())) as pipeline:
        try:
            call, prompt = await pipeline.read(with_rules(_policy(), rules), dialect, body)
            result = await pipeline.fit(call, prompt)
            record_of(call, prompt, 200, result.tokens_after, None, 0)
        except Refusal as refusal:
            assert refusal.status < 500, refusal.message
            return "refused"
    if result.body is None:
        return "untouched"
    # Bytes that are not UTF-8, in a field that is never read, pass through as they came.
    errors = "strict" if body.decode(errors="replace").encode() == body else "replace"
    with suppress(RecursionError):
        assert isinstance(json.loads(result.body.decode(errors=errors), parse_int=str), dict)
    return "rewritten"


def _growing(dice: Random, dialect: Dialect) -> str:
    """Each body shares a beginning with those before it, and must read as it would with no layout remembered."""
    request, field = _request(dice, dialect, dice.choice((5000, 9000))), dialect.names.items
    spelling, names, was_large = dice.random(), list(request), False
    for _ in range(6):
        items = request[field]
        if dice.random() < 0.4:
            kept = max(0, len(items) - dice.choice((1, 2, 6, 30)))
            items[kept:] = [mutated(dice, item, dice.randrange(2)) for item in items[kept : kept + 3]]
        items += dice.choice(RUNS[dialect.name])
        body = spelled(Random(spelling), request)
        match dice.randrange(6):
            case 0:
                body = damaged(dice, body)
            case 1:
                body = body[:-1] + b',"%b":[{},1]}' % dice.choice((field, "model", "extra")).encode()
        unseen = bytes(dice.choices(b" \t\r\n", k=32)) + body
        assert _reading(dialect, body, names) == _reading(dialect, unseen, names), "the remembered layout differs"
        was_large |= len(body) >= SMALLEST_REMEMBERED
    return "grown" if was_large else "grown, but small"


def _reading(dialect: Dialect, body: bytes, names: list[str]) -> object:
    try:
        request = dialect.read(body)
    except Refusal:
        return None
    return request.raw_items(0, len(request)), request.hashes, [request.raw_field(name) for name in (*names, "extra")]
