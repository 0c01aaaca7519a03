"""How often the model sees the old messages that a question is about, how often it then answers rightly, and the CPU.

    python -m bench.recall locomo10.json [--budget 4000] [--recall 0.5] [--unnamed]
    python -m bench.recall BEAM/chats/100K
    python -m bench.recall locomo10.json --url http://127.0.0.1:11434/v1 --model NAME [--questions 50] [--seed 0]

Bring your own copy of the data. LoCoMo is by Snap Research (github.com/snap-research/locomo, data/locomo10.json), plain
or gzipped. BEAM is by Tavakoli et al. (github.com/mohammadtavakoli78/BEAM): pass a folder, or one chat's file.

Each question is put at the end of its whole chat, which is then trimmed in three ways: by plain dropping, with
`recall: false`, and by default. Its evidence is shown if every message that the data labels as evidence is in the
trimmed prompt, white space aside. The last two columns are for the default, or for --recall if that is given: the
evidence still shown after "Really? Why is that?", and the everyday prompts that get quotes although they need none.

With --url, a sample of the questions goes to an OpenAI-compatible model instead, with the same trimmed prompts. A reply
is right if it has more than half of the key words of the data's own answer. Key words are all the answer's words but
articles, "and", "or", the commonest prepositions and forms of "to be", and the words of the question, unless that would
leave none. Case, punctuation and word endings are ignored. So a right reply in other words counts as wrong, and a wrong
one with the right words counts as right; each reply is printed on standard error for you to check. LoCoMo's questions
about dates are not asked, since the chats are sent without their dates. If the server reads far fewer tokens than were
sent, its context is too small.
"""

import argparse
import asyncio
import json
import os
import random
import re
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from itertools import cycle
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import httpx2
import Stemmer
from msgspec.structs import replace

from bench.keeping import cliffcompaction
from bench.recall_data import Chat, Messages, Question, read_chats
from trimproxy.counting.counters import counter_for
from trimproxy.dialects import DIALECTS
from trimproxy.fitting.result import Result
from trimproxy.json_values import Json
from trimproxy.pipeline import Pipeline
from trimproxy.policy.loading import from_bytes
from trimproxy.refusal import SetupError
from trimproxy.stub.sender import StubSender

MODEL = "gpt-4o"  # Prompts are trimmed as for this model, whichever model then answers them.
SETTINGS: dict[str, Json] = {
    "plain dropping": {"summary": False, "keep_first": False, "recall": False},
    "recall: false": {"recall": False},
    "the default": {},
}
CLIFFCOMPACTION: Json = {}  # This stands in the place of a setting.
FILLER_WORDS = "a an the and or of to in on at for with by from is are was were be s"  # The "s" is that of "Ana's".
STEMMER = Stemmer.Stemmer("english")
REPLY_SECONDS = 600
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


class Reply(NamedTuple):
    text: str
    prompt_tokens: int  # This is the server's own count, or 0 if it gives none.
    seconds: float


Ask = Callable[[Messages], Reply]


def fitter(budget: int, setting: Json) -> Fit:
    if setting is CLIFFCOMPACTION:
        return by_cliffcompaction(budget)
    rules = {"defaults": {"upstream": "stub", "budget": budget, **setting}}
    policy, pipeline = from_bytes(json.dumps(rules).encode(), Path("the command line")), Pipeline(StubSender())

    async def fit(body: bytes) -> Result:
        return await pipeline.fit(*await pipeline.read(policy, DIALECTS["chat"], body))

    return fit


def by_cliffcompaction(budget: int) -> Fit:
    """Lets that peer trim. The pipeline then only counts what it has left."""
    trim, count = cliffcompaction(budget), fitter(budget, {"budget": "none"})

    async def fit(body: bytes) -> Result:
        left = json.dumps({"model": MODEL, "messages": trim(json.loads(body))}).encode()
        return replace(await count(left), body=left)

    return fit


def request(messages: Messages, question: str, after: Sequence[dict[str, str]] = ()) -> bytes:
    asked = {"role": "user", "content": question}
    return json.dumps({"model": MODEL, "messages": [*messages, asked, *after]}).encode()


