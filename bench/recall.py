"""How often the model sees the old messages that a question is about, and what recall costs in CPU.

    python bench/recall.py locomo10.json [--budget 4000] [--recall 0.5] [--unnamed]

The file is LoCoMo, by Snap Research (github.com/snap-research/locomo, data/locomo10.json), plain or gzipped. It is
licensed CC BY-NC 4.0, so bring your own copy. Each question is put at the end of its whole chat and sent through the
pipeline. It counts if every message that LoCoMo gives as its evidence is in what would go upstream.
"""

import argparse
import asyncio
import gzip
import json
import re
import sys
import time
from collections.abc import Awaitable, Callable
from itertools import cycle, groupby
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

from trimproxy.counting.counters import counter_for
from trimproxy.dialects import DIALECTS
from trimproxy.fitting.result import Result
from trimproxy.pipeline import Pipeline
from trimproxy.policy.loading import from_bytes
from trimproxy.refusal import SetupError
from trimproxy.stub.sender import StubSender

MODEL = "gpt-4o"
UNANSWERABLE = 5  # the category of LoCoMo's trick questions
TIMED_SIZES = (20_000, 200_000)
TIMED_REQUESTS = 50

Messages = list[dict[str, str]]


class Chat(NamedTuple):
    name: str
    messages: Messages
    questions: list[tuple[str, list[str]]]  # each with the texts of its evidence


def read_chats(file: Path, *, named: bool) -> list[Chat]:
    try:
        data = file.read_bytes()
        samples = json.loads(gzip.decompress(data) if file.suffix == ".gz" else data)
        chats = [chat for sample in samples if (chat := as_chat(sample, named=named)).questions]
    except (OSError, EOFError, ValueError, LookupError, TypeError) as error:
        raise SetupError(f"Cannot read {file} ({type(error).__name__}: {error}). Pass LoCoMo's JSON file.") from None
    if not chats:
        raise SetupError(f"{file} has no questions with evidence. Pass LoCoMo's JSON file.")
    return chats


def as_chat(sample: dict, *, named: bool) -> Chat:
    """The first speaker is the user and the second the assistant. Dates and pictures are left out."""
    conversation = sample["conversation"]
    sessions = sorted(int(found[1]) for key in conversation if (found := re.fullmatch(r"session_(\d+)", key)))
    turns = [turn for session in sessions for turn in conversation[f"session_{session}"]]
    messages = [
        {
            "role": "user" if speaker == conversation["speaker_a"] else "assistant",
            "content": "\n".join(f"{speaker}: " * named + turn["text"] for turn in run),
        }
        for speaker, run in groupby(turns, lambda turn: turn["speaker"])
    ]
    if messages[0]["role"] != "user":
        messages.insert(0, {"role": "user", "content": "Hello."})
    if messages[-1]["role"] != "assistant":
        messages.append({"role": "assistant", "content": "I see."})
    texts = {turn["dia_id"]: turn["text"] for turn in turns}
    questions = [
        (asked["question"], [texts[label] for label in asked["evidence"]])
        for asked in sample["qa"]
        if asked["category"] != UNANSWERABLE and asked["evidence"] and texts.keys() >= set(asked["evidence"])
    ]
    return Chat(sample["sample_id"], messages, questions)


def fitter(budget: int, recall: float) -> Callable[[bytes], Awaitable[Result]]:
    rules = {"defaults": {"upstream": "stub", "budget": budget, "recall": recall or False}}
    policy, pipeline = from_bytes(json.dumps(rules).encode(), Path("the command line")), Pipeline(StubSender())

    async def fit(body: bytes) -> Result:
        return await pipeline.fit(*await pipeline.read(policy, DIALECTS["chat"], body))

    return fit


def request(messages: Messages, question: str) -> bytes:
    return json.dumps({"model": MODEL, "messages": [*messages, {"role": "user", "content": question}]}).encode()


async def evidence_shown(chat: Chat, budget: int, recall: float) -> list[bool]:
    found = []
    fit = fitter(budget, recall)
    for question, evidence in chat.questions:
        body = request(chat.messages, question)
        result = await fit(body)
        shown = "\n".join(message["content"] for message in json.loads(result.body or body)["messages"])
        found.append(all(text in shown for text in evidence))
    return found


def chat_of_size(chats: list[Chat], tokens: int) -> Messages:
    """The chats end to end, and again if need be."""
    counter, messages = counter_for(MODEL, None, "chat"), []
    source = cycle(message for chat in chats for message in chat.messages)
    while tokens > 0 or len(messages) % 2:
        message = next(source)
        messages.append({"role": message["role"], "content": f"{message['content']} #{len(messages)}"})
        tokens -= counter.text(messages[-1]["content"]) + 4
    return messages


async def cpu_ms(bodies: list[bytes], budget: int, recall: float) -> tuple[float, float]:
    """Of the first request, which finds nothing cached, and the median of the rest."""
    spent = []
    fit = fitter(budget, recall)
    for body in bodies:
        began = time.process_time()
        await fit(body)
        spent.append(1000 * (time.process_time() - began))
    return spent[0], median(spent[1:])


async def measure(chats: list[Chat], budget: int, recall: float) -> None:
    print(f"All evidence shown, at a budget of {budget:,}\n{'':12}{'questions':>10}{'no recall':>11}{'recall':>11}")
    rows = [
        (chat.name, await evidence_shown(chat, budget, 0), await evidence_shown(chat, budget, recall)) for chat in chats
    ]
    rows.append(("all", [hit for row in rows for hit in row[1]], [hit for row in rows for hit in row[2]]))
    for name, without, recalled in rows:
        print(f"{name:12}{len(without):>10}{mean(without):>11.1%}{mean(recalled):>11.1%}")

    print(f"\nThe pipeline's CPU a request, in ms\n{'tokens':12}{'no recall':>10}{'recall':>11}{'its first':>11}")
    questions = cycle(question for chat in chats for question, _ in chat.questions)
    for size in TIMED_SIZES:
        messages = chat_of_size(chats, size)
        bodies = [request(messages, next(questions)) for _ in range(TIMED_REQUESTS)]
        (_, plain), (first, usual) = await cpu_ms(bodies, budget, 0), await cpu_ms(bodies, budget, recall)
        print(f"{size:<12,}{plain:>10.1f}{usual:>11.1f}{first:>11.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--budget", type=int, default=4000)
    parser.add_argument("--recall", type=float, default=0.5, help="its share of the budget")
    parser.add_argument("--unnamed", action="store_true", help="do not open each message with its speaker's name")
    options = parser.parse_args()
    try:
        asyncio.run(measure(read_chats(options.file, named=not options.unnamed), options.budget, options.recall))
    except SetupError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
