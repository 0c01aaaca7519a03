"""What each way of trimming keeps of recorded agent runs, and what it costs where prompts are cached.

    python -m bench.keeping runs.jsonl [--budget 16000] [--model gpt-5.5] [--cliffcompaction]

The file has a Chat Completions request on each line, bare or under `request`, and may be gzipped. Each holds a whole
run. Runs of over three budgets are replayed, and each figure is a mean over their requests that exceed the budget.

Task        The first user message is there, whole.
User        A user message's first 100 characters are there. Runs with no `tool` role, whose results come as the
            user's, are left out.
Calls       The first 40 characters of an earlier call are there. With no tools, a call is the last code block.
Next call   Every word that the recorded next call shares with its history is there.
Cost        Whole messages that repeat the start of the last prompt cost 0.1 a token, and the rest 1.25.
"""

import argparse
import gzip
import re
import site
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import trimproxy
from bench import peers
from trimproxy import saved
from trimproxy.counting.counters import counter_for
from trimproxy.dialects import CHAT
from trimproxy.json_values import Json, encode, parse
from trimproxy.refusal import SetupError

BUDGETS_IN_A_LONG_RUN = 3
USER_CHARACTERS, CALL_CHARACTERS = 100, 40
CACHE_READ_PRICE, CACHE_WRITE_PRICE = 0.1, 1.25
BASELINE = "Plain dropping"
POLICIES = {
    "The default": {},
    BASELINE: {"summary": False, "keep_first": False},
    "Sliding window": {"step": 0},
}
WORD = re.compile(r"\w[\w./-]{3,}\w")  # It may be a path or a dotted name.
CODE_BLOCK = re.compile(r"```\w*\n(.*?)```", re.DOTALL)

Trim = Callable[[Json], list[Json]]  # from a request to the messages that are sent


class Shown(NamedTuple):
    """What a message shows the model, with its white space folded."""

    role: str
    text: str
    calls: list[str]
    tokens: int


class Question(NamedTuple):
    """A recorded request, and the texts to look for in what is sent of it."""

    request: Json
    history: list[Shown]
    task: list[str]
    users: list[str]
    calls: set[str]
    next_words: set[str]


@dataclass
class Scores:
    """Each list has an entry for each trimmed request to which its figure applies."""

    task: list[float] = field(default_factory=list)
    users: list[float] = field(default_factory=list)
    calls: list[float] = field(default_factory=list)
    next_call: list[float] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    cost: float = 0

    def add(self, question: Question, sent: list[Shown], last_sent: list[Shown], overhead: int) -> None:
        prompt = " ".join(message.text for message in sent)
        for shares, texts in ((self.task, question.task), (self.users, question.users), (self.calls, question.calls)):
            if texts:
                shares.append(sum(text in prompt for text in texts) / len(texts))
        if question.next_words:
            self.next_call.append(all(word in prompt for word in question.next_words))
        tokens, cached = overhead + tokens_of(sent), overhead
        for message, last in zip(sent, last_sent, strict=False):
            if message != last:
                break
            cached += message.tokens
        self.tokens.append(tokens)
        self.cost += CACHE_READ_PRICE * cached + CACHE_WRITE_PRICE * (tokens - cached)


def tokens_of(messages: list[Shown]) -> int:
    return sum(message.tokens for message in messages)


def shown(messages: list[Json], model: str) -> list[Shown]:
    return [_shown(encode(message), model) for message in messages]


@cache
def _shown(item: bytes, model: str) -> Shown:
    message = CHAT.reading.message(parse(item))
    arguments = [_folded(*_strings(parse(call.arguments.encode()) or call.arguments)) for call in message.calls]
    calls = arguments
    if message.role == "assistant" and not calls:
        calls = [_folded(block) for block in CODE_BLOCK.findall("\n".join(message.texts))[-1:]]
    tokens = counter_for(model, None, CHAT.name).messages([message])[0].tokens
    return Shown(message.role, _folded(*message.texts, *message.results, *arguments), calls, tokens)


def _folded(*texts: str) -> str:
    """Also undoes JSON's escapes, so that a call is found however a trimmer writes it."""
    return " ".join(" ".join(texts).replace("\\n", " ").replace('\\"', '"').split())


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _strings(member)