def folded(text: str) -> str:
    return " ".join(text.split())


async def trimmed(fit: Fit, body: bytes) -> Messages:
    return json.loads((await fit(body)).body or body)["messages"]


def text_of(messages: Messages) -> str:
    return folded("\n".join(message["content"] for message in messages))


def shows_evidence(messages: Messages, question: Question) -> bool:
    sent = text_of(messages)
    return all(folded(text) in sent for text in question.evidence)


async def evidence_shown(fit: Fit, chat: Chat, after: Sequence[dict[str, str]] = ()) -> list[bool]:
    return [
        shows_evidence(await trimmed(fit, request(chat.messages, question.text, after)), question)
        for question in chat.questions
    ]


async def outcomes(chat: Chat, budget: int, settings: dict[str, Json]) -> dict[str, list[bool]]:
    """Returns a column's title, and the outcome of each of its prompts."""
    fits = {title: fitter(budget, setting) for title, setting in settings.items()}
    *_, last = fits.values()
    unrelated = [text_of(await trimmed(last, request(chat.messages, prompt))) for prompt in UNRELATED]
    return {
        **{title: await evidence_shown(fit, chat) for title, fit in fits.items()},
        "follow-up": await evidence_shown(last, chat, FOLLOW_UP),
        "unrelated": ["<recalled_history>" in sent for sent in unrelated],
    }


async def print_evidence(chats: list[Chat], budget: int, settings: dict[str, Json]) -> None:
    rows = [(chat.name, await outcomes(chat, budget, settings)) for chat in chats]
    titles = list(rows[0][1])
    rows.append(("all", {title: [hit for _, row in rows for hit in row[title]] for title in titles}))
    print(f"At a budget of {budget:,}: questions with all evidence shown, and unrelated prompts that get quotes")
    print(" " * 12 + "".join(f"{title:>16}" for title in ["questions", *titles]))
    for name, row in rows:
        print(f"{name:12}{len(row['follow-up']):>16}" + "".join(f"{mean(row[title]):>16.1%}" for title in titles))


def stems(text: str) -> set[str]:
    return set(STEMMER.stemWords(re.findall(r"\w+", text.casefold())))


def is_right(reply: str, question: Question) -> bool:
    answer = stems(question.answer) - stems(FILLER_WORDS)
    # A reply that only repeats the question earns nothing. But "Tea or coffee?" holds its own answer.
    key_words = answer - stems(question.text) or answer
    return len(key_words & stems(reply)) > len(key_words) / 2


def sample(chats: list[Chat], count: int, seed: int) -> list[tuple[Chat, Question]]:
    """Keeps the data's order, so that the server's prompt cache serves one chat's questions after another."""
    scorable = [(chat, question) for chat in chats for question in chat.questions if question.answer]
    if count < 1 or not scorable:
        raise SetupError("There is nothing to ask. --questions must be 1 or more, and the data must have answers.")
    return [scorable[at] for at in sorted(random.Random(seed).sample(range(len(scorable)), min(count, len(scorable))))]


def asker(url: str, fields: Json, key_env: str | None) -> Ask:
    if key_env and not os.environ.get(key_env):
        raise SetupError(f"The variable {key_env} is not set. Put the API key in it.")
    headers = {"authorization": f"Bearer {os.environ[key_env]}"} if key_env else {}
    endpoint = f"{url.rstrip('/')}/chat/completions"

    def ask(messages: Messages) -> Reply:
        began = time.monotonic()
        try:
            response = httpx2.post(
                endpoint, json={**fields, "messages": messages}, headers=headers, timeout=REPLY_SECONDS
            )
        except httpx2.HTTPError as error:
            raise SetupError(f"Cannot reach {endpoint} ({error}). Check --url, and that the server is up.") from None
        try:
            completion = response.json()
            text = completion["choices"][0]["message"]["content"] or ""
        except (ValueError, LookupError, TypeError):
            raise SetupError(f"{endpoint} answered {response.status_code}: {response.text[:500]}") from None
        return Reply(text, (completion.get("usage") or {}).get("prompt_tokens", 0), time.monotonic() - began)

    return ask


