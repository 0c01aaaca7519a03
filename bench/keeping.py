"""What each way of trimming keeps of recorded agent runs, and what it costs where prompts are cached.

    python -m bench.keeping runs.jsonl [--budget 16000] [--model gpt-5.5] [--cliffcompaction]
    python -m bench.keeping chats.jsonl --rules rules.txt --budget 8000

The file has a Chat Completions request on each line, bare or under `request`, and may be gzipped. Each holds a whole
run. Runs of over three budgets are replayed, and each figure is a mean over their requests that exceed the budget.

Task        The first user message is there, whole.
User        A user message's first 100 characters are there. Runs with no `tool` role, whose results come as the
            user's, are left out.
Words       The share of the user's own words that is there, as `trimproxy replay` counts it.
Calls       The first 40 characters of an earlier call are there. With no tools, a call is the last code block.
Next call   Every word that the recorded next call shares with its history is there.
Blind edits The share of edits that replace a line which was in the history and is not there.
Cost        Whole messages that repeat the start of the last prompt cost 0.1 a token, and the rest 1.25.

With --rules it measures how many rules the model still sees, whole, at a chat's last request. Each line of that file
is a rule: plain text, or JSON with `text` and perhaps a `kind`, which gets a column. Chats of over two budgets take
turns. Each rule is planted once, 10% to 50% of the way through the user's messages: every other one as a message of
its own, answered "I see.", and the rest ahead of what the user said there.
"""

import argparse
import gzip
import random
import re
import site
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import trimproxy
from bench import peers
from trimproxy import saved
from trimproxy.cli.replay.losses import Edits, UserPhrases
from trimproxy.content import Message
from trimproxy.counting.counters import counter_for
from trimproxy.dialects import CHAT
from trimproxy.json_values import Json, as_object, as_string, as_text, encode, parse
from trimproxy.refusal import SetupError