def questions(run: Json) -> Iterator[Question]:
    """Yields the request that came before each of the assistant's answers."""
    messages = shown(run["messages"], run["model"])
    has_tools = any(message.role == "tool" for message in messages)
    users: list[str] = []
    calls: set[str] = set()
    words: set[str] = set()
    for at, message in enumerate(messages):
        if message.role == "assistant" and users and messages[at - 1].role != "assistant":
            starts = [user[:USER_CHARACTERS] for user in users] if has_tools else []
            next_words = words.intersection(WORD.findall(" ".join(message.calls)))
            request = {**run, "messages": run["messages"][:at]}
            yield Question(request, messages[:at], users[:1], starts, set(calls), next_words)
        if message.role == "user":
            users.append(message.text)
        calls.update(call[:CALL_CHARACTERS] for call in message.calls if call)
        words.update(WORD.findall(message.text))


def score(runs: list[Json], trim: Trim, budget: int) -> Scores:
    scores = Scores()
    for run in runs:
        overhead = size_of(run) - tokens_of(shown(run["messages"], run["model"]))
        last_sent: list[Shown] = []
        for question in questions(run):
            sent = shown(trim(question.request), run["model"])
            if overhead + tokens_of(question.history) > budget:
                scores.add(question, sent, last_sent, overhead)
            last_sent = sent
    return scores


def size_of(request: Json) -> int:
    return trimproxy.trim(request, budget="none").tokens_before


def read_runs(path: Path, model: str) -> list[Json]:
    try:
        data = path.read_bytes()
        text = (gzip.decompress(data) if path.suffix == ".gz" else data).decode("utf-8-sig")
    except (OSError, EOFError, UnicodeError) as error:
        raise SetupError(f"Cannot read {path} ({error}). Pass JSON Lines of chat requests, in UTF-8.") from None
    runs = []
    for conversation in saved.read(text, str(path)).conversations:
        dialect, body = conversation.as_request(model=model)
        if dialect is not CHAT:
            raise SetupError(f"{conversation.where} is not a Chat Completions request. Only those are measured.")
        runs.append(parse(body))
    return runs


def with_policy(budget: int, keys: Json) -> Trim:
    trimmer = trimproxy.Trimmer(budget=budget, **keys)
    return lambda request: trimmer.trim(request, api=CHAT.name).messages


def cliffcompaction(budget: int) -> Trim:
    """Calls the engine that its proxy calls. It counts characters / 4, so it may exceed the budget."""
    program = Path(peers.cliffcompaction(Path(), 0, "").command[0])
    site.addsitedir(str(next(program.parents[1].glob("lib/*/site-packages"))))
    from cliffcompaction.config import Config
    from cliffcompaction.dialects.openai_chat import DIALECT
    from cliffcompaction.engine import Engine

    engine = Engine(Config(threshold_tokens=budget))
    return lambda request: engine.prepare(request, DIALECT).outgoing_body()["messages"]


def table(scores: dict[str, Scores], budget: int) -> Iterator[str]:
    yield "| | Task | User | Calls | Next call | Cost | Mean tokens | Over budget |"
    yield "|---|--:|--:|--:|--:|--:|--:|--:|"
    for name, own in scores.items():
        kept = [f"{mean(shares):.1%}" if shares else "–" for shares in (own.task, own.users, own.calls, own.next_call)]
        cost, over = own.cost / scores[BASELINE].cost, mean(tokens > budget for tokens in own.tokens)
        yield f"| {name} | {' | '.join(kept)} | {cost:.2f} | {mean(own.tokens):,.0f} | {over:.1%} |"


def report(options: argparse.Namespace) -> Iterator[str]:
    budget, long = options.budget, BUDGETS_IN_A_LONG_RUN * options.budget
    trims = {name: with_policy(budget, keys) for name, keys in POLICIES.items()}
    runs = [run for run in read_runs(options.path, options.model) if size_of(run) > long]
    if options.cliffcompaction:
        trims["CliffCompaction"] = cliffcompaction(budget)
    scores = {name: score(runs, trim, budget) for name, trim in trims.items()}
    if not (requests := len(scores[BASELINE].tokens)):
        raise SetupError(f"{options.path} has no run of over {long:,} tokens with a request to trim. Lower --budget.")
    yield f"Runs: {len(runs)}. Requests over {budget:,} tokens: {requests}. Cost is relative to plain dropping.\n"
    yield from table(scores, budget)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", type=Path)
    parser.add_argument("--budget", type=int, default=16_000)
    parser.add_argument("--model", default="gpt-5.5", help="every run is counted as this model's")
    parser.add_argument("--cliffcompaction", action="store_true", help="compare it too; installs it under .cache/")
    try:
        print(*report(parser.parse_args()), sep="\n")
    except (SetupError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
