import socket

import pytest

from tests.clients.sdks import BUDGET
from tests.harness import Proxy, Upstream
from trimproxy.stub import Stub


@pytest.fixture(scope="package")
def shared(tmp_path_factory):
    with Upstream() as upstream, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        policy = {
            "upstreams": {
                "up": upstream.url,
                "azure": upstream.url.replace("/v1", "/openai"),
                "down": f"http://127.0.0.1:{deaf.getsockname()[1]}/v1",
            },
            "defaults": {"budget": BUDGET},
            "models": {
                "gpt-*": {"upstream": "up"},
                "claude-*": {"upstream": "up"},
                "my-deployment": {"upstream": "azure"},
                "strict": {"upstream": "up", "over_budget": "reject"},
                "down": {"upstream": "down"},
            },
        }
        with Proxy(tmp_path_factory.mktemp("proxy"), policy) as proxy:
            yield proxy, upstream


@pytest.fixture
def proxy(shared):
    return shared[0]


@pytest.fixture
def model_server(shared):
    upstream = shared[1]
    upstream.stub, upstream.handler = Stub(), None
    upstream.calls.clear()
    return upstream
