"""Clients in other languages, with their default settings."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.harness import PATIENCE, turns
from tests.needs import lacking

PROGRAMS = Path(__file__).with_name("programs")
CHAT = {"model": "m", "messages": turns(30)}


@pytest.fixture
def saved(tmp_path):
    file = tmp_path / "chat.json"
    file.write_text(json.dumps(CHAT))
    return file


def output_of(program, *args, package):
    if shutil.which(program) is None:
        lacking(f"{program} is not installed (apt-get install {package})")
    env = os.environ | {"no_proxy": "*"}
    done = subprocess.run([program, *args], env=env, capture_output=True, text=True, timeout=PATIENCE)
    if "Cannot find module 'openai'" in done.stderr:
        lacking("Node has no `openai` (npm install --prefix FOLDER openai; export NODE_PATH=FOLDER/node_modules)")
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_trimmed_twice(upstream):
    first, second = (call.json["messages"] for call in upstream.calls)
    assert first == second
    assert first[-1] == CHAT["messages"][-1]
    assert len(first) < len(CHAT["messages"])


def test_javas_http_client(pair, saved):
    proxy, upstream = pair
    url = f"{proxy.url}/chat/completions"
    assert output_of("java", PROGRAMS / "Post.java", url, saved, package="default-jdk-headless") == "200\n200\n"
    assert_trimmed_twice(upstream)


def test_curl_with_http2(pair, saved):
    proxy, upstream = pair
    urls = [f"{proxy.url}/embeddings"] * 2
    output_of("curl", "--http2", "--silent", "--show-error", "--data-binary", f"@{saved}", *urls, package="curl")
    assert [call.body for call in upstream.calls] == [saved.read_bytes()] * 2


def test_nodes_openai_package(pair, saved):
    proxy, upstream = pair
    answers = json.loads(output_of("node", PROGRAMS / "ask.cjs", proxy.url, saved, package="nodejs"))
    assert answers["whole"] == answers["streamed"] != ""
    assert answers["dropped"] > 0
    assert_trimmed_twice(upstream)
