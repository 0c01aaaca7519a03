"""The stub's routes: a request in, its whole answer out, with no I/O."""

import threading
from collections.abc import Sequence

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from trimproxy.content import Message, Usage
from trimproxy.counting.chars4 import CHARS_PER_TOKEN, tokens_in
from trimproxy.counting.counters import counter_for
from trimproxy.dialects import DIALECTS, Dialect, dialect_at
from trimproxy.dialects.protocols import Completion, Wishes
from trimproxy.dialects.provider import COUNT_SUFFIX, MODELS_PATH, model_list, token_count
from trimproxy.json_values import Json, as_object, encode, parse
from trimproxy.refusal import Refusal
from trimproxy.stub.player import Player, call_id
from trimproxy.stub.prefixes import Prefixes
from trimproxy.stub.script import Entry
from trimproxy.stub.summary import summarise
from trimproxy.stub.words import example_call, receipt

DEFAULT_WINDOW = 128_000
MODELS = ("lab", "lab-summary")
DEFAULT_SUMMARY_TOKENS = 256
JSON, EVENT_STREAM = "application/json", "text/event-stream"


class Answer(Struct):
    status: int
    content_type: str
    chunks: list[bytes]  # a stream has one for each event


class _Prompt:
    """A request that has passed its API's rules, read and counted."""

    def __init__(self, dialect: Dialect, body: bytes) -> None:
        self.request = dialect.read(body)
        self.fields: Json = as_object(parse(body))
        dialect.serving.check(self.fields)
        self.model = self.request.model or MODELS[0]
        self.messages: list[Message] = [self.request.message(at) for at in range(len(self.request))]
        self.preamble = dialect.reading.preamble(self.fields)
        counter = counter_for(self.model, "chars4", dialect.name)
        instructed = bool(self.messages) and self.messages[0].role == "system"
        self.sizes = [counter.overhead(self.preamble, instructed=instructed).tokens]
        self.sizes += [cost.tokens for cost in counter.messages(self.messages)]
        self.tokens = sum(self.sizes)


class Stub:
    """Threads may share one. The same requests in the same order get the same bytes."""

    def __init__(
        self, window: int = DEFAULT_WINDOW, script: Sequence[Entry | str] = (), *, in_order: bool = False
    ) -> None:
        self._window = window
        entries = [Entry(entry) if isinstance(entry, str) else entry for entry in script]
        self._player = Player(entries, in_order=in_order)
        self._prefixes = Prefixes()
        self._lock = threading.Lock()

    def answer(self, method: str, path: str, body: bytes) -> Answer:
        dialect = dialect_at(path.removesuffix(COUNT_SUFFIX))
        try:
            if method == "GET" and path.endswith(MODELS_PATH):
                return Answer(200, JSON, [encode(model_list(MODELS, self._window))])
            if method != "POST" or dialect is None:
                served = ", ".join(f"POST /v1{known.path}" for known in DIALECTS.values())
                raise Refusal(404, f"The stub has no {method} {path}. It serves {served} and GET /v1{MODELS_PATH}.")
            prompt = _Prompt(dialect, body)
            if path.endswith(COUNT_SUFFIX):
                return Answer(200, JSON, [encode(token_count(prompt.tokens))])
            return self._complete(dialect, prompt, xxh3_64_hexdigest(body))
        except RecursionError:
            return refuse(path, Refusal(400, "The request's JSON is nested too deeply."))
        except Refusal as refusal:
            return refuse(path, refusal)

    def _complete(self, dialect: Dialect, prompt: _Prompt, id: str) -> Answer:
        serving = dialect.serving
        wishes = serving.wishes(prompt.fields)
        if overflow := serving.overflow(prompt.fields, prompt.tokens, self._window):
            return Answer(400, JSON, [overflow]) if isinstance(overflow, bytes) else Answer(200, EVENT_STREAM, overflow)
        with self._lock:
            place, entry = self._say(prompt, wishes)
            seen = self._prefixes.longest([(prompt.model, prompt.preamble), *prompt.messages])
        id = f"{id}{place}"
        text, calls = entry.text, {call_id(place, f"{id}{index}"): call for index, call in enumerate(entry.calls)}
        chars = len(text) + sum(len(call.name) + len(call.arguments) for call in entry.calls)
        room = wishes.max_tokens * CHARS_PER_TOKEN if wishes.max_tokens else chars
        if chars > room:
            text, calls = text[:room], {}
        usage = Usage(prompt.tokens, tokens_in(min(chars, room)), sum(prompt.sizes[:seen]))
        completion = Completion(id, prompt.model, text, calls, usage, cut_off=chars > room)
        if wishes.stream:
            return Answer(200, EVENT_STREAM, serving.events(completion, prompt.fields))
        return Answer(200, JSON, [encode(serving.whole(completion))])

    def _say(self, prompt: _Prompt, wishes: Wishes) -> tuple[int, Entry]:
        """The reply, and its place in the script. One that is not from the script lies past the end."""
        end = len(self._player.script)
        room = (wishes.max_tokens or DEFAULT_SUMMARY_TOKENS) * CHARS_PER_TOKEN
        if prompt.messages and (summary := summarise("\n".join(prompt.messages[-1].texts), room)):
            return end, Entry(summary)
        if (place := self._player.advance(prompt.messages, prompt.request.item)) < end:
            return place, self._player.script[place]
        if wishes.forced:
            return end, Entry(calls=[example_call(wishes.forced)])
        return end, Entry(receipt(prompt.messages, prompt.tokens))


def refuse(path: str, refusal: Refusal) -> Answer:
    """In the error shape of the path's API, or else of the first."""
    dialect = dialect_at(path.removesuffix(COUNT_SUFFIX)) or next(iter(DIALECTS.values()))
    return Answer(refusal.status, JSON, [dialect.replies.error(refusal.status, refusal.message, refusal.code)])
