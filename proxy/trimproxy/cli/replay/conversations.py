"""Finds the distinct conversations among saved ones, and the requests that each was made of."""

import dataclasses
from collections.abc import AsyncIterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_128

from trimproxy.cli.printing import note
from trimproxy.cli.replay.losses import Edits, UserPhrases
from trimproxy.cli.saved import UnreadableFile, admit, conversations_at
from trimproxy.content import Message
from trimproxy.dialects import raw
from trimproxy.dialects.request import Piece
from trimproxy.fitting.prompt import Prompt
from trimproxy.fitting.result import Result
from trimproxy.json_values import encode
from trimproxy.pipeline import Pipeline
from trimproxy.policy.rules import Policy
from trimproxy.policy.schema import ModelPolicy
from trimproxy.refusal import Refusal, SetupError
from trimproxy.saved import FORMS, SavedConversation
from trimproxy.stub.sender import StubSender
from trimproxy.upstream.call import Call

MOST_REWRITTEN = 256  # This many rewritten messages stay decoded, since the requests after a cut repeat them.


class Replayed(NamedTuple):
    """One request of a conversation, and what the pipeline made of it."""

    asked: Prompt
    answer: range
    result: Result
    is_cut: bool  # It drops more than the request before it.


class Conversation:
    """A saved conversation, as the requests that it was made of.

    `answers` has the places of the answer to each request. That request held all the messages ahead of its answer.
    A greeting answers no request, and the last request may have an empty answer. The first `inherited_steps` are left
    out: a compaction kept them, so they were requested in the conversation before this one.
    """

    def __init__(self, call: Call, prompt: Prompt, inherited_steps: int) -> None:
        self.call, self.prompt, history = call, prompt, prompt.history
        self.answers = history.answers()[inherited_steps:]
        if not history.ends_with_answer():
            self.answers.append(range(len(history), len(history)))
        self._read = lru_cache(MOST_REWRITTEN)(lambda item: prompt.request.reading.message(raw.value(item)))

    async def replayed(self, pipeline: Pipeline, rules: ModelPolicy) -> AsyncIterator[Replayed]:
        call, dropped = replace(self.call, route=dataclasses.replace(self.call.route, rules=rules)), 0
        for answer in self.answers:
            asked = self.prompt.until(answer.start)
            result = await pipeline.fit(call, asked)
            yield Replayed(asked, answer, result, result.dropped > dropped)
            dropped = result.dropped

    def body_of(self, answer: range) -> bytes:
        """Returns the request that got this answer, as the client would have sent it."""
        request = self.prompt.request
        items = request.raw_items(0, answer.start)
        return request.rewritten([items], has_instructions=request.has_instructions, fields={})

    @cached_property
    def edits(self) -> Edits:
        return Edits(self._messages)

    @cached_property
    def user_words(self) -> UserPhrases:
        return UserPhrases(self._messages)

    def messages_in(self, pieces: Sequence[Piece]) -> list[Message]:
        """Reads a trimmed prompt. Only what the proxy has rewritten is decoded, and that only once."""
        messages: list[Message] = []
        for piece in pieces:
            messages += self._messages[piece.start : piece.stop] if isinstance(piece, range) else map(self._read, piece)
        return messages

    @cached_property
    def _messages(self) -> list[Message]:
        return self.prompt.request.messages(range(len(self.prompt.history)))

    def unsaved(self) -> list[str]:
        """Names what a real request would have had besides, as far as the messages tell."""
        history, preamble = self.prompt.history, self.prompt.request.preamble()
        lacks_tools = history.has_results(0, len(history)) and not (preamble.functions or preamble.built_in)
        return ["instructions"] * (not history.systems) + ["tools"] * lacks_tools


async def read_files(policy: Policy, files: list[Path], api: str | None, model: str | None) -> list[Conversation]:
    """Reads the conversations in these files. It reports and skips any that is of no use, unless none is left."""

    pipeline, conversations = Pipeline(StubSender()), []
    faults: list[SetupError] = []
    for path in files:
        try:
            in_file = conversations_at(path, policy.settings.max_body_mb)
        except UnreadableFile:
            raise
        except SetupError as fault:
            faults.append(fault)
            continue
        for saved in in_file:
            try:
                conversations.append(await _conversation_of(pipeline, policy, saved, api, model))
            except SetupError as fault:
                faults.append(fault)
    for left_out in faults if conversations else faults[:-1]:
        note(f"Left out: {str(left_out).removesuffix(FORMS).strip()}")
    if not conversations:
        raise faults[-1]
    return conversations


async def _conversation_of(
    pipeline: Pipeline, policy: Policy, saved: SavedConversation, api: str | None, model: str | None
) -> Conversation:
    """Routes and sizes a saved conversation. Raises SetupError."""
    admit(saved, policy.settings.max_body_mb)
    try:
        call, prompt = await pipeline.read(policy, *saved.as_request(api, model, policy))
    except Refusal as refusal:
        raise SetupError(f"{saved.where}: {refusal.message}") from None
    if not prompt.history.has_input():
        raise SetupError(f'{saved.where} has no message with "role": "user". Check its roles, and --api.')
    return Conversation(call, prompt, saved.inherited_steps)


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
