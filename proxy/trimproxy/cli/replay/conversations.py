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
    inherited_steps: int  # those that a compaction kept were requested in the conversation before


def distinct(conversations: list[Conversation]) -> list[Conversation]:
    """Leaves out those that another begins with, as in a log of requests. Instructions may differ, by a clock."""
    seen: set[bytes] = set()
    kept = []
    for conversation in sorted(conversations, key=lambda one: one.prompt.history.systems - len(one.prompt.history)):
        call, prompt = conversation.call, conversation.prompt
        running, beginnings = xxh3_128(encode(call.route.model)), []
        for digest in prompt.table.digests(prompt.history.systems, len(prompt.history)):
            running.update(digest)
            beginnings.append(running.digest())
        if beginnings[-1] not in seen:
            kept.append(conversation)
            seen.update(beginnings)
    return kept


def turns_of(conversation: Conversation) -> list[Turn]:
    """Returns one for each step of the assistant's but a greeting, and one for a last message that has no answer."""
    prompt, history = conversation.prompt, conversation.prompt.history
    turns = [Turn(step.start, sum(prompt.table.part(step.start, step.stop).tokens())) for step in history.answers()]
    turns = turns[conversation.inherited_steps :]
    return turns if history.ends_with_answer() else [*turns, Turn(len(history), 0)]
