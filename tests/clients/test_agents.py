"""Codex and opencode, with the shipped policy, against the stub. scripts/try_agents.sh installs them and runs this.

Each does two tasks of many tool rounds. In the second, only `pin` can keep the project's rules and the skill.
"""

import json
import os
import socket
import subprocess
from pathlib import Path

import pytest
import yaml
from aiohttp import web

from tests.harness import ROOT
from trimproxy.compression import unpack
from trimproxy.content import ToolCall
from trimproxy.dialects.sse import data_of
from trimproxy.stub import ScriptedReply, Stub
from trimproxy.stub.serving import named_event

MODULES = Path(os.environ.get("TRIMPROXY_AGENTS", "")) / "node_modules"
BUDGET, ROUNDS = 32_000, 20
RULE, SKILL = "Rule: indent with tabs.", "Skill: sort the lines."
TASKS = ["First task: read the notes with $tidy", "Second task: read them again"]

# The agents would also call their makers' servers.
pytestmark = pytest.mark.skipif(
    "TRIMPROXY_AGENTS" not in os.environ or [name for _, name in socket.if_nameindex()] != ["lo"],
    reason="run by scripts/try_agents.sh, with no network but loopback",
)


class Session:
    def __init__(self, serve, upstream, folder):
        self.upstream, self.project, self.home = upstream, folder / "project", folder / "home"
        self.home.mkdir()
        skill = self.project / ".agents/skills/tidy/SKILL.md"
        skill.parent.mkdir(parents=True)
        skill.write_text(f"---\nname: tidy\ndescription: Tidies notes\n---\n{SKILL}\n")
        (self.project / "AGENTS.md").write_text(RULE)
        for page in range(ROUNDS):
            lines = (f"Note {page}.{line}: the wind was fresh from the west.\n" for line in range(150))
            (self.project / f"{page}.txt").write_text("".join(lines))
        subprocess.run(["git", "init", "-q"], cwd=self.project, check=True)
        policy = yaml.safe_load((ROOT / "policies.yaml").read_text())
        for settings in policy["upstreams"].values():
            settings["url"] = upstream.url
        policy["defaults"]["budget"] = BUDGET
        self.proxy, self.answered = serve(policy), []
        upstream.handler = self._answer

    def play(self, read, opening=()):
        reads = [ScriptedReply(calls=[read(f"{page}.txt")]) for page in range(ROUNDS)]
        self.upstream.stub = Stub(1_000_000, [*opening, *reads, "First done.", *reads, "Second done."])

    async def _answer(self, call):
        body = unpack(call.body, call.headers.get("content-encoding", ""), 1 << 30)
        answer = self.upstream.stub.answer("POST", call.request.path, body)
        self.answered.append((answer.status, body.decode()))
        chunks = map(as_custom_call, answer.chunks)
        return web.Response(status=answer.status, body=b"".join(chunks), content_type=answer.content_type)

    def run(self, *command):
        keys = dict.fromkeys(["OPENAI_API_KEY", "CODEX_API_KEY", "ANTHROPIC_API_KEY"], "any")
        ripgrep = next(MODULES.glob("@openai/*/vendor/*/codex-path"))  # opencode would download its own
        done = subprocess.run(
            command,
            cwd=self.project,
            env={"PATH": f"{ripgrep}:{os.environ['PATH']}", "HOME": str(self.home), **keys},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr[-2000:]
        return done.stdout

    def check(self):
        assert {status for status, _ in self.answered} == {200}
        worked = [body for _, body in self.answered if "the wind was fresh" in body]
        assert len(worked) >= 2 * ROUNDS
        second = next(at for at, body in enumerate(worked) if TASKS[1] in body)
        for at, body in enumerate(worked):
            assert [text for text in (RULE, SKILL, TASKS[at >= second]) if text not in body] == [], at
        assert "Note 0.0" not in worked[second - 1] and "First done." not in worked[-1], "nothing was cut"
        assert "over-budget" not in self.proxy.log


def as_custom_call(chunk):
    """Codex's `exec` takes JavaScript, not JSON, and the stub plays only functions."""
    if b'"name":"exec"' not in chunk or "item" not in (event := json.loads(data_of(chunk))):
        return chunk
    item = event["item"]
    item.update(type="custom_tool_call", input=json.loads(item.pop("arguments") or "{}").get("code", ""))
    return named_event(event)


def call(tool, **arguments):
    return ToolCall(tool, json.dumps(arguments))


@pytest.fixture
def session(serve, upstream, tmp_path):
    return Session(serve, upstream, tmp_path)


CODEX_READS = {
    "gpt-5.5": lambda file: call("exec_command", cmd=f"cat {file}"),
    "gpt-6-sol": lambda file: call("exec", code=f"text((await tools.exec_command({{cmd: 'cat {file}'}})).output)"),
}


@pytest.mark.parametrize("model", CODEX_READS)
def test_codex(session, model):
    session.play(CODEX_READS[model])
    (session.home / ".codex").mkdir()
    (session.home / ".codex/config.toml").write_text(f'model = "{model}"\nopenai_base_url = "{session.proxy.url}"\n')
    codex = MODULES / ".bin/codex"
    assert "First done." in session.run(codex, "exec", TASKS[0])
    assert "Second done." in session.run(codex, "exec", "resume", "--last", TASKS[1])
    session.check()


@pytest.mark.parametrize("model", ["openai/gpt-5.5", "anthropic/claude-sonnet-5-5", "local/qwen3"])
def test_opencode(session, model):
    session.play(lambda file: call("read", filePath=file), [ScriptedReply(calls=[call("skill", name="tidy")])])
    options = {"options": {"baseURL": session.proxy.url}}
    local = {"npm": "@ai-sdk/openai-compatible", **options, "models": {"qwen3": {}}}
    providers = {"openai": options, "anthropic": options, "local": local}
    (session.project / "opencode.json").write_text(json.dumps({"provider": providers}))
    opencode = min(MODULES.glob("opencode-linux-*/bin/opencode"), key=lambda path: len(str(path)))
    assert "First done." in session.run(opencode, "run", "--model", model, "--title", "Notes", TASKS[0])
    assert "Second done." in session.run(opencode, "run", "--model", model, "--continue", TASKS[1])
    session.check()
