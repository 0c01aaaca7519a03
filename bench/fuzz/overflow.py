"""Error bodies through the overflow reader: it never raises, and the numbers that it reads are consistent."""

import json
import re
from random import Random

from bench.fuzz.mutation import damaged, mutated, spelled
from trimproxy.budgets.overflow import CODES, STATUSES, WORDINGS, guess_overflow, read_overflow

NUMBERS = ("0", "1", "4096", "8,192", "128000", "131,073", "999999999,999,999", "9" * 30, "-5", "1.5", "٤٠٩٦")
PREFIXES = ("", "", "", "litellm.BadRequestError: ", "Error code: 400 - {'message': '", "You said: ", "error: " * 130)
_GROUP = re.compile(r"\(\?:([^()]*(?:\\[()][^()]*)*)(?<!\\)\)(\??)")
_SYNTAX = re.compile(r"\[\^.\]\*\??|\\b|\?|\\|(?<=\[\.),\]|\[")


def _message(dice: Random) -> str:
    """Roughly a text that one of the reader's patterns matches."""
    pattern = dice.choice(WORDINGS)[1]
    text = _GROUP.sub(lambda group: dice.choice(group[1].split("|") + [""] * len(group[2])), pattern)
    text = _SYNTAX.sub("", re.sub(r"\{\w+\}|\\d\+", lambda _: dice.choice(NUMBERS), text))
    message = (dice.choice(PREFIXES) + text).encode()
    return (damaged(dice, message) if dice.random() < 0.2 else message).decode(errors="replace")


async def case(dice: Random) -> str:
    error = {"message": _message(dice), "code": dice.choice((None, 400, *CODES)), "type": "invalid_request_error"}
    envelopes = (
        error["message"],
        {"error": error},
        {"error": error["message"]},
        [{"error": error}],
        {"object": "error", **error},
        {"type": "response.failed", "response": {"error": error}},
        {"error": {**error, "n_ctx": 4096, "n_prompt_tokens": 5000}},
        {"error": {"message": "Provider returned error", "metadata": {"raw": json.dumps({"error": error})}}},
    )
    body = spelled(dice, mutated(dice, dice.choice(envelopes), dice.choice((0, 0, 1, 3))))
    if dice.random() < 0.15:
        body = damaged(dice, body)
    status = dice.choice((400, 429, *sorted(STATUSES)))
    if (overflow := read_overflow(status, body) or guess_overflow(status, body, 128_000)) is None:
        return "other errors"
    _, limit, prompt, output, _ = overflow
    assert all(number is None or (type(number) is int and number > 0) for number in (limit, prompt, output))
    assert prompt is None or (limit and prompt + (output or 0) >= limit), "the count does not explain the refusal"
    return "overflows with a limit" if limit else "overflows"
