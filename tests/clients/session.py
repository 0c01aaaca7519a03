"""A real agent at work in a small project, under `trimproxy run`, against the stub."""

import json
import os
import subprocess
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from tests.harness import COMMAND
from trimproxy.compression import unpack
from trimproxy.dialects import COUNT_SUFFIX, dialect_at
from trimproxy.dialects.streams import data_of
from trimproxy.stub import Stub
from trimproxy.stub.serving import named_event

AGENTS = Path(os.environ.get("TRIMPROXY_AGENTS", ""))
MODULES = AGENTS / "node_modules"
KEY = "a-made-up-key"
ROUNDS, WINDOW = 20, 1_000_000
RULE, SKILL = "Rule: indent with tabs.", "Skill: sort the lines."
TASKS = [
    "First task: read all the notes with $tidy, and never touch the database.",
    "Second task: read the notes again, and count the days with a west wind.",
]
ANSWERS = ["First done.", "Second done."]


class Received(NamedTuple):
    status: int
    text: str
    tokens: int


def page(number):
    return "".join(f"Note {number}.{line}: the wind was fresh from the west.\n" for line in range(150))


class Session:
    """Each request that the upstream gets is also saved in the folder's `received/`, for people to read."""

    def __init__(self, upstream, folder, budget):
        self.upstream, self.budget, self.received = upstream, budget, []
        self.project, self.home, self._saved = folder / "project", folder / "home", folder / "received"
        for made in (self.project, self.home, self._saved):
            made.mkdir()
        for number in range(ROUNDS):
            self.write(f"{number}.txt", page(number))
        subprocess.run(["git", "init", "-q"], cwd=self.project, check=True)
        # The policy names the stub, so that an agent with no URL of its own does not lead to its provider's.
        policy = {"upstreams": {"stand-in": upstream.url}, "defaults": {"upstream": "stand-in", "budget": budget}}
        (folder / "policy.json").write_text(json.dumps(policy))
        self.options = ["--config", str(folder / "policy.json")]
        self.gateway = upstream.url.replace("/v1", "/gateway")
        keys = dict.fromkeys(["OPENAI_API_KEY", "CODEX_API_KEY", "ANTHROPIC_API_KEY"], KEY)
        ripgrep = next(MODULES.glob("@openai/*/vendor/*/codex-path"))  # opencode would download its own
        self.variables = {"PATH": f"{ripgrep}:{os.environ['PATH']}", "HOME": str(self.home), **keys}
        upstream.handler = self._answer

    def write(self, path, text):
        (self.project / path).parent.mkdir(parents=True, exist_ok=True)
        (self.project / path).write_text(text)

    def write_rules_and_skill(self, rules_file, skills_folder):
        self.write(rules_file, RULE)
        self.write(f"{skills_folder}/tidy/SKILL.md", f"---\nname: tidy\ndescription: Tidies notes\n---\n{SKILL}\n")

    def play(self, replies, window=WINDOW):
        self.upstream.stub = Stub(window, replies, in_order=True)

    def run(self, *command, typed="", status=0, **variables):
        """The agent gets nothing of this process's environment but PATH. `closing` keeps what trimproxy said."""
        done = subprocess.run(
            [*COMMAND, "run", *self.options, "--", *command],
            cwd=self.project,
            env=self.variables | variables,
            input=typed,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == status, done.stdout[-2000:] + done.stderr[-2000:]
        self.closing = "\n".join(line for line in done.stderr.splitlines() if "trimproxy: " in line)
        return done.stdout

    def check(self, *needed):
        """Checks the requests since the last check: all are valid, fit and hold these texts, over several cuts."""
        received, self.received = self.received, []
        assert len(received) >= ROUNDS
        for at, (status, text, tokens) in enumerate(received):
            assert status == 200 and tokens <= self.budget, at
            assert [words for words in needed if words not in text] == [], at
        assert sum(now.tokens < last.tokens for last, now in pairwise(received)) >= 2, "too few cuts"
        assert "the wind was fresh" in received[-1].text

    async def _answer(self, call):
        body = unpack(call.body, call.headers.get("content-encoding", ""), 1 << 30)
        answer = self.upstream.stub.answer(call.request.method, call.request.path, body)
        if dialect_at(call.request.path):
            (self._saved / f"{len(self.upstream.calls):03}.json").write_text(json.dumps(json.loads(body), indent=1))
            count = self.upstream.stub.answer("POST", call.request.path + COUNT_SUFFIX, body).chunks[0]
            self.received.append(Received(answer.status, body.decode(), json.loads(count).get("input_tokens")))
        chunks = map(_as_custom_call, answer.chunks)
        return web.Response(status=answer.status, body=b"".join(chunks), content_type=answer.content_type)


def _as_custom_call(chunk):
    """Codex's `exec` takes JavaScript, not JSON, and the stub plays only functions."""
    if b'"name":"exec"' not in chunk or "item" not in (event := json.loads(data_of(chunk))):
        return chunk
    item = event["item"]
    item.update(type="custom_tool_call", input=json.loads(item.pop("arguments") or "{}").get("code", ""))
    return named_event(event)
