"""`allowed_hosts`"""

from pathlib import Path

import pytest
import yaml

from tests.harness import user
from trimproxy.policy import loading
from trimproxy.refusal import Refusal, SetupError
from trimproxy.server.access import check_host

STUBBED = {"defaults": {"upstream": "stub", "tokenizer": "chars4"}}


def answers_to(host, is_on_loopback=True, **settings):
    policy = loading.from_bytes(yaml.safe_dump(STUBBED | settings).encode(), Path("policies.yaml"))
    try:
        check_host(policy, host and host.encode(), is_on_loopback)
    except Refusal:
        return False
    return True


@pytest.mark.parametrize(
    "host",
    [None, "127.0.0.1:4000", "10.1.2.3", "[::1]:4000", "[::ffff:127.0.0.1]", "LocalHost.:80", "trim_proxy",
     "app.localhost", "host.docker.internal:4000"],
)  # fmt: skip
def test_addresses_and_private_names_need_no_listing(host):
    assert answers_to(host)


@pytest.mark.parametrize(
    "host",
    ["rebound.example", "rebound.example.:4000", "127.0.0.1.rebound.example", "localhost.rebound.example",
     "example.notinternal", "llm.example.org.rebound.example", "xllm.example.org", "[::1", ":4000", "é.example"],
)  # fmt: skip
def test_other_names_are_refused(host):
    assert not answers_to(host, allowed_hosts=["llm.example.org"])


@pytest.mark.parametrize(
    "listed",
    ["llm.example.org", ["LLM.Example.org."], ["llm.example.org:8443"], ["https://llm.example.org/v1"],
     ["[::1]", "llm.example.org"], ["*.example.org"], "*"],
)  # fmt: skip
def test_a_name_may_be_listed_as_users_write_it(listed):
    assert answers_to("llm.example.org:4000", allowed_hosts=listed)


@pytest.mark.parametrize("listed", ["a.example, b.example", [""], ["é.example"]])
def test_an_entry_that_is_not_one_name_is_an_error(listed):
    with pytest.raises(SetupError, match=r"allowed_hosts: .* must be one name"):
        answers_to("localhost", allowed_hosts=listed)


def test_a_foreign_name_reaches_no_route_until_it_is_listed(serve, upstream):
    policy = {"upstreams": {"up": upstream.url}, "defaults": {"upstream": "up", "tokenizer": "chars4", "facts": True}}
    proxy, foreign = serve(policy), {"host": "rebound.example"}
    for path in ("/trim/api/facts/asha", "/trim/", "/metrics", "/healthz", "/v1/files"):
        assert proxy.http.get(path, headers=foreign).status_code == 403
    reply = proxy.chat([user("Hi")], headers=foreign)
    assert (reply.status_code, upstream.calls) == (403, [])
    assert "'rebound.example'. List it under `allowed_hosts`" in reply.json()["error"]["message"]
    proxy.edit(policy | {"allowed_hosts": ["rebound.example"]})
    assert proxy.chat([user("Hi")], headers=foreign).status_code == 200


def test_off_loopback_any_name_is_answered_until_the_key_is_set(serve):
    proxy, foreign = serve(STUBBED, "--host", "0.0.0.0"), {"host": "llm.example.org"}
    assert proxy.chat([user("Hi")], headers=foreign).status_code == 200
    proxy.edit(STUBBED | {"allowed_hosts": []})
    assert [proxy.chat([user("Hi")], headers=headers).status_code for headers in (foreign, {})] == [403, 200]
