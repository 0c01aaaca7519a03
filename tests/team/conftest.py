import pytest

from tests.harness import Proxy, Upstream
from tests.team.rig import KEYS, Team


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Upstream() as upstream:
        first = {"upstreams": {"up": upstream.url}, "defaults": {"upstream": "up"}}
        with Proxy(tmp_path_factory.mktemp("team"), first, env=KEYS) as proxy:
            yield Team(proxy, upstream)


@pytest.fixture
def team(shared):
    shared.upstream.calls.clear()
    shared.upstream.handler, shared.upstream.answers_look_ups = None, False
    yield shared
    assert "Traceback" not in shared.proxy.log
