from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.harness import Proxy, Upstream
from trimproxy.store.database import Store

pytest_plugins = ["tests.postgres"]

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.delenv("TRIMPROXY_CONFIG", raising=False)


@pytest.fixture
def upstream():
    with Upstream() as started:
        yield started


@pytest.fixture
def serve(tmp_path_factory):
    """Starts proxies, and stops them after the test."""
    with ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(Proxy(tmp_path_factory.mktemp("proxy"), *args, **kwargs))


@pytest.fixture
def store(store_location):
    opened = Store(store_location)
    opened.run_sync(lambda connection: None)
    yield opened
    opened.close()
