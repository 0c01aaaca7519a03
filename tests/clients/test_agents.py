"""Real agents work under `trimproxy run`. scripts/try_agents.sh installs them and runs this."""

import base64
import json
import os
import shlex
import socket
import subprocess
from functools import partial

import pytest
from aiohttp import web

from tests.clients.session import AGENTS, ANSWERS, KEY, ROUNDS, RULE, SKILL, TASKS, Session, page
from tests.harness import COMMAND, Upstream
from tests.terminal import Terminal
from trimproxy.content import ToolCall
from trimproxy.counting.counters import counter_for
from trimproxy.stub import ScriptedReply

# The agents would also call their makers' servers.
pytestmark = pytest.mark.skipif(
    "TRIMPROXY_AGENTS" not in os.environ or [name for _, name in socket.if_nameindex()] != ["lo"],
    reason="run by scripts/try_agents.sh, with no network but loopback",
)


@pytest.fixture
def start(upstream, tmp_path, monkeypatch):
    # The stub's own count leaves out the tools, and the proxy would correct its estimate by that.
    monkeypatch.setattr("trimproxy.stub.upstream.counter_for", lambda model, _, api: counter_for(model, None, api))
    return partial(Session, upstream, tmp_path)


def program(name):
    patterns = {
        "claude": "node_modules/@anthropic-ai/claude-code-linux-*/claude",
        "codex": "node_modules/.bin/codex",
        "opencode": "node_modules/opencode-linux-*/bin/opencode",
        "aider": "aider/bin/aider",
    }
    return str(min(AGENTS.glob(patterns[name]), key=lambda path: len(str(path))))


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
    session, codex = start(28_000), program("codex")
    session.write_rules_and_skill("AGENTS.md", ".agents/skills")
    session.write(session.home / ".codex/config.toml", f'model = "{model}"')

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
    local = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": session.gateway}, "models": {"qwen3": {}}}
    session.write("opencode.json", json.dumps({"provider": {"local": local}}))
    opencode = partial(session.run, program("opencode"), "run", "--model", model)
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
    options = "--model", model, "--allowedTools", "Skill,Read,Bash(cat:*)", "--print"
    claude = partial(session.run, program("claude"), *options)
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


QUIET_AIDER = (
    *("--no-auto-commits", "--no-check-update", "--no-analytics", "--no-gitignore", "--no-show-model-warnings"),
    *("--no-show-release-notes", "--no-pretty", "--no-stream", "--no-fancy-input"),
)


@pytest.mark.parametrize("model", ["openai/gpt-5.5", "anthropic/claude-sonnet-5-5"])
def test_aider(start, model):
    """aider has no tools, so its history grows by the model's answers."""
    # The files, the plan and the newest answer take about 12,000, and the rest must let the prompt grow between cuts.
    session, source = start(20_000), "def wind(day): return NOTES[day].wind"
    session.write("CONVENTIONS.md", RULE)
    session.write("wind.py", f"{source}\n" + "".join(f"DAY_{day} = {day}\n" for day in range(500)))
    session.write("calm.py", "def is_calm(day):\n\treturn False\n")
    subprocess.run(["git", "add", "calm.py", "wind.py"], cwd=session.project, check=True)
    files = "--max-chat-history-tokens", "1000000", "--read", "CONVENTIONS.md", "wind.py"

    session.play([page(number) for number in range(ROUNDS)] * len(TASKS))
    typed = "".join(f"{task}\n" + "Go on.\n" * (ROUNDS - 1) for task in TASKS)
    session.run(program("aider"), "--model", model, *QUIET_AIDER, *files, typed=typed)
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

kind, rule, *tasks = sys.argv[1:]
model = smolagents.OpenAIServerModel("gpt-5.5")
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
    printed = session.run(AGENTS / "smolagent/bin/python", "agent.py", kind, RULE, *TASKS)
    assert all(answer in printed for answer in ANSWERS)
    both = session.received
    for task, session.received in zip(TASKS, (both[: ROUNDS + 1], both[ROUNDS + 1 :]), strict=True):
        session.check(task, RULE)


