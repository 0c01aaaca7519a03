"""`trimproxy run`. The choice of URL is tested with no server, so that no provider is ever called."""

import asyncio
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import pytest
from aiohttp import web

from tests.harness import COMMAND, PATIENCE, ROOT, Upstream, turns, wait_for
from tests.terminal import Terminal
from trimproxy.cli import agents
from trimproxy.cli.agents import AGENTS, ANY_PROGRAM, Launch
from trimproxy.ledger.printing import dollars
from trimproxy.refusal import SetupError
from trimproxy.server.redirects import Redirects

OPENAI, ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com"
MINE, OTHER = "https://mine.example", "https://other.example"
URL_IN_SETTINGS = json.dumps({"env": {"ANTHROPIC_BASE_URL": MINE}})
CLAUDE, PROJECT, CODEX = "../.claude/settings.json", ".claude/settings.local.json", "../.codex/config.toml"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working folder, which lies in the home folder."""
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def clean_environment(project, variables):
    return {"PATH": f"{project}:{os.environ['PATH']}", "HOME": str(project.parent), **variables}


def write(files):
    for path, text in files.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)


@pytest.fixture
def prepare(project, tmp_path_factory, monkeypatch):
    """Prepares a launch. Returns it, and as text all that it gives the command, with each port's URL in its place."""
    monkeypatch.setattr(agents, "CLAUDE_MANAGED", (project / "managed",))
    monkeypatch.setattr(agents, "OPENCODE_MANAGED", (project / "managed",))
    monkeypatch.setattr(agents, "CODEX_SYSTEM", project / "managed")

    def prepare(command, files, variables):
        write({"opencode": "#!/bin/sh\ncat resolved.json", "resolved.json": "{}"} | files)
        Path("opencode").chmod(0o700)
        words, folder = shlex.split(command), tmp_path_factory.mktemp("private")
        with (
            closing(Redirects()) as redirects,
            mock.patch.dict(os.environ, clean_environment(project, variables), True),
        ):
            launch = Launch(words, dict(os.environ), redirects, folder)
            AGENTS.get(words[0], ANY_PROGRAM).prepare(launch)
            launch.own_proxy = os.environ.get("HTTPS_PROXY")

        def bound_for(found):
            redirect = redirects.by_port[found[1].encode()]
            return f"<{' or '.join(filter(None, [redirect.upstream.url, redirect.subscription_url]))}>"

        changed = [f"{name}={value}" for name, value in launch.variables.items() if variables.get(name) != value]
        given = " ".join([*launch.command, *changed, *(file.read_text() for file in folder.iterdir())])
        return launch, re.sub(r"http://127\.0\.0\.1:(\d+)", bound_for, given)

    return prepare


def case(command, expected, files=None, **variables):
    return pytest.param(command, files or {}, variables, expected, id=f"{command}-{expected}")


