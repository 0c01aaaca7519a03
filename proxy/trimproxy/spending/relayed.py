"""What a relayed call costs. Its reply may have any shape and be very large, so only its two ends are searched."""

import re

from trimproxy.content import Usage
from trimproxy.counting.chars4 import tokens_in
from trimproxy.upstream.sender import Reply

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


def prompt_estimate(body: bytes, *, is_upload: bool) -> int:
    return -(-len(body) // UPLOAD_BYTES_PER_TOKEN) if is_upload else tokens_in(len(body))


class MeteredReply:
    """Reads as the reply that it wraps, which must not be compressed."""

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