CLAUDE_URL = '{"env": {"ANTHROPIC_BASE_URL": "GATEWAY"}}'
CODEX_PROVIDER = 'model_provider = "own"\n[model_providers.own]\nname = "Own"\nbase_url = "GATEWAY/v1"\n'
CODEX_PROVIDER += 'env_key = "CODEX_API_KEY"\n'
OPENCODE_URL = '{"provider": {"%s": {"options": {"baseURL": "GATEWAY/v1"}}}}'
CLAUDE, CODEX = ["claude", "--print", "Hello."], ["codex", "exec", "--model", "gpt-5.5", "Hello."]
OPENCODE, AIDER = ["opencode", "run", "Hello.", "--model"], ["aider", *QUIET_AIDER, "--message", "Hello.", "--model"]
# Each case has a command, and the files that give it a gateway. Those under ~ are in the home folder.
GATEWAYS = {
    "claude-user": (CLAUDE, {"~/.claude/settings.json": CLAUDE_URL}),
    "claude-state": (CLAUDE, {"~/.claude.json": CLAUDE_URL}),
    "claude-flag": ([*CLAUDE, "--settings", "own.json"], {"own.json": CLAUDE_URL}),
    "codex-user": (CODEX, {"~/.codex/config.toml": 'openai_base_url = "GATEWAY/v1"'}),
    "codex-flag": ([*CODEX, "-c", "openai_base_url=GATEWAY/v1"], {}),
    "codex-profile": (
        [*CODEX, "-p", "work"],
        {"~/.codex/work.config.toml": CODEX_PROVIDER},
    ),
    "opencode-user": (
        [*OPENCODE, "anthropic/claude-sonnet-5-5"],
        {"~/.config/opencode/opencode.jsonc": "// A comment.\n" + OPENCODE_URL % "anthropic"},
    ),
    "opencode-project": ([*OPENCODE, "openai/gpt-5.5"], {"opencode.json": OPENCODE_URL % "openai"}),
    "aider-user": ([*AIDER, "openai/gpt-5.5"], {"~/.aider.conf.yml": "openai-api-base: GATEWAY/v1"}),
    "aider-set-env": (
        [*AIDER, "anthropic/claude-sonnet-5-5"],
        {
            ".aider.conf.yml": f"set-env: [ANTHROPIC_API_BASE=GATEWAY, ANTHROPIC_API_KEY={KEY}]",
            ".env": "ANTHROPIC_API_KEY=x",
        },
    ),
    "aider-dotenv": (
        [*AIDER, "openai/gpt-5.5"],
        {"~/.env": "OPENAI_API_BASE=GATEWAY/other", ".env": 'export OPENAI_API_BASE="GATEWAY/v1" # Ours.'},
    ),
}


def with_own_gateway(start, command, files):
    """Returns a session with no policy, and its command."""
    session = start(None)
    session.options = []
    for path, text in files.items():
        text = text.replace("GATEWAY", session.gateway).replace("PROJECT", str(session.project))
        session.write(path.replace("~", str(session.home)), text)
    session.play([ANSWERS[0]] * 5)
    return session, [program(command[0]), *(word.replace("GATEWAY", session.gateway) for word in command[1:])]


def check_came_through(session, key):
    chats = [call for call in session.upstream.calls if call.request.method == "POST" and "/v1/" in call.path]
    assert chats and f"trimproxy: {len(chats)} request" in session.closing
    for chat in chats:
        assert chat.path.startswith("/gateway/v1/")
        assert key in chat.headers.get("authorization", "") + chat.headers.get("x-api-key", "")


@pytest.mark.parametrize("case", GATEWAYS)
def test_a_gateway_of_the_users_own_gets_the_key(start, case):
    session, command = with_own_gateway(start, *GATEWAYS[case])
    with Upstream() as company_proxy:
        assert ANSWERS[0] in session.run(*command, HTTP_PROXY=company_proxy.url.removesuffix("/v1"))
    assert not [call for call in company_proxy.calls if KEY in str(call.headers)]
    check_came_through(session, KEY)


def test_claude_codes_own_rules_still_hold(start):
    rules = {"env": {"ANTHROPIC_BASE_URL": "GATEWAY"}, "permissions": {"deny": ["Read(/secret.txt)"]}}
    files = {"private/own.json": json.dumps(rules), "private/secret.txt": "The safe's code."}
    session, command = with_own_gateway(start, [*CLAUDE, "--settings", "private/own.json"], files)
    session.play([call("Read", file_path=str(session.project / "private/secret.txt")), ANSWERS[0]])
    assert ANSWERS[0] in session.run(*command)
    assert "denied" in session.received[-1].text and "The safe's code" not in session.received[-1].text


