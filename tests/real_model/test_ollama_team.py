"""An alias and a spending cap between Ollama's own clients and a real Ollama."""

import os
import shutil
import subprocess

import ollama
import openai
import pytest

from tests.harness import PATIENCE, user, wait_for
from tests.needs import lacking
from tests.real_model.ollama_server import ABSENT, PROGRAM, ollama_server
from tests.team.rig import spending


@pytest.fixture
def server(tmp_path):
    if ABSENT:
        lacking(ABSENT)
    with ollama_server(tmp_path, 512, ["smol", "hidden"]) as url:
        yield url
    shutil.rmtree(tmp_path)  # It has a copy of the weights.


def test_an_alias_is_listed_shown_run_and_counted(server, serve):
    models = {"short": {"upstream": "local", "model": "smol"}, "smol*": {"upstream": "local"}}
    upstreams = {"local": {"url": server, "api": "ollama"}}
    proxy = serve({"upstreams": upstreams, "models": models, "caps": {"client": {"tokens": 10}}})
    env = {"HOME": str(proxy.folder), "OLLAMA_HOST": proxy.origin, "PATH": os.environ["PATH"]}
    listed = subprocess.run([PROGRAM, "list"], env=env, capture_output=True, text=True, check=True).stdout
    assert [line.split()[0] for line in listed.splitlines()[1:]] == ["short", "smol:latest"]
    assert [model["id"] for model in proxy.http.get("/v1/models").json()["data"]] == ["short", "smol:latest"]

    with ollama.Client(proxy.origin, trust_env=False, timeout=PATIENCE) as client:
        assert client.show("short").details.family == "llama"
        *_, last = client.generate("short", "Name the seven days of the week.", stream=True, options={"num_predict": 3})
        assert spending(proxy)[0]["tokens"] == last.prompt_eval_count + last.eval_count
        with pytest.raises(ollama.ResponseError, match="spending cap of 10 tokens"):
            client.generate("short", "Hi")


def test_a_stream_under_a_cap_is_counted_exactly_and_reads_as_without_one(server, serve):
    policy = {"upstreams": {"local": {"url": server, "api": "ollama"}}, "defaults": {"upstream": "local"}}
    proxy = serve(policy | {"caps": {"client": {"tokens": 10_000}}})
    request = {"model": "smol", "messages": [user("Name the seven days of the week.")], "max_tokens": 3, "stream": True}
    with openai.OpenAI(base_url=proxy.url, api_key="ollama", timeout=PATIENCE) as client:
        assert all(chunk.choices for chunk in client.chat.completions.create(**request))
        unasked = wait_for(lambda: spending(proxy)[0]["tokens"])
        *_, last = client.chat.completions.create(**request, stream_options={"include_usage": True})
    assert unasked == last.usage.total_tokens