CHOICES = [
    case(
        "app", f"OPENAI_BASE_URL=<{OPENAI}>/v1 ANTHROPIC_BASE_URL=<{ANTHROPIC}/v1> OLLAMA_HOST=<http://127.0.0.1:11434>"
    ),
    case("app", f"OPENAI_BASE_URL=<{MINE}>/v1", OPENAI_BASE_URL=f"{MINE}/"),
    case("app", f"ANTHROPIC_BASE_URL=<{MINE}/v1>/v1", ANTHROPIC_BASE_URL=f"{MINE}/v1"),
    case("app", f"OPENAI_BASE_URL=<{MINE}>/v1 OPENAI_API_BASE=<{OTHER}>", OPENAI_BASE_URL=MINE, OPENAI_API_BASE=OTHER),
    case("app", f"OPENAI_BASE_URL=<{MINE}>", {".env": f"OPENAI_BASE_URL={OTHER}"}, OPENAI_BASE_URL=MINE),
    case("app", f"OPENAI_BASE_URL=<{OPENAI}>", {".env": f"OPENAI_BASE_URL={OPENAI}", "../.env/pyvenv.cfg": ""}),
    case("app", "OLLAMA_HOST=<http://gpu:11434>", OLLAMA_HOST="gpu"),
    case("app", "OLLAMA_HOST=<http://127.0.0.1:99/a>", OLLAMA_HOST=":99/a"),
    case("app", "NO_PROXY=.corp,127.0.0.1,localhost no_proxy=.corp,127.0.0.1,localhost", NO_PROXY=".corp"),
    case("app", "no_proxy=*", NO_PROXY="*"),
    case("claude", f'"ANTHROPIC_BASE_URL": "<{ANTHROPIC}/v1>"', CLAUDE_CODE_USE_BEDROCK="0"),
    case(
        "claude", f'"ANTHROPIC_BASE_URL": "<{MINE}/v1>"', {CLAUDE: "\ufeff" + URL_IN_SETTINGS}, ANTHROPIC_BASE_URL=OTHER
    ),
    case("claude", f"<{MINE}/v1>", {"../.claude.json": URL_IN_SETTINGS}, ANTHROPIC_BASE_URL=OTHER),
    case("claude", f"<{ANTHROPIC}/v1>", {CLAUDE: URL_IN_SETTINGS}, CLAUDE_CONFIG_DIR="../second-account"),
    case(f"claude --settings='{URL_IN_SETTINGS}'", f"<{MINE}/v1>", {PROJECT: URL_IN_SETTINGS.replace(MINE, OTHER)}),
    case("claude", '"NO_PROXY": "a,127.0.0.1,localhost"', {CLAUDE: '{"env": {"NO_PROXY": "a"}}'}),
    case(
        "codex", f'-c openai_base_url="<{OPENAI} or https://chatgpt.com/backend-api/codex>/v1"', OPENAI_BASE_URL=OTHER
    ),
    case("codex exec", f'codex -c openai_base_url="<{MINE}>/v1" exec', {CODEX: f'openai_base_url = "{MINE}"'}),
    case(f"codex exec -copenai_base_url={MINE} -- -c", f'{MINE} -c openai_base_url="<{MINE}>/v1" -- -c'),
    case(
        "codex -p work",
        f'model_providers.own.base_url="<{MINE}>/v1"',
        {
            CODEX: f'[model_providers.own]\nbase_url = "{OTHER}"',
            "../.codex/work.config.toml": f'model_provider = "own"\nmodel_providers.own.base_url = "{MINE}"',
        },
    ),
    case("opencode", f"OPENAI_BASE_URL=<{OPENAI}>/v1 ANTHROPIC_BASE_URL=<{ANTHROPIC}/v1>/v1"),
    case(
        "opencode",
        f'{{"model": "a/b", "provider": {{"openai": {{"options": {{"baseURL": "<{MINE}>/v1"}}}}}}}}',
        {
            "resolved.json": json.dumps(
                {"provider": {name: {"options": {"baseURL": MINE}} for name in ("openai", "azure")}}
            )
        },
        OPENCODE_CONFIG_CONTENT='{"model": "a/b"}',
    ),
    case("aider", f"OPENAI_API_BASE=<{OPENAI}>/v1 ANTHROPIC_BASE_URL=<{ANTHROPIC}/v1> OLLAMA_API_BASE=<"),
    case("aider", f"aider --openai-api-base <{MINE}>/v1", {".aider.conf.yml": f"openai-api-base: {MINE}"}),
    case("aider --set-env A=b", f"A=b --set-env OPENAI_BASE_URL=<{MINE}>/v1", {".env": f"OPENAI_BASE_URL='{MINE}'"}),
    case(
        "aider",
        f'AIDER_SET_ENV=["A=b", "ANTHROPIC_API_BASE=<{MINE}/v1>"]',
        {"../.aider.conf.yml": "set-env: A=b", "../.env": f"ANTHROPIC_API_BASE={MINE}/v1/messages"},
    ),
]


@pytest.mark.parametrize(("command", "files", "variables", "expected"), CHOICES)
def test_the_upstream_is_the_one_that_the_client_would_have_used(prepare, command, files, variables, expected):
    assert expected in prepare(command, files, variables)[1]
    assert all(Path(path).read_text() == text for path, text in files.items())


def test_a_gateway_in_one_variable_is_not_outranked_by_the_provider_in_another(prepare):
    assert OPENAI not in prepare("app", {}, {"OPENAI_API_BASE": MINE})[1]


