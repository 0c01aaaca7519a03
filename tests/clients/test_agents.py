"""Real agents each do two tasks of many rounds. scripts/try_agents.sh installs them and runs this."""

import json
import os
import socket
from functools import partial

import pytest

from tests.clients.session import AGENTS, ANSWERS, MODULES, ROUNDS, RULE, SKILL, TASKS, Session, page
from trimproxy.content import ToolCall
from trimproxy.counting.counters import counter_for
from trimproxy.stub import ScriptedReply

# The agents would also call their makers' servers.
pytestmark = pytest.mark.skipif(
    "TRIMPROXY_AGENTS" not in os.environ or [name for _, name in socket.if_nameindex()] != ["lo"],
    reason="run by scripts/try_agents.sh, with no network but loopback",
)


@pytest.fixture
def start(serve, upstream, tmp_path, monkeypatch):
    # The stub's own count leaves out the tools, and the proxy would correct its estimate by that.
    monkeypatch.setattr("trimproxy.stub.upstream.counter_for", lambda model, _, api: counter_for(model, None, api))
    return partial(Session, serve, upstream, tmp_path)


def call(tool, **arguments):
    return ScriptedReply(calls=[ToolCall(tool, json.dumps(arguments))])


def reads(read):
    return [read(f"{number}.txt") for number in range(ROUNDS)]


CODEX_READS = {
    "gpt-5.5": lambda file: call("exec_command", cmd=f"cat {file}"),
    "gpt-6-sol": lambda file: call("exec", code=f"text((await tools.exec_command({{cmd: 'cat {file}'}})).output)"),
}


@pytest.mark.parametrize("model", CODEX_READS)
def test_codex(start, model):
    session, codex = start(28_000), MODULES / ".bin/codex"
    session.write_rules_and_skill("AGENTS.md", ".agents/skills")
    (session.home / ".codex").mkdir()
    (session.home / ".codex/config.toml").write_text(f'model = "{model}"\nopenai_base_url = "{session.proxy.url}"\n')

    session.play([*reads(CODEX_READS[model]), ANSWERS[0]])
    assert ANSWERS[0] in session.run(codex, "exec", TASKS[0])
    session.check(TASKS[0], RULE, SKILL)

    session.play([*reads(CODEX_READS[model]), ANSWERS[1]])
    assert ANSWERS[1] in session.run(codex, "exec", "resume", "--last", TASKS[1])
    session.check(TASKS[1], RULE)


@pytest.mark.parametrize("model", ["openai/gpt-5.5", "anthropic/claude-sonnet-5-5", "local/qwen3"])
def test_opencode(start, model):
    session = start(24_000)
    session.write_rules_and_skill("AGENTS.md", ".agents/skills")
    options = {"options": {"baseURL": session.proxy.url}}
    local = {"npm": "@ai-sdk/openai-compatible", **options, "models": {"qwen3": {}}}
    session.write("opencode.json", json.dumps({"provider": {"openai": options, "anthropic": options, "local": local}}))
    program = min(MODULES.glob("opencode-linux-*/bin/opencode"), key=lambda path: len(str(path)))
    opencode = partial(session.run, program, "run", "--model", model)
    work = reads(lambda file: call("read", filePath=file))

    session.play([call("skill", name="tidy"), *work, ANSWERS[0]])
    assert ANSWERS[0] in opencode("--title", "Notes", TASKS[0])
    del session.received[0]  # The skill is not loaded yet.
    session.check(TASKS[0], RULE, SKILL)

    session.play([*work, ANSWERS[1]])
    assert ANSWERS[1] in opencode("--continue", TASKS[1])
    session.check(TASKS[1], RULE)


