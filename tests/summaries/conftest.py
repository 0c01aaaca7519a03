import pytest

from tests.harness import Proxy, Upstream
from tests.summaries.rig import Rig, policy


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with Upstream() as upstream, Proxy(tmp_path_factory.mktemp("summaries"), policy(upstream.url)) as proxy:
        yield proxy, upstream


@pytest.fixture
def rig(servers):
    return Rig(*servers)
