import asyncio
import json
import os
import re
import select
import signal
import subprocess

import pytest
import yaml
from aiohttp import web

from tests.harness import COMMAND, PATIENCE, Upstream, assistant, environment, run, user
from trimproxy.cli.chat_session import with_keys
from trimproxy.policy.loading import Overrides, load
from trimproxy.refusal import SetupError
from trimproxy.stub import Stub

STREAM = {"content-type": "text/event-stream"}


def write_policy(folder, url, api="chat", **rules):
    entry = {"upstream": "up", "tokenizer": "chars4", "price": {"input": 1000, "output": 2000}, **rules}
    policy = {"upstreams": {"up": {"url": url, "api": api}}, "models": {"m": entry}}
    (folder / "policies.yaml").write_text(yaml.safe_dump(policy))


def piece(text):
    return b"data: %b\n\n" % json.dumps({"choices": [{"delta": {"content": text}}]}).encode()


def answering(upstream, **response):
    async def handler(call):
        return web.Response(**response)

    upstream.handler = handler


@pytest.mark.parametrize("api", ["chat", "messages", "responses"])
def test_it_talks_to_each_api_with_the_key_from_the_environment(tmp_path, api):
    with Upstream(Stub(script=["नमस्ते, आशा!", "再见 👋"])) as upstream:
        write_policy(tmp_path, upstream.url, api)
        options = ["--model", "m", "--system", "Be brief.", "--key-env", "KEY"]
        done = run(tmp_path, "chat", *options, input="\ufeffمرحبا\r\n\r\nBye\r\n", env={"KEY": "secret"})
    cached = 0 if api == "messages" else 13  # That API caches only at a mark.
    assert done.stdout.splitlines() == [
        "> مرحبا",
        "नमस्ते, आशा!",
        "[13 -> 13 tokens, 0 dropped | 0 cached, 3 out | $0.0190 so far]",
        "> Bye",
        "再见 👋",
        f"[25 -> 25 tokens, 0 dropped | {cached} cached, 1 out | $0.0460 so far]",
    ]
    last = upstream.calls[-1]
    assert (last.json.get("messages") or last.json["input"])[-3:] == [
        user("مرحبا"),
        assistant("नमस्ते, आशा!"),
        user("Bye"),
    ]
    assert last.headers.get("x-api-key") == "secret" or last.headers["authorization"] == "Bearer secret"


def test_a_script_plays_in_order_though_its_replies_are_dropped(tmp_path):
    (tmp_path / "script.yaml").write_text("- One.\n- Two.\n- Three.")
    done = run(tmp_path, "chat", "--script", "script.yaml", "--budget", "5", input="a\nb\nc\n/exit\nd\n")
    assert done.stdout.splitlines()[1::3] == ["One.", "Two.", "Three."]
    assert "-> 5 tokens, 4 dropped" in done.stdout


def test_an_overflow_is_retried_and_summaries_are_paid_for(tmp_path):
    with Upstream(Stub(window=2000)) as upstream:
        write_policy(
            tmp_path, upstream.url, summary={"max_tokens": 50, "prefetch": False}, price={"input": 1000, "output": 0}
        )
        done = run(tmp_path, "chat", "--model", "m", input="".join(f"I am {n}. {'la ' * 900}\n" for n in range(3)))
    sent = [int(tokens) for tokens in re.findall(r"-> (\d+) tokens", done.stdout.replace(",", ""))]
    assert (done.returncode, len(sent)) == (0, 3) and "summary fresh" in done.stdout
    assert float(re.findall(r"\$([\d.]+)", done.stdout)[-1]) > sum(sent) / 1000 + 0.1


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ({"status": 401, "text": '{"error": {"message": "Bad key."}}'}, "answered 401. Bad key."),
        ({"status": 502, "text": "<h1>Bad\x1b gateway</h1>"}, "answered 502. <h1>Bad  gateway</h1>"),
        ({"body": piece("So") + b'data: {"error": "Overloaded"}\n\n', "headers": STREAM}, "failed. Overloaded"),
        ({"body": b"data: [DONE]\n\n", "headers": STREAM}, "has no text"),
    ],
    ids=["key", "gateway", "in the stream", "empty"],
)
def test_a_failure_ends_a_piped_chat_with_its_cause(tmp_path, upstream, response, cause):
    answering(upstream, **response)
    write_policy(tmp_path, upstream.url)
    done = run(tmp_path, "chat", "--model", "m", input="Hi\nMore\n", env={"OPENAI_API_KEY": "not for this host"})
    assert done.returncode == 1 and cause in done.stderr and "Traceback" not in done.stderr
    assert ["authorization" in call.headers for call in upstream.calls] == [False]


def test_a_whole_reply_with_no_usage_is_shown_as_plain_text(tmp_path, upstream):
    answering(upstream, text=json.dumps({"choices": [{"message": {"content": "Hello\x1b[2J there"}}]}))
    write_policy(tmp_path, upstream.url)
    done = run(tmp_path, "chat", "--model", "m", input="Hi\n")
    assert "\nHello[2J there\n" in done.stdout and "~4 out | ~$" in done.stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--model", "typo"], "No upstream serves the model 'typo'"),
        (["--key-env", "UNSET_KEY"], "UNSET_KEY is unset"),
        (["--upstream", "local"], "lab is always on the stub"),
        (["--model", "qwen3", "--script", "s.yaml"], "--script is for the stub"),
    ],
)
def test_a_mistake_stops_the_start(tmp_path, options, cause):
    done = run(tmp_path, "chat", *options, input="")
    assert done.returncode == 1 and cause in done.stderr


def test_only_the_models_own_key_is_needed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    policy = load(None, Overrides(needs_keys=False))
    assert with_keys(policy, "gpt-4o", None).held_keys == {"openai": "for-openai"}
    assert with_keys(policy, "qwen3", None).held_keys == {}
    with pytest.raises(SetupError, match="ANTHROPIC_API_KEY is unset"):
        with_keys(policy, "claude-sonnet-4-5", None)


def test_at_a_terminal_text_streams_and_ctrl_c_stops_only_the_reply(tmp_path, upstream):
    async def never_finish(call):
        stream = web.StreamResponse(headers=STREAM)
        await stream.prepare(call.request)
        await stream.write(piece("Once upon"))
        await asyncio.sleep(PATIENCE)

    def read_until(text):
        shown = b""
        while text not in shown:
            assert select.select([screen], [], [], PATIENCE)[0], shown
            shown += os.read(screen, 1)

    upstream.handler = never_finish
    write_policy(tmp_path, upstream.url)
    screen, terminal = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(
        [*COMMAND, "chat", "--model", "m"], cwd=tmp_path, env=environment(tmp_path), **streams
    ) as chat:
        try:
            read_until(b"> ")
            os.write(screen, b"A story\n")
            read_until(b"Once upon")
            chat.send_signal(signal.SIGINT)
            read_until(b"left out of the history")
            upstream.handler = None
            read_until(b"> ")
            os.write(screen, "Γειά\n".encode())
            read_until(b"so far]")
            read_until(b"> ")
            os.write(screen, b"/exit\n")
            assert chat.wait(PATIENCE) == 0
        finally:
            chat.kill()
            os.close(screen)
            os.close(terminal)
    assert upstream.calls[-1].json["messages"] == [user("Γειά")]