@pytest.mark.parametrize("model", ["claude-sonnet-5-5", "claude-haiku-4-5"])
def test_claude_code(start, model):
    session = start(40_000)
    session.write_rules_and_skill("CLAUDE.md", ".claude/skills")
    folder_rule = "Rule: the logs are read-only."
    session.write("logs/CLAUDE.md", folder_rule)
    session.write("logs/index.txt", "No logs yet.")
    program = next(MODULES.glob("@anthropic-ai/claude-code-linux-*/claude"))
    options = "--model", model, "--allowedTools", "Skill,Read,Bash(cat:*)", "--print"
    claude = partial(session.run, program, *options, ANTHROPIC_BASE_URL=session.proxy.origin)
    work = reads(lambda file: call("Bash", command=f"cat {file}"))

    standing = [RULE, "Primary working directory", "tidy: Tidies notes"]
    if "haiku" not in model:  # Haiku is sent a folder's rule inside a tool's result, which no cut quotes.
        standing.append(folder_rule)

    opening = [call("Skill", skill="tidy"), call("Read", file_path=str(session.project / "logs/index.txt"))]
    session.play([*opening, *work, ANSWERS[0]])
    assert ANSWERS[0] in claude(TASKS[0])
    del session.received[: len(opening)]  # The skill and the folder's rule are not loaded yet.
    session.check(TASKS[0], SKILL, *standing)

    session.play([*work, ANSWERS[1]])
    assert ANSWERS[1] in claude("--continue", TASKS[1])
    session.check(TASKS[1], *standing)

    # The history has outgrown this window, which the proxy learns from the stub's refusal.
    window, summary = 110_000, "Both tasks are done. The third is to find the calm days."
    session.play([f"<summary>{summary}</summary>"], window)
    claude("--continue", "/compact")
    compaction = session.received[-1]
    assert compaction.status == 200 and session.budget < compaction.tokens <= window
    assert all(words in compaction.text for words in (*TASKS, RULE))
    session.received.clear()

    session.play([*work, "Third done."])
    assert "Third done." in claude("--continue", "Go on.")
    session.check(summary, RULE)


@pytest.mark.parametrize("model", ["openai/gpt-5.5", "anthropic/claude-sonnet-5-5"])
def test_aider(start, model):
    """aider has no tools, so its history grows by the model's answers."""
    session, source = start(16_000), "def wind(day): return NOTES[day].wind"
    session.write("CONVENTIONS.md", RULE)
    session.write("wind.py", f"{source}\n" + "".join(f"DAY_{day} = {day}\n" for day in range(500)))
    session.write("calm.py", "def is_calm(day):\n\treturn False\n")
    session.run("git", "add", "calm.py", "wind.py")
    options = "--model", model, "--no-auto-commits", "--no-check-update", "--no-analytics", "--no-gitignore"
    quiet = "--no-show-model-warnings", "--no-show-release-notes", "--no-pretty", "--no-stream", "--no-fancy-input"
    files = "--max-chat-history-tokens", "1000000", "--read", "CONVENTIONS.md", "wind.py"
    urls = {"OPENAI_API_BASE": session.proxy.url, "ANTHROPIC_API_BASE": session.proxy.origin}

    session.play([page(number) for number in range(ROUNDS)] * len(TASKS))
    typed = "".join(f"{task}\n" + "Go on.\n" * (ROUNDS - 1) for task in TASKS)
    session.run(AGENTS / "aider/bin/aider", *options, *quiet, *files, typed=typed, **urls)
    both = session.received
    for task, session.received in zip(TASKS, (both[:ROUNDS], both[ROUNDS:]), strict=True):
        session.check(task, RULE, source)


SMOLAGENT = """
import sys
from pathlib import Path
import smolagents

@smolagents.tool
def read(file: str) -> str:
    '''Reads a file.

    Args:
        file: Its name.
    '''
    return Path(file).read_text()

kind, url, rule, *tasks = sys.argv[1:]
model = smolagents.OpenAIServerModel("gpt-5.5", api_base=url)
agent = getattr(smolagents, kind)(tools=[read], model=model, instructions=rule, max_steps=50, verbosity_level=0)
for task in tasks:
    print(agent.run(task, reset=False))
"""
SMOLAGENT_CALLS = {
    "CodeAgent": lambda tool, **arguments: f"Thought: I go on.\n<code>\nprint({tool}(**{arguments}))\n</code>",
    "ToolCallingAgent": call,
}


@pytest.mark.parametrize("kind", SMOLAGENT_CALLS)
def test_smolagents(start, kind):
    session, act = start(16_000), SMOLAGENT_CALLS[kind]
    work = reads(lambda file: act("read", file=file))
    session.play([reply for answer in ANSWERS for reply in (*work, act("final_answer", answer=answer))])
    session.write("agent.py", SMOLAGENT)
    printed = session.run(AGENTS / "smolagent/bin/python", "agent.py", kind, session.proxy.url, RULE, *TASKS)
    assert all(answer in printed for answer in ANSWERS)
    both = session.received
    for task, session.received in zip(TASKS, (both[: ROUNDS + 1], both[ROUNDS + 1 :]), strict=True):
        session.check(task, RULE)