DOUBTS = [
    case("app", "Export OPENAI_API_BASE", {"../.env": f"export OPENAI_API_BASE = {MINE}"}),
    case("python bot/main.py", "Export OLLAMA_HOST", {"bot/main.py": "", "bot/.env": "OLLAMA_HOST=gpu"}),
    case("node --env-file=prod.env", "Export OPENAI_BASE_URL", {"prod.env": f"OPENAI_BASE_URL={MINE}"}),
    case("app", "Set ANTHROPIC_BASE_URL", {"../.config/anthropic/configs/a.json": json.dumps({"base_url": MINE})}),
    case("app", "OPENAI_BASE_URL must look like", OPENAI_BASE_URL="https://me:secret@mine.example"),
    case("app", "OPENAI_BASE_URL must look like", OPENAI_BASE_URL=f"{MINE}?key=secret"),
    case("claude", "CLAUDE_CODE_USE_BEDROCK is set", CLAUDE_CODE_USE_BEDROCK="1"),
    case("claude", "CLAUDE_CODE_USE_VERTEX is set", {CLAUDE: '{"env": {"CLAUDE_CODE_USE_VERTEX": true}}'}),
    case("claude", "CLAUDE_CODE_USE_FOUNDRY is set", {PROJECT: '{"env": {"CLAUDE_CODE_USE_FOUNDRY": 1}}'}),
    case("claude", "--settings", {PROJECT: URL_IN_SETTINGS}),
    case("claude", "sets HTTPS_PROXY", {PROJECT: json.dumps({"env": {"HTTPS_PROXY": OTHER}})}),
    case("claude", "administrator", {"managed/managed-settings.json": URL_IN_SETTINGS}),
    case("claude", "administrator", {"managed/managed-settings.d/a.json": '{"env": {"no_proxy": "a"}}'}),
    case("claude", "cannot be read", {CLAUDE: '{"secret'}),
    case("claude --setting-sources=project", "--setting-sources changes"),
    case("claude --settings missing.json", "must be a JSON object"),
    case("codex -C sub", "sets `model_provider`", {"sub/.codex/config.toml": 'model_provider = "own"'}),
    case("codex", "sets `openai_base_url`", {"managed/managed_config.toml": f'openai_base_url = "{MINE}"'}),
    case("codex -c model_provider=amazon-bedrock", "provider is amazon-bedrock"),
    case("codex", "Set `openai_base_url`", {CODEX: f'chatgpt_base_url = "{MINE}"'}),
    case("codex exec --ignore-user-config", "--ignore-user-config changes"),
    case("opencode ..", "Start trimproxy in that folder"),
    case("opencode serve", "any project"),
    case("opencode", "administrator", {"managed/opencode.jsonc": '{"baseURL": ""}'}),
    case("opencode", "debug config` failed", {"resolved.json": "Oops."}),
    case("aider", "`env-file` changes", AIDER_ENV_FILE="other"),
    case("aider", "OPENAI_API_BASE must look like", {".env": "OPENAI_API_BASE=${GATEWAY}/v1"}),
]


@pytest.mark.parametrize(("command", "files", "variables", "expected"), DOUBTS)
def test_a_doubt_stops_the_run(prepare, command, files, variables, expected):
    with pytest.raises(SetupError, match=re.escape(expected)) as raised:
        prepare(command, files, variables)
    assert "secret" not in str(raised.value)


def test_claude_code_gets_one_private_file_with_the_users_settings(prepare, project):
    own = {
        "model": "opus",
        "env": {"HTTPS_PROXY": OTHER},
        "permissions": {"deny": ["Read(/a)", "Read(//b)", "Edit(c)"]},
    }
    launch, _ = prepare("claude --settings {} -p --settings sub/own.json Hi", {"sub/own.json": json.dumps(own)}, {})
    file = Path(launch.command[2])
    assert launch.command == ["claude", "--settings", str(file), "-p", "Hi"] and file.stat().st_mode & 0o777 == 0o600
    settings = json.loads(file.read_text())
    assert settings["model"] == "opus" and settings["env"]["HTTPS_PROXY"] == launch.own_proxy == OTHER
    assert settings["permissions"]["deny"] == [f"Read(/{project}/sub/a)", "Read(//b)", "Edit(c)"]


def test_the_docs_give_each_agents_budget():
    rows = (ROOT / "docs/clients.md").read_text().splitlines()
    for command, agent in AGENTS.items():
        assert any(row.startswith(f"| `{command}` | `{agent.budget}` |") for row in rows)


