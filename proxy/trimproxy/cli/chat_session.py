"""The conversation of `trimproxy chat`, which uses the pipeline with no socket in between.

The whole history goes into every request, as it does from any client.
"""

import dataclasses
from collections.abc import Callable
from urllib.parse import urlsplit

from trimproxy.dialects import Dialect
from trimproxy.dialects.answers import error_message
from trimproxy.exchange import Exchange
from trimproxy.json_values import Json
from trimproxy.ledger import prices
from trimproxy.ledger.printing import dollars
from trimproxy.ledger.record import Record
from trimproxy.memory.summary import Summariser
from trimproxy.pipeline import Pipeline
from trimproxy.policy.keys import key_from
from trimproxy.policy.rules import Policy
from trimproxy.refusal import Refusal
from trimproxy.stub import Stub
from trimproxy.stub.sender import StubSender
from trimproxy.upstream.caller import Caller
from trimproxy.upstream.http import Http

USUAL_VARIABLES = {"api.openai.com": "OPENAI_API_KEY", "api.anthropic.com": "ANTHROPIC_API_KEY"}
NOTES = {
    "shortened": "{} shortened",
    "recalled": "{} recalled",
    "summary": "summary {}",
    "over-budget": "{} over budget",
    "missing": "without {}",
    "shadow": "shadow: all was sent",
}


class Session:
    """One chat and its running cost. Make it and use it on the same event loop."""

    def __init__(self, policy: Policy, dialect: Dialect, model: str, system: str | None, stub: Stub) -> None:
        self._policy, self._dialect, self._model, self._system = policy, dialect, model, system
        self._messages: list[Json] = []
        self._http = Http()
        self._pipeline = Pipeline(
            StubSender(self._http, stub),
            summariser=Summariser(record=self._record),
            looks_up_windows=True,
            on_finish=lambda exchange: self._record(exchange.record()),
        )
        self._cost: float | None = 0.0  # This covers all calls so far, summaries too. It is None if a price is unknown.
        self._is_estimated = False

    async def say(self, text: str, show: Callable[[str], None]) -> str:
        """Shows the answer as it arrives, and returns a line of the turn's figures.

        After a Refusal or a cancellation, the history is as it was.
        """
        dialect, messages = self._dialect, [*self._messages, {"role": "user", "content": text}]
        body = dialect.chat_request(self._model, self._system, messages)
        caller = Caller("chat", [(b"content-type", b"application/json"), *dialect.required_headers])
        call, prompt = await self._pipeline.read(self._policy, dialect, body, caller=caller)
        async with self._pipeline.send(call, prompt) as reply:
            answer = await self._shown_answer(reply, show)
        if reply.status != 200:
            cause = error_message(reply.whole_body or b"")
            raise Refusal(reply.status, f"The upstream answered {reply.status}. {cause}".strip())
        if reply.report.error:
            raise Refusal(502, f"The upstream failed. {error_message(reply.report.error)}")
        if not answer.strip():
            raise Refusal(502, "The model's answer has no text. Ask again.")
        self._messages = [*messages, {"role": "assistant", "content": answer}]
        return self._figures(reply)

    async def close(self) -> None:
        await self._pipeline.aclose()
        await self._http.close()

    async def _shown_answer(self, reply: Exchange, show: Callable[[str], None]) -> str:
        text_in, body, answer = self._dialect.text_reader(), bytearray(), ""
        while chunk := await reply.read():
            body += chunk
            show(text := text_in(chunk))
            answer += text
        show(text := text_in(b""))
        answer += text
        if not answer:  # Some servers do not stream.
            show(answer := self._dialect.replies.answer(bytes(body)) or "")
        return answer

    def _figures(self, reply: Exchange) -> str:
        turn = reply.record()
        notes = [form.format(value) for name, form in NOTES.items() if (value := reply.figures.get(name))]
        trimming = ", ".join(
            [f"{turn.tokens_before:,} -> {turn.tokens_after:,} tokens", f"{turn.dropped} dropped", *notes]
        )
        about = "~" * self._is_estimated
        cost = "no price is set" if self._cost is None else f"{about}{dollars(self._cost)} so far"
        return (
            f"{trimming} | {turn.usage.cache_read:,} cached, {'~' * turn.estimated}{turn.usage.output:,} out | {cost}"
        )

    def _record(self, record: Record) -> None:
        self._cost = prices.added(self._cost, prices.cost(record.route, record.usage, record.at))
        self._is_estimated |= record.estimated


def with_keys(policy: Policy, model: str, key_env: str | None) -> Policy:
    """Returns the policy with the keys of this model and its summariser, each held only for its own upstream."""
    route = policy.route(model)
    own, held = route.upstream_name, {}
    if key_env:
        held[own] = key_from(key_env, "--key-env")
    elif variable := route.upstream.api_key_env or USUAL_VARIABLES.get(urlsplit(route.upstream.url).hostname or ""):
        held[own] = key_from(variable, f"The key for {model}")
    writer = policy.summariser_of(route)
    if writer and writer.upstream_name != own and writer.upstream.api_key_env:
        held[writer.upstream_name] = key_from(writer.upstream.api_key_env, f"The key for {writer.name}")
    return dataclasses.replace(policy, held_keys=held)