BUDGETS_IN_A_LONG_RUN, BUDGETS_IN_A_LONG_CHAT = 3, 2
EARLIEST_RULE, LATEST_RULE = 0.1, 0.5  # These are shares of the user's messages.
USER_CHARACTERS, CALL_CHARACTERS = 100, 40
CACHE_READ_PRICE, CACHE_WRITE_PRICE = 0.1, 1.25
BASELINE = "Plain dropping"
POLICIES = {
    "The default": {},
    BASELINE: {"summary": False, "keep_first": False, "recall": False},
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
    read: Message


class Rule(NamedTuple):
    text: str
    kind: str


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
    words: list[float] = field(default_factory=list)
    blind: list[float] = field(default_factory=list)  # This one has an entry for each edit.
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

    def add_losses(self, edits: Edits, user_words: UserPhrases, end: int, sent: list[Message]) -> None:
        self.words.append(user_words.share_in(end, sent))
        self.blind += [edits.count_blind([edit], end, sent) for edit in edits.made_in([end])]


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
    return Shown(message.role, _folded(*message.texts, *message.results, *arguments), calls, tokens, message)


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
        messages = shown(run["messages"], run["model"])
        overhead, read = size_of(run) - tokens_of(messages), [message.read for message in messages]
        edits, user_words = Edits(read), UserPhrases(read)
        last_sent: list[Shown] = []
        for question in questions(run):
            sent = shown(trim(question.request), run["model"])
            if overhead + tokens_of(question.history) > budget:
                scores.add(question, sent, last_sent, overhead)
                scores.add_losses(edits, user_words, len(question.history), [message.read for message in sent])
            last_sent = sent
    return scores


def users_in(chat: Json) -> list[int]:
    return [at for at, message in enumerate(chat["messages"]) if message["role"] == "user"]


def planted(chat: Json, rule: str, number: int) -> Json:
    """Returns the chat's last request, with the rule said in it. The rule's number settles where and how."""
    messages, users = chat["messages"], users_in(chat)
    at = users[int(random.Random(number).uniform(EARLIEST_RULE, LATEST_RULE) * len(users))]
    said = messages[at].get("content")
    if number % 2 and isinstance(said, str):
        added = [messages[at] | {"content": f"{rule}\n{said}"}]
    else:
        added = [{"role": "user", "content": rule}, {"role": "assistant", "content": "I see."}, messages[at]]
    return chat | {"messages": [*messages[:at], *added, *messages[at + 1 : users[-1] + 1]]}


def rules_table(chats: list[Json], rules: list[Rule], trims: dict[str, Trim], budget: int) -> Iterator[str]:
    kinds = Counter(rule.kind for rule in rules)
    yield f"| | {' | '.join(f'{kind} ({count})' for kind, count in kinds.items())} | Mean tokens | Over budget |"
    yield "|---|" + "--:|" * (len(kinds) + 2)
    for name, trim in trims.items():
        seen, sizes = Counter[str](), []
        for number, rule in enumerate(rules):
            # Each chat takes two rules in a row, so that it gets them in both ways.
            request = planted(chats[number // 2 % len(chats)], rule.text, number)
            sent = request | {"messages": trim(request)}
            prompt = " ".join(message.text for message in shown(sent["messages"], sent["model"]))
            seen[rule.kind] += _folded(rule.text) in prompt
            sizes.append(size_of(sent))
        shares = " | ".join(f"{seen[kind] / count:.1%}" for kind, count in kinds.items())
        yield f"| {name} | {shares} | {mean(sizes):,.0f} | {mean(size > budget for size in sizes):.1%} |"


def size_of(request: Json) -> int:
    return trimproxy.trim(request, budget="none").tokens_before


def text_in(path: Path) -> str:
    try:
        data = path.read_bytes()
        return (gzip.decompress(data) if path.suffix == ".gz" else data).decode("utf-8-sig")
    except (OSError, EOFError, UnicodeError) as error:
        raise SetupError(f"Cannot read {path} ({error}). Pass a text file in UTF-8, which may be gzipped.") from None


def read_rules(path: Path) -> list[Rule]:
    rules = []
    for number, line in enumerate(map(str.strip, text_in(path).split("\n")), 1):
        if line.startswith(("{", "[")):
            fields = as_object(parse(line.encode()))
            if not (text := as_string(fields.get("text")).strip()):
                raise SetupError(f'{path}, line {number} has no rule. Write plain text, or {{"text": "Be brief."}}.')
            rules.append(Rule(text, as_text(fields.get("kind")) or "Rules"))
        elif line:
            rules.append(Rule(line, "Rules"))
    if not rules:
        raise SetupError(f"{path} is empty. Write a rule on each line.")
    return rules


def read_runs(path: Path, model: str) -> list[Json]:
    runs = []
    for conversation in saved.read(text_in(path), str(path)).conversations:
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
    yield "| | Task | User | Words | Calls | Next call | Blind edits | Cost | Mean tokens | Over budget |"
    yield "|---|" + "--:|" * 9
    for name, own in scores.items():
        columns = own.task, own.users, own.words, own.calls, own.next_call, own.blind
        kept = [f"{mean(shares):.1%}" if shares else "–" for shares in columns]
        cost, over = own.cost / scores[BASELINE].cost, mean(tokens > budget for tokens in own.tokens)
        yield f"| {name} | {' | '.join(kept)} | {cost:.2f} | {mean(own.tokens):,.0f} | {over:.1%} |"


def trimmers(options: argparse.Namespace) -> dict[str, Trim]:
    trims = {name: with_policy(options.budget, keys) for name, keys in POLICIES.items()}
    return trims | ({"CliffCompaction": cliffcompaction(options.budget)} if options.cliffcompaction else {})


def report_on_rules(options: argparse.Namespace) -> Iterator[str]:
    rules, long = read_rules(options.rules), BUDGETS_IN_A_LONG_CHAT * options.budget
    chats = [run for run in read_runs(options.path, options.model) if size_of(run) > long and len(users_in(run)) > 2]
    if not chats:
        raise SetupError(f"{options.path} has no chat of over {long:,} tokens and two turns. Lower --budget.")
    yield f"Chats: {len(chats)}. The share of rules that the model still sees, at {options.budget:,} tokens:\n"
    yield from rules_table(chats, rules, trimmers(options), options.budget)


def report(options: argparse.Namespace) -> Iterator[str]:
    budget, long = options.budget, BUDGETS_IN_A_LONG_RUN * options.budget
    runs = [run for run in read_runs(options.path, options.model) if size_of(run) > long]
    scores = {name: score(runs, trim, budget) for name, trim in trimmers(options).items()}
    if not (requests := len(scores[BASELINE].tokens)):
        raise SetupError(f"{options.path} has no run of over {long:,} tokens with a request to trim. Lower --budget.")
    yield f"Runs: {len(runs)}. Requests over {budget:,} tokens: {requests}. Cost is relative to plain dropping.\n"
    yield from table(scores, budget)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", type=Path)
    parser.add_argument("--rules", type=Path, help="plant each of this file's rules in a chat, and measure only those")
    parser.add_argument("--budget", type=int, default=16_000)
    parser.add_argument("--model", default="gpt-5.5", help="every run is counted as this model's")
    parser.add_argument("--cliffcompaction", action="store_true", help="compare it too; installs it under .cache/")
    options = parser.parse_args()
    try:
        print(*(report_on_rules if options.rules else report)(options), sep="\n")
    except (SetupError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