def run(project, *arguments, **variables):
    command = [*COMMAND, *map(str, arguments)]
    environment = clean_environment(project, variables)
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE)


def posted_paths(upstream):
    return [call.path for call in upstream.calls if call.request.method == "POST"]


def posting(url, path, model="gpt-5.5", headers=None):
    """Returns a Python program that posts one long chat, to the URL that an expression gives."""
    body = json.dumps({"model": model, "max_tokens": 9, "messages": turns(60), "input": turns(60)}).encode()
    request = f"Request({url} + {path!r}, {body}, {headers or {}})"
    return f"import os, sys; from urllib.request import *; urlopen({request}).read()"


CHAT = posting("os.environ['OPENAI_BASE_URL']", "/chat/completions")
SDKS = f"""
import anthropic, ollama, openai
messages = {turns(60)}
openai.OpenAI(api_key="first").chat.completions.create(model="claude-sonnet-5-5", messages=messages)
anthropic.Anthropic(api_key="second").messages.create(model="gpt-5.5", max_tokens=9, messages=messages)
ollama.chat("qwen3", messages)
"""


def test_each_sdk_reaches_its_own_gateway_whatever_the_model(project, upstream):
    write({"policies.yaml": "not a policy", "summing.yaml": "defaults: {budget: 1200, summary: {prefetch: false}}"})
    with Upstream() as second, Upstream() as third:
        gateways = {
            "OPENAI_BASE_URL": f"http://127.0.0.1:{upstream.port}",
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{second.port}/team",
            "OLLAMA_HOST": f"127.0.0.1:{third.port}",
        }
        second.answers_look_ups = third.answers_look_ups = True
        done = run(
            project, "run", "-c", "summing.yaml", sys.executable, "-c", SDKS, TRIMPROXY_CONFIG="none", **gateways
        )
    assert done.returncode == 0 and "3 requests, 3 trimmed" in done.stderr, done.stderr
    assert {call.headers["authorization"] for call in upstream.calls} == {"Bearer first"}
    assert set(posted_paths(upstream)) == {"/chat/completions"}
    assert {call.headers["authorization"] for call in second.calls} == {"Bearer second"}
    assert {"/team/v1/messages", "/team/v1/models"} <= {urlsplit(call.path).path for call in second.calls}
    assert "/api/chat" in posted_paths(third)
    for gateway in (upstream, second, third):
        assert any(b"<transcript>" in call.body for call in gateway.calls)


def test_only_the_named_policy_sends_a_model_elsewhere(project, upstream):
    write({"own.yaml": json.dumps({"upstreams": {"b": f"{upstream.url}/b"}, "models": {"small": {"upstream": "b"}}})})
    program = CHAT + "\n" + CHAT.replace("gpt-5.5", "small")
    run(project, "run", "--config", "own.yaml", sys.executable, "-c", program, OPENAI_BASE_URL=upstream.url)
    assert posted_paths(upstream) == ["/v1/chat/completions", "/v1/b/chat/completions"]


def test_codex_goes_to_the_backend_of_its_sign_in(project, upstream):
    url = "sys.argv[2].split('\"')[1]"
    program = posting(url, "/responses"), posting(url, "/responses", headers={"chatgpt-account-id": "a"})
    write({"codex": "\n".join([f"#!{sys.executable}", *program])})
    Path("codex").chmod(0o700)
    stand_ins = f"agents.OPENAI_URL, agents.CHATGPT_URL = '{upstream.url}/api', '{upstream.url}/chatgpt'"
    command = [sys.executable, "-c", f"from trimproxy.cli import agents, main; {stand_ins}; main()", "run", "codex"]
    done = subprocess.run(command, env=clean_environment(project, {}), capture_output=True, text=True, timeout=PATIENCE)
    assert posted_paths(upstream) == ["/v1/api/responses", "/v1/chatgpt/responses"], done.stderr
    assert "Budget 64k, the default for Codex" in done.stderr
    assert "Prompt tokens" in done.stderr and "subscription" in done.stderr and "$" not in done.stderr


