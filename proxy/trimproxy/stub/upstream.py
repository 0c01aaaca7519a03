"""The stub's routes. Each takes a request and returns its whole answer, with no I/O."""

import threading
from collections.abc import Sequence

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from trimproxy.content import Message, Usage
from trimproxy.counting.counters import CHARS_PER_TOKEN, counter_for, tokens_in
from trimproxy.dialects import COUNT_SUFFIX, DIALECTS, MODELS_PATH, Dialect, dialect_at, dialect_of_client
from trimproxy.json_values import Json, as_object, encode, parse
from trimproxy.refusal import Refusal
from trimproxy.stub.apis import SERVING
from trimproxy.stub.apis.ollama import about_server
from trimproxy.stub.prompt_cache import PromptCache
from trimproxy.stub.script import Player, ScriptedReply, call_id
from trimproxy.stub.serving import Completion, ReplyOptions, model_list
from trimproxy.stub.words import example_call, receipt, summarise

DEFAULT_WINDOW = 128_000
MODELS = ("lab", "lab-summary")
DEFAULT_SUMMARY_TOKENS = 256
JSON = "application/json"


class StubAnswer(Struct):
    status: int
    content_type: str
    chunks: list[bytes]  # A stream has one chunk for each event.


class _CheckedRequest:
    """A request that has passed its API's rules, read and counted."""

    def __init__(self, dialect: Dialect, body: bytes) -> None:
        self.request = dialect.read(body)
        self.fields: Json = as_object(parse(body))
        SERVING[dialect.name].check(self.fields)
        self.model = self.request.model or MODELS[0]
        self.messages: list[Message] = [self.request.message(at) for at in range(len(self.request))]
        self.preamble = self.request.preamble()
        counter = counter_for(self.model, "chars4", dialect.name)
        instructed = bool(self.messages) and self.messages[0].role == "system"
        self.sizes = [counter.overhead(self.preamble, instructed=instructed).tokens]
        self.sizes += [cost.tokens for cost in counter.messages(self.messages)]
        self.tokens = sum(self.sizes)


class Stub:
    """A stand-in provider, which threads may share. The same requests in the same order get the same bytes."""

    def __init__(
        self, window: int = DEFAULT_WINDOW, script: Sequence[ScriptedReply | str] = (), *, in_order: bool = False
    ) -> None:
        self._window = window
        scripted = [ScriptedReply(reply) if isinstance(reply, str) else reply for reply in script]
        self._player = Player(scripted, in_order=in_order)
        self._cache = PromptCache()
        self._lock = threading.Lock()

    def answer(self, method: str, path: str, body: bytes) -> StubAnswer:
        dialect = dialect_at(path.removesuffix(COUNT_SUFFIX))
        try:
            if method == "GET" and path.endswith(MODELS_PATH):
                return StubAnswer(200, JSON, [encode(model_list(MODELS, self._window))])
            if about := about_server(method, path, MODELS, self._window):
                return StubAnswer(200, JSON, [encode(about)])
            if method != "POST" or dialect is None:
                served = ", ".join(f"POST {DIALECTS[api].base_path}{DIALECTS[api].path}" for api in SERVING)
                raise Refusal(404, f"The stub has no {method} {path}. It serves {served} and GET /v1{MODELS_PATH}.")
            prompt = _CheckedRequest(dialect, body)
            if path.endswith(COUNT_SUFFIX):
                return StubAnswer(200, JSON, [encode({"input_tokens": prompt.tokens})])
            return self._complete(dialect, prompt, xxh3_64_hexdigest(body))
        except RecursionError:
            return refuse(path, Refusal(400, "The request's JSON is nested too deeply."))
        except Refusal as refusal:
            return refuse(path, refusal)

    def _complete(self, dialect: Dialect, prompt: _CheckedRequest, id: str) -> StubAnswer:
        serving, stream_type = SERVING[dialect.name], dialect.stream.content_type
        options = serving.reply_options(prompt.fields)
        if isinstance(overflow := serving.overflow(prompt.fields, prompt.tokens, self._window), bytes):
            return StubAnswer(400, JSON, [overflow])
        if overflow:
            return StubAnswer(200, stream_type, overflow)
        with self._lock:
            place, reply = self._say(prompt, options)
            read, written = self._cache.use(prompt.request, prompt.preamble, prompt.messages, prompt.sizes)
        id = f"{id}{place}"
        text, calls = reply.text, {call_id(place, f"{id}{index}"): call for index, call in enumerate(reply.calls)}
        chars = len(text) + sum(len(call.name) + len(call.arguments) for call in reply.calls)
        room = options.max_tokens * CHARS_PER_TOKEN if options.max_tokens else chars
        if chars > room:
            text, calls = text[:room], {}
        usage = Usage(prompt.tokens, tokens_in(min(chars, room)), read, written)
        completion = Completion(id, prompt.model, text, calls, usage, cut_off=chars > room)
        if options.stream:
            return StubAnswer(200, stream_type, serving.events(completion, prompt.fields))
        return StubAnswer(200, JSON, [encode(serving.whole(completion))])

    def _say(self, prompt: _CheckedRequest, options: ReplyOptions) -> tuple[int, ScriptedReply]:
        """Chooses the reply, and gives its place in the script. One that is not from the script lies past the end."""
        end = len(self._player.script)
        room = (options.max_tokens or DEFAULT_SUMMARY_TOKENS) * CHARS_PER_TOKEN
        if prompt.messages and (summary := summarise("\n".join(prompt.messages[-1].texts), room)):
            return end, ScriptedReply(summary)
        if (place := self._player.advance(prompt.messages, prompt.request.item)) < end:
            return place, self._player.script[place]
        if options.forced:
            return end, ScriptedReply(calls=[example_call(options.forced)])
        return end, ScriptedReply(receipt(prompt.messages, prompt.tokens))


def refuse(path: str, refusal: Refusal) -> StubAnswer:
    """Answers in the error shape of the path's API, or else in that of Chat Completions."""
    dialect = dialect_of_client(path, ())
    return StubAnswer(refusal.status, JSON, [dialect.replies.error(refusal.status, refusal.message, refusal.code)])
