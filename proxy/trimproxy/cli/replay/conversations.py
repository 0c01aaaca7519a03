"""Finds the distinct conversations among saved ones, and the requests that each was made of."""

from collections.abc import Sequence
from functools import cached_property

from xxhash import xxh3_128

from trimproxy.cli.replay.losses import Edits, UserWords
from trimproxy.content import Message
from trimproxy.fitting.prompt import Prompt
from trimproxy.json_values import encode
from trimproxy.upstream.call import Call


def answers_in(prompt: Prompt, inherited_steps: int = 0) -> list[range]:
    """Returns the places of the answer to each request, which held all the messages ahead of them.

    A greeting answers no request, and a last request may have an empty answer. The steps that a compaction kept were
    requested in the conversation before.
    """
    history = prompt.history
    answers = history.answers()[inherited_steps:]
    return answers if history.ends_with_answer() else [*answers, range(len(history), len(history))]


class Conversation:
    def __init__(self, call: Call, prompt: Prompt, inherited_steps: int) -> None:
        self.call, self.prompt, self.answers = call, prompt, answers_in(prompt, inherited_steps)
        self._decoded: dict[bytes, Message] = {}

    @cached_property
    def edits(self) -> Edits:
        return Edits(self.messages_of(self.prompt))

    @cached_property
    def user_words(self) -> UserWords:
        return UserWords(self.messages_of(self.prompt))

    def messages_of(self, prompt: Prompt) -> list[Message]:
        """Reads a prompt that was made of this conversation. Most of its messages were read for an earlier one."""
        digests = prompt.table.digests(0, len(prompt.table))
        unread = [at for at, digest in enumerate(digests) if digest not in self._decoded]
        self._decoded.update(zip([digests[at] for at in unread], prompt.request.messages(unread), strict=True))
        return [self._decoded[digest] for digest in digests]

    def unsaved(self) -> list[str]:
        """Names what a real request would have had besides, as far as the messages tell."""
        history, preamble = self.prompt.history, self.prompt.request.preamble()
        lacks_tools = history.has_results(0, len(history)) and not (preamble.functions or preamble.built_in)
        return ["instructions"] * (not history.systems) + ["tools"] * lacks_tools


def distinct(conversations: Sequence[Conversation]) -> list[Conversation]:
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
