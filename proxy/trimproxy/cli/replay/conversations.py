"""Finds the distinct conversations among saved ones, and the requests that each was made of."""

from typing import NamedTuple

from xxhash import xxh3_128

from trimproxy.fitting.prompt import Prompt
from trimproxy.json_values import encode
from trimproxy.upstream.call import Call


class Turn(NamedTuple):
    """A request of the conversation's first `end` messages."""

    end: int
    answer: int  # the tokens of the step that followed


class Conversation(NamedTuple):
    call: Call
    prompt: Prompt


def distinct(conversations: list[Conversation]) -> list[Conversation]:
    """Leaves out those that another begins with, as in a log of requests. Instructions may differ, by a clock."""
    seen: set[bytes] = set()
    kept = []
    for call, prompt in sorted(conversations, key=lambda one: one.prompt.history.systems - len(one.prompt.history)):
        running, beginnings = xxh3_128(encode(call.route.model)), []
        for digest in prompt.table.digests(prompt.history.systems, len(prompt.history)):
            running.update(digest)
            beginnings.append(running.digest())
        if beginnings[-1] not in seen:
            kept.append(Conversation(call, prompt))
            seen.update(beginnings)
    return kept


def turns_of(prompt: Prompt) -> list[Turn]:
    """Returns one for each step of the assistant's but a greeting, and one for a last message that has no answer."""
    history = prompt.history
    turns = [Turn(step.start, sum(prompt.table.part(step.start, step.stop).tokens())) for step in history.answers()]
    return turns if history.ends_with_answer() else [*turns, Turn(len(history), 0)]
