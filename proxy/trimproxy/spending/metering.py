"""Finds out what a call under a cap used: a stream is asked for its usage, and a relayed reply is searched for it."""

import re
from collections.abc import Callable
from typing import Any

from trimproxy.content import Usage
from trimproxy.counting.counters import tokens_in
from trimproxy.dialects import raw
from trimproxy.dialects.streams import SSE
from trimproxy.json_values import as_count, as_object, encode, parse, value_at
from trimproxy.offload import LARGE_TO_SCAN, offload
from trimproxy.policy.rules import Route
from trimproxy.spending.gate import expected_usage
from trimproxy.store.learnt import Learnt
from trimproxy.upstream.caller import Headers
from trimproxy.upstream.headers import ABOUT_THE_BODY, uncompressed
from trimproxy.upstream.sender import Reply, Sender

Fields = Callable[[str], Any]  # It returns the value of one of a request's top-level fields, or None.

ASKED_PATH_ENDING = "/completions"  # Chat and text completions are the streams that report no usage unless asked.
ANSWERED_PATH_ENDINGS = (ASKED_PATH_ENDING, "/generate", "/compact")  # On these relayed paths a model writes text.
REFUSING_STATUSES = (400, 422)
REFUSAL_SECONDS = 3600
LARGEST_USAGE_EVENT = 1 << 14
_EVENT_END = re.compile(rb"(\r?\n\r?\n|\r\r)")

END_BYTES = 1 << 14
UPLOAD_BYTES_PER_TOKEN = 1000  # Recordings and pictures take about this many.
# The names that the APIs give each count. Inside a JSON string a quote is escaped, so a model's own text never matches.
_INPUT, _OUTPUT, _CACHED, _TOTAL = (
    re.compile(rb'"(?:%b)"\s*:\s*(\d{1,9})' % names)
    for names in (
        b"prompt_tokens|input_tokens|prompt_eval_count",
        b"completion_tokens|output_tokens|eval_count",
        b"cached_tokens",
        b"total_tokens",
    )
)


def options_with_usage(path: str, field: Fields) -> bytes | None:
    """Returns the `stream_options` that ask for usage, or None if the reply will have its usage as it is."""
    if not (path.endswith(ASKED_PATH_ENDING) and field("stream")):
        return None
    options = as_object(field("stream_options"))
    return None if options.get("include_usage") else encode(options | {"include_usage": True})


class UsageAsker:
    """A sender for one stream's unpacked request. It adds `stream_options`, unless the upstream refuses them.

    Servers word that refusal in many ways, and some do not name the field. So any refusal is tried again without it.
    """

    def __init__(self, sender: Sender, learnt: Learnt, tenant: str, options: bytes) -> None:
        self._sender, self._learnt, self._tenant, self._options = sender, learnt, tenant, options

    async def send(self, route: Route, method: str, url: str, headers: Headers, body: bytes) -> Reply:
        lesson = f"refuses stream_options {url} {route.model} {self._tenant}"
        headers = uncompressed([header for header in headers if header[0] not in ABOUT_THE_BODY])
        if self._learnt.get(lesson):
            return await self._sender.send(route, method, url, headers, body)
        asking = await offload(len(body) > LARGE_TO_SCAN, raw.with_members, body, {"stream_options": self._options})
        reply = await self._sender.send(route, method, url, headers, asking)
        if reply.status not in REFUSING_STATUSES:
            return reply
        reply.close()
        reply = await self._sender.send(route, method, url, headers, body)
        if reply.status < 300:
            self._learnt.put(lesson, True, REFUSAL_SECONDS)
        return reply


class WithoutUsage:
    """Reads as the reply that it wraps, less any event with usage and no choices. All else keeps its bytes.

    A client that did not ask for that event may well fail on it, at `choices[0]`.
    """

    def __init__(self, reply: Reply) -> None:
        self.status, self.close, self._reply = reply.status, reply.close, reply
        self.headers = [header for header in reply.headers if header[0] != b"content-length"]
        self._unfinished = b""

    async def read(self) -> bytes:
        while chunk := await self._reply.read():
            *parts, self._unfinished = _EVENT_END.split(self._unfinished + chunk)
            events = zip(parts[::2], parts[1::2], strict=True)
            kept = b"".join([event + end for event, end in events if not _is_only_usage(event)])
            if len(self._unfinished) > LARGEST_USAGE_EVENT:
                kept, self._unfinished = kept + self._unfinished, b""
            if kept:
                return kept
        last, self._unfinished = self._unfinished, b""
        return b"" if _is_only_usage(last) else last


def _is_only_usage(event: bytes) -> bool:
    data = SSE.data_of(event) if b'"usage"' in event and b"data:" in event else b""
    fields = as_object(parse(data)) if data else {}
    return bool(fields.get("usage")) and not fields.get("choices") and not fields.get("error")


def expected_of_relayed(path: str, body: bytes, field: Fields, *, is_upload: bool) -> Usage:
    prompt_tokens = -(-len(body) // UPLOAD_BYTES_PER_TOKEN) if is_upload else tokens_in(len(body))
    if not path.endswith(ANSWERED_PATH_ENDINGS):
        return Usage(prompt_tokens)
    return expected_usage(prompt_tokens, as_count(field("max_tokens") or value_at(field("options"), "num_predict")))


class MeteredReply:
    """Reads as the uncompressed reply that it wraps. That may be of any shape and size, so only its ends are kept."""

    def __init__(self, reply: Reply) -> None:
        self.status, self.headers, self.close = reply.status, reply.headers, reply.close
        self._reply = reply
        content_type = dict(reply.headers).get(b"content-type", b"")
        self._is_stream = b"event-stream" in content_type or b"ndjson" in content_type
        self._start = self._end = b""
        self._events = 0

    async def read(self) -> bytes:
        chunk = await self._reply.read()
        self._start += chunk[: END_BYTES - len(self._start)]
        self._end = (self._end + chunk[-END_BYTES:])[-END_BYTES:]
        if self._is_stream:
            self._events += chunk.count(b"}\n") + chunk.count(b"}\r\n")
        return chunk

    @property
    def states_answer(self) -> bool:
        return bool(self._stated(_OUTPUT))

    def usage(self, prompt_tokens: int) -> Usage:
        """Returns what the reply stated. Where it stated nothing: this prompt, and a token for each streamed event."""
        if self.status >= 400:
            return Usage()
        output = self._stated(_OUTPUT)
        prompt = self._stated(_INPUT) or max(0, self._stated(_TOTAL) - output)
        if not prompt:
            return Usage(prompt_tokens, output or self._events)
        return Usage(prompt, output, self._stated(_CACHED))

    def _stated(self, count: re.Pattern[bytes]) -> int:
        return max(map(int, count.findall(self._start) + count.findall(self._end)), default=0)