async def print_answers(asked: list[tuple[Chat, Question]], budget: int, settings: dict[str, Json], ask: Ask) -> None:
    titles = ("evidence shown", "right", "shown and right", "tokens sent", "tokens read", "seconds")
    lines = [f"At a budget of {budget:,}, of {len(asked)} questions. The last three columns are means."]
    lines.append(" " * 16 + "".join(f"{title:>17}" for title in titles))
    for title, setting in settings.items():
        fit, counts, measures = fitter(budget, setting), [], []
        for chat, question in asked:
            body = request(chat.messages, question.text)
            result = await fit(body)
            messages = json.loads(result.body or body)["messages"]
            reply = ask(messages)
            shown, right = shows_evidence(messages, question), is_right(reply.text, question)
            counts.append((shown, right, shown and right))
            measures.append((result.tokens_after, reply.prompt_tokens, reply.seconds))
            verdict = "right" if right else "wrong"
            print(f"{title}, {verdict}: {question.text} [{question.answer}] {folded(reply.text)}", file=sys.stderr)
        sent, read, seconds = map(mean, zip(*measures, strict=True))
        totals = "".join(f"{sum(column):>17}" for column in zip(*counts, strict=True))
        lines.append(f"{title:16}{totals}{sent:>17,.0f}{read:>17,.0f}{seconds:>17.1f}")
    print(*lines, sep="\n")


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


async def print_times(chats: list[Chat], budget: int, setting: Json) -> None:
    print(f"\nThe pipeline's CPU a request, in ms\n{'tokens':12}{'no recall':>11}{'recall':>11}{'its first':>11}")
    questions = cycle(question.text for chat in chats for question in chat.questions)
    for size in TIMED_SIZES:
        messages = chat_of_size(chats, size)
        bodies = [request(messages, next(questions)) for _ in range(TIMED_REQUESTS)]
        _, plain = await cpu_ms(fitter(budget, SETTINGS["recall: false"]), bodies)
        first, usual = await cpu_ms(fitter(budget, setting), bodies)
        print(f"{size:<12,}{plain:>11.1f}{usual:>11.1f}{first:>11.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", type=Path)
    parser.add_argument("--budget", type=int, default=4000)
    parser.add_argument("--recall", type=float, help="also measure recall with this share of the budget, such as 0.5")
    parser.add_argument("--unnamed", action="store_true", help="do not open LoCoMo's messages with the speaker's name")
    parser.add_argument("--cliffcompaction", action="store_true", help="compare it too; installs it under .cache/")
    parser.add_argument("--url", help="the base URL of an OpenAI-compatible server that is to answer the questions")
    parser.add_argument("--model", help="the model's name on that server")
    parser.add_argument("--key-env", metavar="VARIABLE", help="the variable that holds that server's API key")
    parser.add_argument("--questions", type=int, default=50, help="how many questions to ask it (default: 50)")
    parser.add_argument("--seed", type=int, default=0, help="chooses those questions (default: 0)")
    parser.add_argument(
        "--fields",
        type=json.loads,
        default='{"temperature": 0, "max_tokens": 64}',
        help="the other fields of each request, as a JSON object (default: %(default)s)",
    )
    options = parser.parse_args()
    if bool(options.url) != bool(options.model):
        parser.error("--url and --model need each other")
    if not isinstance(options.fields, dict):
        parser.error("--fields must be a JSON object")
    settings = SETTINGS | ({f"recall: {options.recall}": {"recall": options.recall}} if options.recall else {})
    settings = ({"CliffCompaction": CLIFFCOMPACTION} if options.cliffcompaction else {}) | settings
    try:
        chats = read_chats(options.path, named=not options.unnamed)
        if options.url:
            ask = asker(options.url, options.fields | {"model": options.model}, options.key_env)
            asyncio.run(print_answers(sample(chats, options.questions, options.seed), options.budget, settings, ask))
        else:
            asyncio.run(print_evidence(chats, options.budget, settings))
            asyncio.run(print_times(chats, options.budget, [*settings.values()][-1]))
    except SetupError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
