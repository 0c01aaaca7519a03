"""The proxy's counts against the prompt tokens that providers reported.

    python -m bench.counts RECORDINGS.jsonl[.gz] [--worst 10]

Each line is {"api": "chat" | "messages" | "responses", "request": {…}, "prompt_tokens": N}, where N includes cached
tokens. Requests with audio or files are listed apart, as those get an allowance. Nothing is sent anywhere.
"""

import argparse
import asyncio
import gzip
import json
import sys
from collections import defaultdict
from contextlib import aclosing
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import msgspec

from trimproxy.content import Api
from trimproxy.dialects import DIALECTS
from trimproxy.pipeline import Pipeline
from trimproxy.policy.loading import from_bytes
from trimproxy.refusal import Refusal
from trimproxy.stub.sender import StubSender

POLICY = from_bytes(b"defaults: {upstream: stub, budget: none}", Path("policies.yaml"))
TOLERANCES = {"Exact": (0, 0), "Within 2%": (2, 0.02), "Within 5%": (5, 0.05), "Within 10%": (5, 0.1)}  # tokens, share


class Recording(msgspec.Struct):
    api: Api
    request: dict[str, Any]
    prompt_tokens: int


class Result(NamedTuple):
    line: int
    model: str
    counted: int
    reported: int

    def is_within(self, tokens: int, share: float) -> bool:
        return abs(self.counted - self.reported) <= max(tokens, share * self.reported)

    def is_low(self) -> bool:
        return self.counted < self.reported and not self.is_within(*TOLERANCES["Within 10%"])


def read_lines(path: Path) -> list[str]:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as lines:
            return list(lines)
    except (OSError, EOFError, ValueError) as error:
        sys.exit(f"{path} cannot be read as JSON Lines: {error}")


async def measure(lines: list[str]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = defaultdict(list)
    async with aclosing(Pipeline(StubSender())) as pipeline:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                recording = msgspec.convert(json.loads(line), Recording)
                body = json.dumps(recording.request).encode()
                call, prompt = await pipeline.read(POLICY, DIALECTS[recording.api], body)
                counted = (await pipeline.fit(call, prompt)).tokens_before
            except (ValueError, Refusal) as error:
                sys.exit(f"Line {number} is not a recording (see --help): {error}")
            messages = map(prompt.request.message, range(len(prompt.request)))
            is_apart = any(media.kind != "image" for message in messages for media in message.media)
            result = Result(number, call.route.model, counted, recording.prompt_tokens)
            groups["with audio or files" if is_apart else recording.api].append(result)
    return groups


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--worst", type=int, default=0, metavar="N", help="also list the N largest misses")
    args = parser.parse_args()
    groups = asyncio.run(measure(read_lines(args.recordings)))
    if not groups:
        sys.exit(f"{args.recordings} holds no recordings.")
    columns = ["Requests", "Number", *TOLERANCES, "Over 10% low"]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for name, results in sorted(groups.items()):
        shares = [mean(result.is_within(*tolerance) for result in results) for tolerance in TOLERANCES.values()]
        shares.append(mean(result.is_low() for result in results))
        print(f"| {name} | {len(results)} |", " | ".join(f"{share:.1%}" for share in shares), "|")
    results = [result for results in groups.values() for result in results]
    for result in sorted(results, key=lambda result: -abs(result.counted - result.reported))[: args.worst]:
        print(f"line {result.line}: {result.model}: counted {result.counted}, reported {result.reported}")


if __name__ == "__main__":
    main()
