"""How often the model sees the old messages that a question is about, and what recall costs in CPU.

    python -m bench.recall locomo10.json [--budget 4000] [--recall 0.5] [--unnamed]
    python -m bench.recall BEAM/chats/100K

Bring your own copy of the data. LoCoMo is by Snap Research (github.com/snap-research/locomo, data/locomo10.json), plain
or gzipped. BEAM is by Tavakoli et al. (github.com/mohammadtavakoli78/BEAM): pass a folder, or one chat's file.

Each question is put at the end of its whole chat and sent through the pipeline. It counts if every message that is
labelled as its evidence is in what would go upstream, white space aside.
"""

import argparse
import asyncio
import json
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from itertools import cycle
from pathlib import Path
from statistics import mean, median

from bench.recall_data import Chat, Messages, read_chats
from trimproxy.counting.counters import counter_for
from trimproxy.dialects import DIALECTS
from trimproxy.fitting.result import Result
from trimproxy.pipeline import Pipeline
from trimproxy.policy.loading import from_bytes
from trimproxy.refusal import SetupError
from trimproxy.stub.sender import StubSender

MODEL = "gpt-4o"
TIMED_SIZES = (20_000, 100_000, 200_000)
TIMED_REQUESTS = 50
FOLLOW_UP = [{"role": "assistant", "content": "I think so."}, {"role": "user", "content": "Really? Why is that?"}]
# These are everyday prompts that need nothing from an earlier chat.
UNRELATED = (
    "What is the capital of Mongolia?",
    "Write a haiku about autumn rain.",
    "How do I convert Fahrenheit to Celsius?",
    "Explain how vaccines train the immune system.",
    "Translate 'good morning, everyone' into German.",
    "Why do cats purr?",
    "Give me a recipe for lentil soup.",
    "What caused the fall of the Roman Empire?",
    "How far is the Moon from the Earth?",
    "Tell me a joke about penguins.",
    "What is the difference between a crocodile and an alligator?",
    "My bicycle chain keeps slipping. How can I fix it?",
    "Who composed the Four Seasons?",
    "Can you help me remove a red wine stain from a wool carpet?",
    "How does a heat pump work in winter?",
    "What are the rules of castling in chess?",
    "Is it safe to eat mushrooms that grow on my lawn?",
    "I need a name for a grey pet rabbit. Any ideas?",
    "What is the best way to sharpen a kitchen knife?",
    "Thanks, that's all for now.",
)

Fit = Callable[[bytes], Awaitable[Result]]


def fitter(budget: int, recall: float) -> Fit:
    rules = {"defaults": {"upstream": "stub", "budget": budget, "recall": recall or False}}
    policy, pipeline = from_bytes(json.dumps(rules).encode(), Path("the command line")), Pipeline(StubSender())

    async def fit(body: bytes) -> Result:
        return await pipeline.fit(*await pipeline.read(policy, DIALECTS["chat"], body))

    return fit


def request(messages: Messages, question: str, after: Sequence[dict[str, str]] = ()) -> bytes:
    asked = {"role": "user", "content": question}
    return json.dumps({"model": MODEL, "messages": [*messages, asked, *after]}).encode()


def folded(text: str) -> str:
    return " ".join(text.split())


async def text_sent(fit: Fit, body: bytes) -> str:
    result = await fit(body)
    return folded("\n".join(message["content"] for message in json.loads(result.body or body)["messages"]))


async def evidence_shown(fit: Fit, chat: Chat, after: Sequence[dict[str, str]] = ()) -> list[bool]:
    found = []
    for question in chat.questions:
        sent = await text_sent(fit, request(chat.messages, question.text, after))
        found.append(all(folded(text) in sent for text in question.evidence))
    return found


async def outcomes(chat: Chat, budget: int, recall: float) -> dict[str, list[bool]]:
    """Returns a column's title, and the outcome of each of its prompts."""
    fit = fitter(budget, recall)
    unrelated = [await text_sent(fit, request(chat.messages, prompt)) for prompt in UNRELATED]
    return {
        "no recall": await evidence_shown(fitter(budget, 0), chat),
        "recall": await evidence_shown(fit, chat),
        "follow-up": await evidence_shown(fit, chat, FOLLOW_UP),
        "unrelated": ["<recalled_history>" in sent for sent in unrelated],
    }


async def print_evidence(chats: list[Chat], budget: int, recall: float) -> None:
    rows = [(chat.name, await outcomes(chat, budget, recall)) for chat in chats]
    titles = list(rows[0][1])
    rows.append(("all", {title: [hit for _, row in rows for hit in row[title]] for title in titles}))
    print(f"At a budget of {budget:,}: questions with all evidence shown, and unrelated prompts that get quotes")
    print(" " * 12 + "".join(f"{title:>11}" for title in ["questions", *titles]))
    for name, row in rows:
        print(f"{name:12}{len(row['recall']):>11}" + "".join(f"{mean(row[title]):>11.1%}" for title in titles))


def chat_of_size(chats: list[Chat], tokens: int) -> Messages:
    """Lays the chats end to end, more than once if need be. Each message is marked, so that no cache has seen it."""
    counter = counter_for(MODEL, None, "chat")
    messages: Messages = []
    source = cycle(message for chat in chats for message in chat.messages)
    while tokens > 0 or len(messages) % 2:
        message = next(source)
        messages.append({"role": message["role"], "content": f"{message['content']} #{len(messages)}"})
        tokens -= counter.text(messages[-1]["content"]) + 4
    return messages


async def cpu_ms(fit: Fit, bodies: list[bytes]) -> tuple[float, float]:
    """Returns the time of the first request, which finds no message cached, and the median of the rest."""
    spent = []
    for body in bodies:
        began = time.process_time()
        await fit(body)
        spent.append(1000 * (time.process_time() - began))
    return spent[0], median(spent[1:])


async def print_times(chats: list[Chat], budget: int, recall: float) -> None:
    print(f"\nThe pipeline's CPU a request, in ms\n{'tokens':12}{'no recall':>11}{'recall':>11}{'its first':>11}")
    questions = cycle(question.text for chat in chats for question in chat.questions)
    for size in TIMED_SIZES:
        messages = chat_of_size(chats, size)
        bodies = [request(messages, next(questions)) for _ in range(TIMED_REQUESTS)]
        _, plain = await cpu_ms(fitter(budget, 0), bodies)
        first, usual = await cpu_ms(fitter(budget, recall), bodies)
        print(f"{size:<12,}{plain:>11.1f}{usual:>11.1f}{first:>11.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", type=Path)
    parser.add_argument("--budget", type=int, default=4000)
    parser.add_argument("--recall", type=float, default=0.5, help="its share of the budget; `recall: true` is 0.25")
    parser.add_argument("--unnamed", action="store_true", help="do not open LoCoMo's messages with the speaker's name")
    options = parser.parse_args()
    try:
        chats = read_chats(options.path, named=not options.unnamed)
        asyncio.run(print_evidence(chats, options.budget, options.recall))
        asyncio.run(print_times(chats, options.budget, options.recall))
    except SetupError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