def test_a_claude_subscription(start):
    session, command = with_own_gateway(start, *GATEWAYS["claude-user"])
    del session.variables["ANTHROPIC_API_KEY"]
    assert ANSWERS[0] in session.run(*command, CLAUDE_CODE_OAUTH_TOKEN="sk-ant-oat01-made-up")
    check_came_through(session, "sk-ant-oat01-made-up")
    assert "Prompt tokens" in session.closing and "$" not in session.closing


def test_a_chatgpt_subscription(start):
    claims = {"exp": 1 << 33, "https://api.openai.com/auth": {"chatgpt_plan_type": "plus", "chatgpt_account_id": "a"}}
    token = f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.made-up"
    tokens = {"id_token": token, "access_token": token, "refresh_token": "made-up", "account_id": "a"}
    files = {
        "~/.codex/auth.json": json.dumps({"tokens": tokens, "last_refresh": "2099-01-01T00:00:00Z"}),
        "~/.codex/config.toml": 'openai_base_url = "GATEWAY/v1"\nchatgpt_base_url = "GATEWAY/backend-api"',
    }
    session, command = with_own_gateway(start, CODEX, files)
    del session.variables["CODEX_API_KEY"], session.variables["OPENAI_API_KEY"]
    as_model = session.upstream.handler

    async def as_backend(call):
        if not call.path.endswith("/accounts/check"):
            return await as_model(call)
        routing = {"workspace_backend_origin": "NO_CONSTRAINT", "account_routing_override": "NO_CONSTRAINT"}
        return web.json_response({"accounts": [{"id": "a", **routing}]})

    session.upstream.handler = as_backend
    assert ANSWERS[0] in session.run(*command)
    check_came_through(session, token)
    assert "Prompt tokens" in session.closing and "$" not in session.closing


def test_opencode_keeps_a_chatgpt_subscription_to_itself(start):
    signed_in = {"openai": {"type": "oauth", "access": "made-up", "refresh": "made-up", "expires": 1 << 43}}
    command, files = GATEWAYS["opencode-project"]
    session, command = with_own_gateway(
        start, command, files | {"~/.local/share/opencode/auth.json": json.dumps(signed_in)}
    )

    async def refuse(call):
        return web.Response(status=400)

    with Upstream() as company_proxy:
        company_proxy.handler = refuse
        session.run(*command, status=1, HTTPS_PROXY=company_proxy.url.removesuffix("/v1"))
    assert "chatgpt.com:443" in [call.headers["host"] for call in company_proxy.calls]
    assert not session.upstream.calls and "No request came through" in session.closing


# For each agent: its command, its settings, what shows that it is ready, and what is typed to leave it.
SCREENS = {
    "claude": (
        ["claude"],
        {
            "~/.claude/settings.json": CLAUDE_URL,
            "~/.claude.json": json.dumps(
                {
                    "hasCompletedOnboarding": True,
                    "customApiKeyResponses": {"approved": [KEY]},
                    "projects": {"PROJECT": {"hasTrustDialogAccepted": True}},
                }
            ),
        },
        "Claude Code v",
        "/exit",
    ),
    "codex": (
        ["codex", "--model", "gpt-6-sol"],
        {"~/.codex/config.toml": f'{CODEX_PROVIDER}[projects."PROJECT"]\ntrust_level = "trusted"'},
        "Ask Codex",
        "/quit",
    ),
    "opencode": (
        ["opencode", "--model", "openai/gpt-5.5"],
        {"opencode.json": OPENCODE_URL % "openai"},
        "Ask anything",
        "/exit",
    ),
}


@pytest.mark.parametrize("agent", SCREENS)
def test_an_interactive_screen(start, agent):
    command, files, ready, leave = SCREENS[agent]
    session, command = with_own_gateway(start, command, files)
    with Terminal(session.project, session.variables) as terminal:
        terminal.type(shlex.join([*COMMAND, "run", "--", *command]))
        terminal.wait_for(ready)
        terminal.type("Hello.")
        terminal.wait_for(ANSWERS[0])

        terminal.tmux("resize-window", "-x", "90", "-y", "40")
        terminal.press("C-z")
        terminal.wait_for("Stopped")
        session.play([ANSWERS[1]] * 5)
        terminal.type("clear; fg")
        terminal.wait_for(ANSWERS[0])
        terminal.type("Again.")
        terminal.wait_for(ANSWERS[1])

        terminal.type(leave)
        session.closing = terminal.wait_for("Prompt tokens")
    check_came_through(session, KEY)