def test_two_at_once_each_tell_their_own_figures_and_both_show_in_the_report(project, upstream):
    both_have_asked = asyncio.Barrier(2)

    async def answer_together(call):
        await both_have_asked.wait()
        return await upstream.as_stub(call)

    def run_with(budget):
        return run(project, "run", "--budget", budget, sys.executable, "-c", CHAT, OPENAI_BASE_URL=upstream.url)

    upstream.handler = answer_together
    with ThreadPoolExecutor() as pool:
        closings = [done.stderr for done in pool.map(run_with, (500, 2000))]
    calls = sorted(
        json.loads(run(project, "report", "--by", "call", "--format", "json").stdout), key=lambda c: c["budget"]
    )
    for closing_lines, call in zip(closings, calls, strict=True):
        assert "1 request, 1 trimmed." in closing_lines
        assert f"{call['tokens_before']:,} before, {call['tokens_after']:,} after" in closing_lines
        assert call["saved_usd"] and dollars(call["saved_usd"]) in closing_lines
        assert call["id"] in Path(re.search("Log: (.*)", closing_lines)[1]).read_text()


def test_a_failed_request_is_told(project, upstream):
    async def refuse(call):
        return web.Response(status=401)

    upstream.handler = refuse
    done = run(project, "run", sys.executable, "-c", CHAT, OPENAI_BASE_URL=upstream.url)
    assert done.returncode == 1 and "1 request, 0 trimmed, 1 failed" in done.stderr


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        (["sh", "-c", "exit 3"], 3, "No request came through"),
        (["sh", "-c", "kill -9 $$"], 137, "Budget auto"),
        (["no-such-program"], 127, "There is no command"),
        (["./notes.txt"], 126, "Permission denied"),
        (["--budget", "lots", "true"], 1, "budget"),
    ],
)
def test_the_status_and_the_last_words(project, command, status, words):
    write({"notes.txt": ""})
    done = run(project, "run", *command)
    assert (done.returncode, done.stdout) == (status, "") and words in done.stderr and "Traceback" not in done.stderr


def test_a_weeks_logs_are_kept(project):
    write({f"../data/trimproxy/runs/{days}.log": "" for days in (6, 8)})
    for file in (folder := project.parent / "data/trimproxy/runs").iterdir():
        os.utime(file, (0, file.stat().st_mtime - int(file.stem) * 86_400))
    run(project, "run", "true", XDG_DATA_HOME=str(project.parent / "data"))
    assert (folder / "6.log").exists() and not (folder / "8.log").exists()


def test_a_request_to_end_reaches_the_command(project):
    command = [*COMMAND, "run", "sh", "-c", "trap 'exit 5' TERM; touch ready; while :; do sleep 0.1; done"]
    with subprocess.Popen(command, env=clean_environment(project, {})) as process:
        wait_for(Path("ready").exists)
        process.send_signal(signal.SIGTERM)
        assert process.wait(PATIENCE) == 5


INTERACTIVE = f"""
import os, signal
for name in ("SIGINT", "SIGWINCH", "SIGTSTP"):
    signal.signal(getattr(signal, name), lambda *_, name=name: os.write(1, f"got {{name}}\\n".encode()))
print("started")
while (line := input()) != "leave":
    if line == "suspend":
        signal.raise_signal(signal.SIGSTOP)
    {CHAT}
    print("answered", line)
"""


def test_the_terminal_belongs_to_the_command(project, upstream):
    write({"program.py": INTERACTIVE})
    with Terminal(project, clean_environment(project, {"OPENAI_BASE_URL": upstream.url})) as terminal:
        terminal.type(shlex.join([*COMMAND, "run", "--", sys.executable, "program.py"]))
        terminal.wait_for("started")
        terminal.tmux("resize-window", "-x", "100")
        terminal.wait_for("got SIGWINCH")
        for key, name in (("C-c", "SIGINT"), ("C-z", "SIGTSTP")):
            terminal.press(key)
            terminal.wait_for(f"got {name}")
            terminal.type(f"after {key}")
            terminal.wait_for(f"answered after {key}")
        terminal.type("suspend")
        terminal.wait_for("Stopped")
        terminal.type("fg")
        terminal.wait_for("answered suspend")
        terminal.type("leave")
        screen = terminal.wait_for("3 requests")
    assert screen.count("got SIGINT") == 1 and "200 chat" not in screen
