"""Replies through the usage reader: it never raises, its counts are sane, and chunking makes no difference."""

import gzip
import json
import zlib
from collections.abc import Callable
from random import Random

from msgspec.structs import astuple

from bench.fuzz.mutation import damaged, mutated, spelled
from trimproxy.content import ToolCall, Usage
from trimproxy.dialects import DIALECTS, Dialect
from trimproxy.dialects.answers import Report
from trimproxy.dialects.streams import data_of
from trimproxy.stub.apis import SERVING
from trimproxy.stub.serving import Completion

PACKERS: dict[str, Callable[[bytes], bytes]] = {
    "gzip": lambda data: gzip.compress(data[:99], 1, mtime=0) + gzip.compress(data[99:], 1, mtime=0),
    "deflate": lambda data: zlib.compress(data, 1),
}
STREAM, WHOLE = "text/event-stream; charset=utf-8", "application/json"
TIMINGS = {"timings": {"cache_n": 5, "prompt_n": 9, "predicted_n": 2}}


def _reply(dice: Random, dialect: Dialect, *, streams: bool) -> bytes:
    text = "word " * 600 if dice.random() < 0.02 else dice.choice(("Hi", 'a "usage": é 😀\n' * 3))
    calls = {"call_1": ToolCall("locate", '{"unit": "m"}')} if dice.random() < 0.3 else {}
    completion = Completion("id", "m", text, calls, Usage(900, 30, 200, 100))
    odd = [json.loads(dialect.replies.error(400, "No.", "code")), TIMINGS]
    if not streams:
        whole = SERVING[dialect.name].whole(completion)
        return spelled(dice, mutated(dice, dice.choice((whole, whole, whole, *odd)), dice.randrange(5)))
    payloads = map(data_of, SERVING[dialect.name].events(completion, {"stream_options": {"include_usage": True}}))
    events = [json.loads(data) for data in payloads if data.startswith(b"{")] + dice.sample(odd, dice.randrange(2))
    for at in dice.choices((0, -1, -2, dice.randrange(len(events))), k=dice.randrange(4)):
        events[at] = mutated(dice, events[at], dice.randint(1, 4))
    start = dice.choice((b"data: ", b"data:", b"event: x\ndata: ", b": ping\ndata: ", b""))
    stream = b"".join([start + spelled(dice, event, one_line=True) + b"\n\n" for event in events])
    return stream.replace(b"\n", dice.choice((b"\n", b"\n", b"\r\n", b"\r")))


async def case(dice: Random) -> str:
    dialect, streams = dice.choice(list(DIALECTS.values())), dice.random() < 0.6
    data = _reply(dice, dialect, streams=streams)
    for _ in range(dice.choice((0, 0, 1, 4))):
        data = damaged(dice, data)
    content_type = STREAM if streams == (dice.random() < 0.9) else WHOLE

    def read(data: bytes, encoding: str, pieces: int) -> Report:
        reader = dialect.reply_reader(content_type, encoding)
        cuts = sorted(dice.randint(0, len(data)) for _ in range(pieces - 1))
        for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True):
            reader.feed(data[start:end])
        report = reader.finish()
        counts = report.output_chars, *astuple(report.usage or Usage())
        assert all(type(count) is int and 0 <= count < 1 << 32 for count in counts), "a count is out of range"
        return report

    report, (encoding, pack) = read(data, "", 1), dice.choice(list(PACKERS.items()))
    assert read(data, "", dice.choice((2, 200))) == report, "chunking changed the report"
    assert read(pack(data), encoding, 5) == report, "packing changed the report"
    read(damaged(dice, pack(data)), dice.choice((encoding, encoding, "zstd", "br")), 3)
    return "with usage" if report.usage else "errors" if report.error else "empty"
